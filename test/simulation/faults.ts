// The faults that schedules are made of.
import { dirname } from 'node:path';
import type { BridgeProcess, StateDirectory } from './bridge.ts';
import { CALL_FAULTS } from './network.ts';
import { type Setup, SNAPSHOTS, takesSnapshots } from './setup.ts';
import { type CallWatcher, GROUP, type Replica, type World } from './world.ts';

export interface Strike {
  readonly world: World;
  /** The process whose call set the fault off. It may be a command. */
  readonly process: BridgeProcess;
  readonly replica: Replica;
  /** Undoes a fault after a while. The run is not judged before that. */
  later(undo: () => unknown, delayMs?: number): void;
}

export interface Fault {
  readonly name: string;
  readonly weight: number;
  fits?(setup: Setup): boolean;
  /** If it gives a CallFault, that befalls the call that set the fault off. */
  strike(strike: Strike): unknown;
}

const isLog = (setup: Setup) => setup.broker === 'log';
const isQueue = (setup: Setup) => setup.broker !== 'log';

function restartAll({ world, later }: Strike): void {
  for (const replica of world.replicas) later(() => world.start(replica, { plan: planOf(world) }));
}

function planOf({ ledger, plans, scheduler }: World) {
  return ledger.isMended && scheduler.chance.chance(0.5) ? plans.mended : plans.original;
}

function cut(name: string, weight: number, service: 'toServer' | 'toBroker', calls?: RegExp): Fault {
  return {
    name,
    weight,
    strike({ world, process, later }) {
      world.disturb(process);
      process[service].isCut = (call) => calls?.test(call) ?? true;
      later(() => {
        process[service].isCut = undefined;
      });
    },
  };
}

/** What a broker does before the pipeline has first read from it is no loss. */
function onceStarted(strike: (world: World) => void): Fault['strike'] {
  return ({ world }) => {
    if (world.losses.hasStarted) strike(world);
  };
}

export function cutLog(world: World, index: number, offset: number): void {
  const { log, losses, setup } = world;
  const partition = log.partitions[index];
  const isUnclean = offset < partition.highWatermark;
  world.note(`partition ${index} gets a leader whose log ends at ${offset}`);
  partition.elect(offset);
  log.wakeFetches();
  if (!isUnclean) return;
  losses.noteCause('a cut log');
  world.isPublishingHeld ||= !setup.leaderEpochs;
}

export function applyRetention({ log, losses, scheduler }: World, index: number, offset: number): void {
  const partition = log.partitions[index];
  if (offset <= partition.earliest) return;
  scheduler.note('-->', `retention drops partition ${index} before ${offset}`);
  partition.retain(offset);
  losses.noteExpiry('retention', partition, offset);
}

export function compact({ log, losses, setup }: World): void {
  for (const partition of log.partitions.filter(({ transaction }) => !transaction)) {
    const before = partition.records;
    partition.compact();
    const dropped = before.findLast(({ message }) => message.destroyedBy);
    if ((setup.kind !== 'keyed' || setup.update === 'merge') && dropped)
      losses.noteExpiry('compaction', partition, dropped.offset + 1, partition.end);
  }
}

/** Damages one file of the newest snapshot, or of each. */
export function damageSnapshots(
  { losses, scheduler }: World,
  { disk }: StateDirectory,
  which: 'newest' | 'all',
): void {
  const { chance } = scheduler;
  const files = disk.files(SNAPSHOTS).filter((path) => path.includes('.snapshot/'));
  const folders = [...new Set(files.map((path) => dirname(path)))];
  for (const folder of which === 'all' ? folders : folders.slice(-1)) {
    disk.damage(chance.pick(disk.files(folder)), chance.next());
    losses.distrustSnapshots();
  }
}

export function loseCommits(world: World, movedTo?: (end: number) => number): void {
  const { commits } = world.log.group(GROUP);
  world.losses.noteCommitLoss();
  for (const [index, { highWatermark }] of world.log.partitions.entries()) {
    if (movedTo) commits.set(index, { next: movedTo(highWatermark), note: '' });
    else commits.delete(index);
  }
}

export function recreateTopic(world: World): void {
  world.log.recreateTopic();
  world.losses.noteCommitLoss();
  world.losses.noteCause('a recreated topic');
  world.isPublishingHeld ||= !world.setup.topicIds;
}

