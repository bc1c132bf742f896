// What a run deploys, and the plan that the real config loader makes of it.
import { z } from 'zod';
import { parseConfig } from '../../src/config/load.ts';
import type { Plan } from '../../src/config/plan.ts';
import { planPipelines } from '../../src/config/planner.ts';
import type { Log } from '../../src/core/log.ts';
import type { Source } from '../../src/core/source.ts';
import type { TableKind } from '../../src/core/types.ts';
import { builtInFormats } from '../../src/formats/index.ts';
import type { LogFeatures } from './log-broker.ts';
import type { MessageKind, Update } from './workload.ts';

export const TABLE = 'events';
export const SNAPSHOTS = '/state/events/snapshots';
export const RESTORE_DURATION_MS = 20_000;

export interface Setup extends LogFeatures {
  readonly broker: 'log' | 'rabbitmq' | 'mqtt';
  readonly partitions: number;
  readonly start: 'earliest' | 'latest';
  readonly window: number;
  readonly kind: TableKind;
  /** For a keyed table. */
  readonly update: Update | undefined;
  readonly restore: 'all' | 'none' | 'duration';
  readonly batchRows: number;
  readonly replicas: number;
  readonly sharesStateDirectory: boolean;
  readonly hasConsole: boolean;
  /** The chance that a step in the server takes long. */
  readonly slowness: number;
  /** By default so large that the budget never has to be looked at. */
  readonly heapBytes?: number;
  readonly badKinds: readonly MessageKind[];
}

export function takesSnapshots({ broker, kind, restore }: Setup): boolean {
  return broker === 'log' && kind === 'keyed' && restore === 'all';
}

export const silentLog: Log = { debug() {}, info() {}, warn() {}, error() {}, child: () => silentLog };

const plans = new Map<string, Plan>();

/** Its source and log are placeholders. The mended config ignores the field that makes a message `mendable`. */
export async function planFor(setup: Setup, isMended: boolean, table = TABLE): Promise<Plan> {
  const { kind, update, restore } = setup;
  const text = JSON.stringify({
    state_dir: '/state',
    pipelines: {
      events: {
        source: { type: 'simulated' },
        table: {
          name: table,
          kind,
          restore: restore === 'duration' ? `${RESTORE_DURATION_MS}ms` : restore,
          ...(kind === 'keyed' && { keys: update === 'replace' ? ['Scope', 'Key'] : ['Key'] }),
          ...(update === 'merge' && { update }),
          ...(update === 'version' && { version: 'Version' }),
        },
        ...(kind === 'keyed' && { delete_when: { 'value.Gone': true } }),
        ...(update === 'replace' && { replace: { when: { 'value.Snapshot': true }, scope: ['Scope'] } }),
        columns: {
          ...(update === 'replace' && { Scope: 'int' }),
          Id: 'int',
          Key: 'int',
          Version: 'int',
          Checked: { type: 'int', from: isMended ? 'value.Id' : 'value.Checked' },
          A: 'int',
          B: 'int',
        },
        batch: { max_rows: setup.batchRows },
      },
    },
  });
  if (!plans.has(text)) plans.set(text, await loadPlan(text));
  return plans.get(text) as Plan;
}

async function loadPlan(text: string): Promise<Plan> {
  const source: Source = { run: () => Promise.reject(new Error('the plan has no source yet')) };
  const sources = [{ type: 'simulated', options: z.object({}), create: () => source }];
  const options = {
    catalog: { sources, formats: builtInFormats },
    environment: {},
    secrets: new Set<string>(),
  };
  return planPipelines(await parseConfig('/connector.yaml', text, options), silentLog)[0];
}
