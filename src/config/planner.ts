import { join } from 'node:path';
import { describeError } from '../core/errors.ts';
import type { Format } from '../core/format.ts';
import type { Log } from '../core/log.ts';
import { findConflicts, findMistakes } from './check.ts';
import type { Config } from './load.ts';
import type { Plan } from './plan.ts';
import type { Problem } from './problems.ts';
import type { PipelineSettings, Settings } from './schema.ts';

/** A source gets a quarter of a pipeline's budget and held messages another; the rest is for four batches. */
const SOURCE_SHARE = 1 / 4;
const BATCH_SHARE = 1 / 8;
const TYPICAL_HELD_MESSAGE_BYTES = 1024;

/** Throws a ConfigError for the mistakes that span several keys. */
export function planPipelines({ settings, document }: Config, log: Log): Plan[] {
  const problems: Problem[] = [];
  const plans: Plan[] = [];
  for (const [name, pipeline] of Object.entries(settings.pipelines)) {
    const report = ({ path, message }: Problem): void => {
      problems.push({ path: ['pipelines', name, ...path], message });
    };
    const setupValues = document.variablesAt(['pipelines', name, 'table', 'setup']);
    const deephaven = { ...settings.deephaven, setupValues };
    const plan = planPipeline(
      name,
      pipeline,
      { ...settings, deephaven },
      log.child({ pipeline: name }),
      report,
    );
    if (!plan) continue;
    for (const problem of [...findMistakes(plan), ...findConflicts(plan, plans)]) report(problem);
    plans.push(plan);
  }
  if (problems.length > 0) throw document.error(problems);
  return plans;
}

function planPipeline(
  name: string,
  pipeline: PipelineSettings,
  settings: Settings,
  log: Log,
  report: (problem: Problem) => void,
): Plan | undefined {
  const { table, batch, limits } = pipeline;
  const budget = settings.memory / Object.keys(settings.pipelines).length;
  const bufferBytes = Math.ceil(budget * SOURCE_SHARE);
  const windowMessages = Math.ceil(Math.min(2 * batch.max_rows, bufferBytes / TYPICAL_HELD_MESSAGE_BYTES));

  const attempt = <Made>(key: string, make: () => Made): Made | undefined => {
    try {
      return make();
    } catch (error) {
      report({ path: [key], message: describeError(error) });
      return undefined;
    }
  };
  const format = (role: 'key' | 'value'): Format | undefined =>
    attempt(role, () => pipeline[role].type.create(pipeline[role].options, { role, limits, log }));
  const stateDirectory = join(settings.state_dir, name, 'source');
  const singleReader = table.version !== undefined || table.update === 'merge';
  const context = {
    tableKind: table.kind,
    singleReader,
    windowMessages,
    bufferBytes,
    maxMessageBytes: limits.messageBytes,
    stateDirectory,
    log,
  };
  const source = attempt('source', () => pipeline.source.type.create(pipeline.source.options, context));
  const [key, value] = [format('key'), format('value')];
  if (!source || !key || !value) return undefined;

  const { kind, keys, update, version } = table;
  return {
    name,
    log,
    deephaven: settings.deephaven,
    source,
    mapping: {
      table: { name: table.name ?? name, kind, keys, update, version },
      columns: pipeline.columns,
      explode: pipeline.explode,
      where: pipeline.where,
      deleteWhen: pipeline.delete_when,
      tombstones: pipeline.tombstones,
      envelope: pipeline.value.envelope,
      key,
      value,
      captures: source.captures ?? [],
      topicPatterns: source.topicPatterns,
      limits,
    },
    table: {
      create: table.create,
      setup: table.setup,
      restoreMs: table.restore ?? (kind === 'blink' ? 0 : Number.POSITIVE_INFINITY),
      exactlyOnce: table.exactly_once,
      maxRows: table.max_rows,
    },
    batch: {
      maxRows: Math.min(batch.max_rows, table.max_rows ?? batch.max_rows),
      maxBytes: Math.min(batch.max_bytes, budget * BATCH_SHARE),
      intervalMs: batch.interval,
    },
    heldBytes: bufferBytes,
    journalDirectory: join(settings.state_dir, name, 'journal'),
    deadLetters: {
      directory: join(settings.state_dir, name, 'dead-letters'),
      maxBytes: pipeline.dead_letters.max_bytes,
    },
  };
}