export function deleteQueue(world: World, index: number): void {
  world.disturb();
  world.queues[index].delete();
  world.losses.noteCause('a deleted queue');
}

export const FAULTS: readonly Fault[] = [
  ...CALL_FAULTS.map((name): Fault => ({ name, weight: 5, strike: () => name })),
  {
    name: 'kill',
    weight: 12,
    strike(strike) {
      strike.world.kill(strike.process);
      restartAll(strike);
    },
  },
  {
    name: 'kill with a request under way',
    weight: 5,
    strike(strike) {
      const { world, process } = strike;
      world.scheduler.add(0, () => world.kill(process));
      restartAll(strike);
      return 'slow request';
    },
  },
  {
    name: 'clean stop',
    weight: 5,
    strike({ world, replica, later }) {
      const stopped = world.stop(replica);
      later(() => stopped.then(() => world.start(replica, { plan: planOf(world) })));
    },
  },
  {
    name: 'pause',
    weight: 10,
    strike({ world, process, later }) {
      world.pause(process);
      later(() => world.resume(process), world.scheduler.chance.between(100, 9000));
    },
  },
  {
    name: 'pause that ends during a takeover',
    weight: 10,
    fits: (setup) => setup.replicas > 1,
    strike({ world, process, later }) {
      const { chance } = world.scheduler;
      const wanted = chance.pick(['lookUp', 'lookUp', 'read', 'add rows']);
      let skips = chance.between(0, wanted === 'read' ? 6 : 1);
      const wake = () => world.watchers.delete(watcher) && world.resume(process);
      const watcher: CallWatcher = (_, name) => void (name === wanted && skips-- === 0 && wake());
      world.pause(process);
      // By then its lease and its journal's lock are about to run out, and so is its session.
      later(() => world.watchers.add(watcher), 3500);
      later(wake, 7000);
    },
  },
  cut('no way to Deephaven', 3, 'toServer'),
  cut('no way to the broker', 3, 'toBroker'),
  { ...cut('no way to the group', 4, 'toBroker', /heartbeat|commit|join|leave/), fits: isLog },
  {
    name: 'server restart',
    weight: 14,
    // A server takes longer to start than the time for which a bridge assumes that it is still there.
    strike: ({ world }) => world.restartServer(world.scheduler.chance.between(2000, 3000)),
  },
  {
    name: 'redefined table',
    weight: 6,
    // Without a console, only a difference in size shows that, and a blink table has none.
    fits: (setup) => setup.hasConsole || setup.kind !== 'blink',
    strike: ({ world }) => world.replaceTable('redefines'),
  },
  { name: 'deleted table', weight: 2, strike: ({ world }) => world.replaceTable('deletes') },
  {
    name: 'expired sessions',
    weight: 2,
    strike({ world }) {
      world.disturb();
      world.server.endSessions();
    },
  },
  {
    name: 'slow script',
    weight: 4,
    fits: (setup) => setup.hasConsole,
    strike({ world, later }) {
      const durationMs = world.scheduler.chance.between(100, 7000);
      world.server.runLongScript(durationMs);
      later(() => {}, durationMs);
    },
  },
  {
    name: 'slow server',
    weight: 4,
    strike({ world: { server, setup }, later }) {
      server.slowness = 0.3;
      later(() => {
        server.slowness = setup.slowness;
      });
    },
  },
  {
    name: 'full heap',
    weight: 20,
    fits: ({ heapBytes }) => heapBytes !== undefined,
    strike({ world, later }) {
      const { server, scheduler } = world;
      server.setOtherBytes(0.8 * server.heapBytes);
      later(() => world.publish(8), scheduler.chance.between(0, 20_000));
      later(() => server.setOtherBytes(0), scheduler.chance.between(1000, 25_000));
    },
  },
  {
    name: 'row by hand',
    weight: 3,
    strike({ world }) {
      // A new append table that has just as many rows as the old one is taken for a wrapper around it.
      if (world.losses.hasJustLostTable) return;
      // A blink table keeps only its last offset, so a false one would hide the true one.
      world.addRowByHand(world.setup.kind === 'blink' ? null : 1_000_000n);
    },
  },
  {
    name: 'full disk',
    weight: 4,
    strike({ world, process: { directory }, later }) {
      world.setDiskFull(directory, true);
      later(() => world.setDiskFull(directory, false));
    },
  },
  {
    name: 'power loss',
    weight: 3,
    strike(strike) {
      strike.world.losePower(strike.process.directory);
      restartAll(strike);
    },
  },
  {
    name: 'lost state_dir',
    weight: 4,
    strike(strike) {
      strike.world.loseStateDirectory(strike.process.directory);
      restartAll(strike);
    },
  },
  {
    name: 'damaged snapshot',
    weight: 4,
    fits: takesSnapshots,
    strike: ({ world, process }) =>
      damageSnapshots(world, process.directory, world.scheduler.chance.pick(['newest', 'all'] as const)),
  },
  {
    name: 'replay',
    weight: 8,
    // Without a version, a replay into a keyed table has to be forced, and promises no order.
    fits: (setup) => setup.badKinds.length > 0 && (setup.kind !== 'keyed' || setup.update === 'version'),
    strike: ({ world, replica, later }) => later(() => world.replay(replica), 0),
  },
  {
    name: 'reset',
    weight: 3,
    // The standby of a keyed table would be reset only once the writer's journal is lost for good.
    fits: (setup) =>
      isLog(setup) || setup.kind !== 'keyed' || setup.replicas === 1 || setup.sharesStateDirectory,
    strike({ world, replica, later }) {
      later(async () => {
        // A journal has to be free, but a bridge that reads a log may run on.
        if (!world.log) await Promise.all(world.replicas.map((each) => world.stop(each)));
        await world.reset(replica);
        for (const each of world.replicas) world.start(each);
      }, 0);
    },
  },
  { name: 'rebalance', weight: 4, fits: isLog, strike: ({ world }) => world.log.group(GROUP).rebalance() },
  {
    name: 'open transaction',
    weight: 4,
    fits: isLog,
    strike({ world, later }) {
      const { log, scheduler } = world;
      if (log.partitions.some(({ transaction }) => transaction)) return;
      for (const message of world.publish(1, { kind: 'row' })) {
        const partition = log.partitions[message.partition];
        partition.transaction = partition.records.at(-1);
        later(() => {
          partition.endTransaction(scheduler.chance.chance(0.5));
          log.wakeFetches();
        });
      }
    },
  },
  {
    name: 'election',
    weight: 5,
    fits: isLog,
    strike: onceStarted((world) => {
      const { chance } = world.scheduler;
      const index = chance.between(0, world.log.partitions.length - 1);
      const { earliest, highWatermark, transaction } = world.log.partitions[index];
      if (!transaction && (world.setup.topicIds || !world.losses.hasLostCommits))
        cutLog(world, index, Math.max(earliest, highWatermark - chance.pick([0, 0, 1, 3, 8])));
    }),
  },
  {
    name: 'retention',
    weight: 3,
    fits: isLog,
    strike: onceStarted((world) => {
      const { chance } = world.scheduler;
      const index = chance.between(0, world.log.partitions.length - 1);
      applyRetention(world, index, chance.between(0, world.log.partitions[index].end));
    }),
  },
  {
    name: 'compaction',
    weight: 3,
    // Compaction keeps a key's last message, which need not be its highest version, or even a good one.
    fits: (setup) =>
      isLog(setup) &&
      (setup.kind !== 'keyed' ||
        (setup.update !== 'version' && setup.update !== 'replace' && !setup.badKinds.length)),
    strike: onceStarted(compact),
  },
  {
    name: 'recreated topic',
    weight: 2,
    fits: isLog,
    strike: onceStarted(recreateTopic),
  },
  {
    name: 'expired commits',
    weight: 4,
    fits: isLog,
    strike: onceStarted((world) => {
      // Without topic ids, a shorter log that has no commits is just what a new topic looks like.
      if (world.setup.topicIds || !world.losses.causes.has('a cut log')) loseCommits(world);
    }),
  },
  {
    name: 'moved commits',
    weight: 3,
    fits: isLog,
    strike: onceStarted((world) =>
      loseCommits(world, (end) => world.scheduler.chance.pick([0, end >> 1, end])),
    ),
  },
  {
    name: 'broken connections',
    weight: 5,
    fits: isQueue,
    strike({ world }) {
      for (const { consumers } of world.queues) for (const connection of consumers) connection.cut();
    },
  },
  {
    name: 'deleted queue',
    weight: 3,
    fits: isQueue,
    strike: onceStarted((world) =>
      deleteQueue(world, world.scheduler.chance.between(0, world.queues.length - 1)),
    ),
  },
];
