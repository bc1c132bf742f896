// Turns a seed into a deployment and a series of faults, runs it, and gives the verdict.
import { describeError } from '../../src/core/errors.ts';
import type { BridgeProcess } from './bridge.ts';
import { applyRetention, compact, FAULTS, type Fault } from './faults.ts';
import type { Exemption } from './losses.ts';
import { CALL_FAULTS } from './network.ts';
import type { Random } from './random.ts';
import { Scheduler } from './scheduler.ts';
import { catchUp, judgeEachReturnToLive, settle, stopWithSnapshots, Violation } from './settle.ts';
import { planFor, type Setup, takesSnapshots } from './setup.ts';
import type { MessageKind } from './workload.ts';
import { type CallWatcher, type Sabotage, World } from './world.ts';

/** Faults wait for a call of one of these kinds, and for up to so many of them to pass. */
const MOMENTS: readonly [RegExp, number][] = [
  [/./, 10],
  [/./, 60],
  [/./, 200],
  [/^add rows$/, 0],
  [/^add rows$/, 3],
  [/^(upload|add|delete)$/, 4],
  [/^(upload|add|delete)$/, 30],
  [/^(commit|acknowledge)$/, 3],
  [/^(bind|unbind|describe|confirm|read)$/, 8],
  [/^disk$/, 30],
];
/** A fault whose moment has not come by then takes the next call. */
const PATIENCE_MS = 2500;

export interface RunOptions {
  /** Gets a line for all that happens. */
  readonly trace?: string[];
  readonly sabotage?: Sabotage;
  /** Replaces parts of what the seed chooses. */
  readonly setup?: Partial<Setup>;
  /** Keeps to the faults whose names match. */
  readonly faults?: RegExp;
}

export interface Verdict {
  readonly violation: string | undefined;
  readonly exemptions: readonly Exemption[];
  readonly faults: readonly string[];
  readonly events: number;
}

export async function runSchedule(seed: number, options: RunOptions = {}): Promise<Verdict> {
  const scheduler = new Scheduler(seed);
  scheduler.trace = options.trace;
  const world = await createWorld(
    scheduler,
    { ...randomSetup(scheduler.chance), ...options.setup },
    options.sabotage,
  );
  const faults: string[] = [];
  let violation: string | undefined;
  try {
    await scheduler.run(() => runRounds(world, options.faults, faults), seed % 10 === 0);
  } catch (error) {
    violation =
      error instanceof Violation
        ? error.message
        : `the run threw: ${(error as Error).stack ?? describeError(error)}`;
  }
  return { violation, exemptions: [...world.losses.used], faults, events: scheduler.events };
}

export async function createWorld(scheduler: Scheduler, setup: Setup, sabotage?: Sabotage): Promise<World> {
  scheduler.note('setup', JSON.stringify(setup));
  const plans = { original: await planFor(setup, false), mended: await planFor(setup, true) };
  return new World(scheduler, setup, plans, sabotage);
}

function randomSetup(chance: Random): Setup {
  const broker = chance.pick(['log', 'log', 'log', 'rabbitmq', 'rabbitmq', 'mqtt'] as const);
  const kind = chance.pick(['append', 'append', 'keyed', 'keyed', 'blink'] as const);
  const restore = chance.pick(['all', 'all', 'all', 'all', 'none', 'duration'] as const);
  const sharesStateDirectory = (broker === 'mqtt' && kind === 'keyed') || chance.chance(0.2);
  const hasIds = chance.chance(0.7);
  const kinds: MessageKind[] = ['garbage', 'mendable', 'refused'];
  return {
    broker,
    kind,
    update:
      kind === 'keyed' ? chance.pick(['plain', 'plain', 'version', 'merge', 'replace'] as const) : undefined,
    restore,
    // Two MQTT clients with one id would take the session from each other, unless one waits for the journal.
    replicas:
      broker === 'mqtt' && sharesStateDirectory && restore === 'none' ? 1 : chance.pick([1, 1, 2, 2, 2, 3]),
    sharesStateDirectory,
    partitions: chance.between(1, 3),
    start: chance.chance(0.8) ? 'earliest' : 'latest',
    topicIds: hasIds,
    leaderEpochs: hasIds || chance.chance(0.5),
    window: chance.pick([2, 4, 10]),
    batchRows: chance.pick([2, 5, 100]),
    hasConsole: chance.chance(0.8),
    slowness: chance.pick([0, 0, 0, 0.02]),
    // A run's rows fit in this, but its batches have to be cut, and its share recorded.
    heapBytes: chance.chance(0.15) ? 48 * 2 ** 10 : undefined,
    badKinds: chance.chance(0.4) ? kinds.filter(() => chance.chance(0.6)) : [],
  };
}

