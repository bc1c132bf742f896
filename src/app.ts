// The wiring: the only file that knows every part.
import { once } from 'node:events';
import { builtInSources } from '../connectors/index.ts';
import type { Catalog } from './config/catalog.ts';
import { type Config, loadConfig } from './config/load.ts';
import type { Plan } from './config/plan.ts';
import { planPipelines } from './config/planner.ts';
import type { Settings } from './config/schema.ts';
import { sleep, systemClock } from './core/clock.ts';
import type { Log } from './core/log.ts';
import { builtInFormats } from './formats/index.ts';
import { systemRuntime } from './pipeline/context.ts';
import { MemoryPool } from './pipeline/memory-pool.ts';
import { Pipeline } from './pipeline/pipeline.ts';
import { startTelemetry } from './telemetry/index.ts';
import { createLog } from './telemetry/log.ts';

export const builtIns: Catalog = { sources: builtInSources, formats: builtInFormats };

/** A valid config, ready to run. Nothing is connected yet. */
export interface Bridge {
  readonly settings: Settings;
  readonly plans: readonly Plan[];
  readonly log: Log;
  readonly secrets: ReadonlySet<string>;
}

/** `secrets` gets those in the config, also when it turns out to be invalid. */
export async function loadBridge(file: string, secrets: Set<string>): Promise<Bridge> {
  return bridgeOf(await loadConfig(file, { catalog: builtIns, environment: process.env, secrets }), secrets);
}

export function bridgeOf(config: Config, secrets: ReadonlySet<string>): Bridge {
  const log = createLog({ level: config.settings.log.level, secrets });
  return { settings: config.settings, plans: planPipelines(config, log), log, secrets };
}

/** Runs until `stop` is aborted or every pipeline has failed. Resolves to false if any has. */
export async function runBridge(
  { settings, plans, log, secrets }: Bridge,
  stop: AbortSignal,
): Promise<boolean> {
  const pipelines: Pipeline[] = [];
  const telemetry = await startTelemetry({
    statuses: () => pipelines.map((pipeline) => pipeline.status()),
    deephaven: settings.deephaven,
    http: settings.http?.listen,
    tables: settings.status_tables,
    secrets,
    log,
  });
  const pool = new MemoryPool(plans[0].memory.poolBytes);
  pipelines.push(...plans.map((plan) => new Pipeline(plan, systemRuntime(plan, telemetry.observer), pool)));

  const finished = new AbortController();
  const giveUp = async (): Promise<void> => {
    if (!stop.aborted) await once(stop, 'abort');
    log.info('stopping');
    await sleep(systemClock, settings.shutdown_timeout, finished.signal);
    log.warn('shutdown_timeout has passed; the brokers keep what was not acknowledged');
  };
  await Promise.race([Promise.all(pipelines.map((pipeline) => pipeline.run(stop))), giveUp()]);
  finished.abort();
  await telemetry.close();
  return pipelines.every((pipeline) => pipeline.status().state !== 'failed');
}
