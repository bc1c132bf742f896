// Makes the live objects that a config describes.
import { describeError } from '../core/errors.ts';
import type { Format } from '../core/format.ts';
import type { Log } from '../core/log.ts';
import type { Catalog } from './catalog.ts';
import { findConflicts, findMistakes } from './check.ts';
import type { Config } from './load.ts';
import { type PipelineConfig, pipelineConfig } from './pipeline-config.ts';
import type { Plan } from './plan.ts';
import type { Problem } from './problems.ts';

/** Throws a ConfigError for the mistakes that span several keys. */
export function planPipelines(config: Config, log: Log): Plan[] {
  const problems: Problem[] = [];
  const plans: Plan[] = [];
  for (const name of Object.keys(config.settings.pipelines)) {
    const report = ({ path, message }: Problem): void => {
      problems.push({ path: ['pipelines', name, ...path], message });
    };
    const plan = createPlan(
      pipelineConfig(config, name),
      config.catalog,
      log.child({ pipeline: name }),
      report,
    );
    if (!plan) continue;
    for (const problem of [...findMistakes(plan), ...findConflicts(plan, plans)]) report(problem);
    plans.push(plan);
  }
  if (problems.length > 0) throw config.document.error(problems);
  return plans;
}

function createPlan(
  config: PipelineConfig,
  { sources, formats }: Catalog,
  log: Log,
  report: (problem: Problem) => void,
): Plan | undefined {
  const attempt = <Made>(key: string, make: () => Made): Made | undefined => {
    try {
      return make();
    } catch (error) {
      report({ path: [key], message: describeError(error) });
      return undefined;
    }
  };
  const createFormat = (role: 'key' | 'value'): Format | undefined => {
    const { limits, [role]: chosen } = config.mapping;
    const type = formats.find(({ format }) => format === chosen.type);
    return attempt(role, () => type?.create(chosen.options, { role, limits, log }));
  };
  const { type, options, context } = config.source;
  const sourceType = sources.find((each) => each.type === type);
  const source = attempt('source', () => sourceType?.create(options, { ...context, log }));
  const [key, value] = [createFormat('key'), createFormat('value')];
  if (!source || !key || !value) return undefined;
  const { captures = [], topicPatterns } = source;
  return { ...config, log, source, mapping: { ...config.mapping, key, value, captures, topicPatterns } };
}
