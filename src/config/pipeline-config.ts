import { join } from 'node:path';
import type { SourceContext } from '../core/source.ts';
import { type MappingSpec, needsSingleReader } from '../mapping/spec.ts';
import type { Config } from './load.ts';
import type { Plan } from './plan.ts';
import type { Chosen } from './variant.ts';

/** Parts of `memory`. The sources' part and the reserves are divided evenly among the pipelines. */
const SOURCE_SHARE = 1 / 4;
const POOL_SHARE = 1 - SOURCE_SHARE;
const RESERVE_SHARE = 1 / 4;
/** The most for one queue's held messages, and for one batch. */
const HELD_SHARE = 1 / 4;
const BATCH_SHARE = 1 / 6;
const TYPICAL_HELD_MESSAGE_BYTES = 1024;

/**
 * All that decides how one pipeline runs, as data: with the defaults, the variables and the secret files filled in,
 * and with names in place of the source and the formats. Pipelines whose configs are deeply equal run alike.
 */
export interface PipelineConfig extends Omit<Plan, 'log' | 'source' | 'mapping'> {
  readonly source: Chosen & { readonly context: Omit<SourceContext, 'log'> };
  readonly mapping: Omit<MappingSpec, 'key' | 'value' | 'captures' | 'topicPatterns'> &
    Readonly<Record<'key' | 'value', Chosen>>;
}

export function pipelineConfig({ settings, document }: Config, name: string): PipelineConfig {
  const pipeline = settings.pipelines[name];
  const { source, key, value, table, batch, limits } = pipeline;
  const { kind, keys, update, version } = table;
  const { memory } = settings;
  const evenPart = memory / Object.keys(settings.pipelines).length;
  const maxHeldBytes = Math.ceil(memory * HELD_SHARE);
  const directory = join(settings.state_dir, name);
  return {
    name,
    deephaven: {
      ...settings.deephaven,
      setupValues: document.variablesAt(['pipelines', name, 'table', 'setup']),
    },
    source: {
      ...source,
      context: {
        tableKind: kind,
        singleReader: needsSingleReader({ table, replace: pipeline.replace }),
        windowMessages: Math.ceil(Math.min(2 * batch.max_rows, maxHeldBytes / TYPICAL_HELD_MESSAGE_BYTES)),
        windowBytes: maxHeldBytes,
        bufferBytes: Math.ceil(evenPart * SOURCE_SHARE),
        maxMessageBytes: limits.messageBytes,
        stateDirectory: join(directory, 'source'),
      },
    },
    mapping: {
      table: { name: table.name ?? name, kind, keys, update, version },
      columns: pipeline.columns,
      explode: pipeline.explode,
      where: pipeline.where,
      deleteWhen: pipeline.delete_when,
      replace: pipeline.replace,
      tombstones: pipeline.tombstones,
      envelope: value.envelope,
      key,
      value,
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
      maxBytes: Math.min(batch.max_bytes, Math.ceil(memory * BATCH_SHARE)),
      intervalMs: batch.interval,
    },
    memory: {
      poolBytes: memory * POOL_SHARE,
      reserveBytes: Math.ceil(evenPart * RESERVE_SHARE),
      maxHeldBytes,
    },
    journalDirectory: join(directory, 'journal'),
    deadLetters: { directory: join(directory, 'dead-letters'), maxBytes: pipeline.dead_letters.max_bytes },
  };
}