/** Each round has a few faults close together, and ends with a judgement. */
async function runRounds(world: World, wanted: RegExp | undefined, struck: string[]): Promise<void> {
  const { scheduler, setup, replicas } = world;
  const { chance } = scheduler;
  // Leaving some faults out of a run makes the others meet more often.
  const repertoire = FAULTS.filter(
    (fault) => (fault.fits?.(setup) ?? true) && (wanted?.test(fault.name) ?? chance.chance(0.5)),
  );
  const weighted = repertoire.flatMap((fault) => Array<Fault>(fault.weight).fill(fault));
  world.publish(chance.between(0, 10));
  judgeEachReturnToLive(world);
  await scheduler.sleep(1000);
  for (let rounds = chance.pick([1, 1, 2]); rounds > 0; rounds--) {
    const pending: Promise<unknown>[] = [];
    const later = (undo: () => unknown, delayMs = 10 ** (1 + 2.8 * chance.next())) =>
      void pending.push(scheduler.sleep(delayMs).then(undo));
    if (takesSnapshots(setup) && chance.chance(0.6)) await outliveLog(world);
    world.start(replicas[0]);

    for (const replica of replicas) later(() => world.start(replica), chance.pick([0, 0, 30, 500]));
    if (chance.chance(0.6)) await scheduler.sleep(chance.between(100, 800));
    for (let count = weighted.length > 0 ? chance.between(1, 5) : 0; count > 0; count--) {
      const fault = chance.pick(weighted);
      later(() => world.publish(chance.between(1, 6)), chance.pick([0, 0, 5, 150]));
      await strikeAtMoment(world, (process) => {
        const replica = replicas.find(({ bridge }) => bridge?.process === process) ?? chance.pick(replicas);
        world.note(`FAULT: ${fault.name} (${process.name})`);
        struck.push(fault.name);
        const result = fault.strike({ world, process, replica, later });
        return CALL_FAULTS.find((each) => each === result);
      });
      later(() => world.publish(chance.between(1, 4)));
    }
    const stopTraffic = publishDuringTakeovers(world);
    for (const undone of pending) await Promise.race([undone, hang(world)]);
    const statuses = await settle(world);
    stopTraffic();

    if (statuses.some(({ state }) => state === 'failed')) return;
    if (rounds > 1 && chance.chance(0.3)) await catchUp(world);
  }
}

/** Leaves snapshots in every state_dir, and often a log that lacks what they have, and a server that needs them. */
async function outliveLog(world: World): Promise<void> {
  const { scheduler, setup, replicas, log } = world;
  const { chance } = scheduler;
  for (const replica of replicas) world.start(replica);
  await settle(world);
  world.publish(chance.between(1, 10));
  await settle(world);
  await stopWithSnapshots(world);
  if (chance.chance(0.6))
    for (const [index, { end }] of log.partitions.entries())
      applyRetention(world, index, chance.between(0, end));
  if (setup.update === 'merge' && setup.badKinds.length === 0 && chance.chance(0.5)) compact(world);
  if (!chance.chance(0.5)) return;
  await Promise.all(replicas.map((replica) => world.stop(replica)));
  world.restartServer(2000);
  await scheduler.sleep(2000);
}

/** Gives a former owner something to write just when its successor fences it. */
function publishDuringTakeovers(world: World): () => void {
  const { watchers, scheduler } = world;
  let left = 16;
  const watcher: CallWatcher = (_, name) => {
    const isTakeover = name === 'bind' || name === 'lookUp' || name === 'describe';
    if (isTakeover && scheduler.chance.chance(0.25) && left-- > 0) world.publish(1);
    return undefined;
  };
  watchers.add(watcher);
  return () => watchers.delete(watcher);
}

function hang({ scheduler }: World): Promise<never> {
  return scheduler.sleep(300_000).then(() => Promise.reject(new Violation('a command or a stop never ends')));
}

function strikeAtMoment(
  world: World,
  strike: (process: BridgeProcess) => ReturnType<CallWatcher>,
): Promise<void> {
  const { scheduler, watchers } = world;
  const [calls, most] = scheduler.chance.pick(MOMENTS);
  let skips = scheduler.chance.between(0, most);
  const impatientAt = scheduler.monotonic() + PATIENCE_MS;
  return new Promise((resolve) => {
    const end = () => {
      watchers.delete(watcher);
      cancel();
      resolve();
    };
    const watcher: CallWatcher = (process, name) => {
      if (scheduler.monotonic() < impatientAt && !(calls.test(name) && skips-- === 0)) return undefined;
      end();
      return strike(process);
    };
    const cancel = scheduler.schedule(5 * PATIENCE_MS, end);
    watchers.add(watcher);
  });
}
