// For tests that script their own faults.
import type { BridgeProcess } from './bridge.ts';
import type { Row } from './ledger.ts';
import { createWorld } from './schedule.ts';
import { Scheduler } from './scheduler.ts';
import { settle } from './settle.ts';
import { type Setup, TABLE } from './setup.ts';
import type { CallWatcher, Sabotage, World } from './world.ts';

const PLAIN: Setup = {
  broker: 'log',
  kind: 'append',
  update: undefined,
  restore: 'all',
  replicas: 1,
  sharesStateDirectory: false,
  partitions: 1,
  start: 'earliest',
  topicIds: true,
  leaderEpochs: true,
  window: 10,
  batchRows: 5,
  hasConsole: true,
  slowness: 0,
  badKinds: [],
};

/** Runs a script under a few seeds, which vary its timing. */
export async function scenario(
  setup: Partial<Setup>,
  script: (world: World) => Promise<void>,
  { seeds = 3, sabotage }: { seeds?: number; sabotage?: Sabotage } = {},
) {
  for (let seed = 1; seed <= seeds; seed++) {
    const scheduler = new Scheduler(seed);
    const update = setup.kind === 'keyed' ? 'plain' : undefined;
    const world = await createWorld(scheduler, { ...PLAIN, update, ...setup }, sabotage);
    await scheduler.run(() => script(world));
  }
}

/** Starts these replicas, by default all, and gives the states in which the ledger finds them. */
export async function run(world: World, replicas = world.replicas): Promise<string[]> {
  for (const replica of replicas) world.start(replica);
  return (await settle(world)).map(({ state, reason }) => (reason ? `${state}: ${reason}` : state));
}

/** Gives the process that makes the next call of this name, once that has met `strike`. */
export function atCall(
  world: World,
  wanted: string,
  strike: (process: BridgeProcess) => ReturnType<CallWatcher>,
) {
  return new Promise<BridgeProcess>((resolve) => {
    const watcher: CallWatcher = (process, name) => {
      if (name !== wanted) return undefined;
      world.watchers.delete(watcher);
      resolve(process);
      return strike(process);
    };
    world.watchers.add(watcher);
  });
}

export function rowsOf(world: World): Row[] {
  return (world.server.rows(TABLE) ?? []) as unknown as Row[];
}
