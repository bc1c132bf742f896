// A keyed table that outlives its log. `run` also holds each table to the ledger.
import { expect, test } from 'vitest';
import type { BridgeProcess } from '../../simulation/bridge.ts';
import { applyRetention, compact, cutLog, damageSnapshots, recreateTopic } from '../../simulation/faults.ts';
import { atCall, rowsOf, run, scenario } from '../../simulation/scenario.ts';
import { catchUp, stopWithSnapshots } from '../../simulation/settle.ts';
import { SNAPSHOTS } from '../../simulation/setup.ts';

const keyed = { kind: 'keyed', partitions: 2 } as const;
const incomplete = (reason) => expect.stringMatching(new RegExp(`^incomplete: .*${reason}`));
const sortedRows = (world) => rowsOf(world).toSorted((a, b) => a.Key - b.Key);
const manifests = ({ directory }) =>
  directory.disk.files(SNAPSHOTS).filter((path) => path.endsWith('manifest'));
const stopAll = (world) => Promise.all(world.replicas.map((replica) => world.stop(replica)));

async function fill(world, count = 30, content = {}, replicas = world.replicas) {
  world.publish(count, content);
  expect(new Set(await run(world, replicas))).toEqual(new Set(['live']));
}

function expire(world) {
  for (const [index, { end }] of world.log.partitions.entries()) applyRetention(world, index, end);
}

/** Gives the states after a restart of the server. */
function restart(world, replicas = world.replicas) {
  world.restartServer(2000);
  return run(world, replicas);
}

/** For a script that knows better than the ledger which snapshots there are. */
async function expectRestored(world, rows) {
  world.losses.noteCause('unknown');
  world.restartServer(2000);
  await world.scheduler.sleep(25_000);
  expect(world.running.map(({ bridge }) => bridge.status().state)).toEqual(world.running.map(() => 'live'));
  expect(sortedRows(world)).toEqual(rows);
}

function logOf(world) {
  world.scheduler.trace = [];
  return () => world.scheduler.trace.join('\n');
}

test.each(['plain', 'version', 'merge', 'replace'] as const)('a %s table outlives its log', (update) =>
  scenario({ ...keyed, update, replicas: 2 }, async (world) => {
    await fill(world);
    await stopWithSnapshots(world);
    expire(world);
    await fill(world, 10);
    const rows = sortedRows(world);
    expect(await restart(world)).toEqual(['live', 'live']);
    expect(sortedRows(world)).toEqual(rows);
  }),
);

test('a running bridge takes no snapshot at first, then one, and none while idle', () =>
  scenario(keyed, async (world) => {
    const [replica] = world.replicas;
    await fill(world);
    expect(manifests(replica)).toEqual([]);
    await world.scheduler.sleep(10_000);
    const taken = manifests(replica);
    expect(taken).toHaveLength(1);
    await world.scheduler.sleep(60_000);
    await world.stop(replica);
    await run(world);
    await world.scheduler.sleep(20_000);
    expect(manifests(replica)).toEqual(taken);
    world.losses.noteSnapshots();
    expire(world);
    world.kill(replica.bridge.process);
    expect(await restart(world)).toEqual(['live']);
  }));

test('a merging table survives compaction with a snapshot, and says so without one', () =>
  scenario({ ...keyed, update: 'merge' }, async (world) => {
    await fill(world);
    await stopWithSnapshots(world);
    compact(world);
    expect(await restart(world)).toEqual(['live']);
    world.loseStateDirectory(world.replicas[0].directory);
    expect(await restart(world)).toEqual([incomplete('compaction')]);
  }));

test.each(['newest', 'all'] as const)('damage to %s snapshots falls back, and is logged', (which) =>
  scenario(keyed, async (world) => {
    await fill(world);
    await stopWithSnapshots(world);
    if (which === 'newest') expire(world);
    await fill(world, 10);
    await world.stop(world.replicas[0]);
    const [rows, log] = [sortedRows(world), logOf(world)];
    damageSnapshots(world, world.replicas[0].directory, which);
    world.restartServer(0);
    world.start(world.replicas[0]);
    await world.scheduler.sleep(4000);
    expect(log()).toMatch(/snapshot .* is damaged/);
    expect(world.replicas[0].bridge.status().state).toBe('live');
    expect(sortedRows(world)).toEqual(rows);
  }),
);

test.each([
  ['no snapshot', (world) => world.loseStateDirectory(world.replicas[0].directory)],
  ['a stale one', () => {}],
])('a replica with %s lets another restore the table', (_, spoil) =>
  scenario({ ...keyed, replicas: 2 }, async (world) => {
    const [first, second] = world.replicas;
    await fill(world);
    await stopAll(world);
    await fill(world, 30, {}, [second]);
    await world.stop(second);
    expire(world);
    spoil(world);
    await run(world);
    const rows = sortedRows(world);
    expect(manifests(first).length).toBeLessThan(2);
    await expectRestored(world, rows);
  }),
);

test("an interrupted load leaves none of its rows under another replica's snapshot", () =>
  scenario({ ...keyed, replicas: 2 }, async (world) => {
    const [first, second] = world.replicas;
    await fill(world, 1, { kind: 'row', key: 1 });
    await fill(world, 1, { kind: 'row', key: 2 });
    await stopAll(world);
    await fill(world, 1, { kind: 'delete', key: 1 }, [second]);
    await world.stop(second);
    world.restartServer(0);
    const adding = atCall(world, 'add rows', () => undefined);
    world.start(first);
    world.pause(await adding);
    await world.scheduler.sleep(500);
    world.kill(first.bridge.process);
    expect(rowsOf(world)).toHaveLength(2);
    world.losses.noteSnapshots();
    expire(world);
    expect(await run(world, [second])).toEqual(['live']);
    expect(rowsOf(world)).toMatchObject([{ Key: 2 }]);
  }));

test.each([
  ['cut', (world) => cutLog(world, 0, 5)],
  ['created again', recreateTopic],
])('a log that was %s after the snapshot is read again, and reported', (_, strike) =>
  scenario({ kind: 'keyed' }, async (world) => {
    await fill(world);
    await stopWithSnapshots(world);
    strike(world);
    world.publish(40);
    expect(await restart(world)).toEqual([incomplete('')]);
  }),
);

test('a loss stays on record through a snapshot, until the group changes', () =>
  scenario({ kind: 'keyed' }, async (world) => {
    const [replica] = world.replicas;
    await fill(world);
    await world.stop(replica);
    world.publish(10);
    expire(world);
    expect(await run(world)).toEqual([incomplete('no longer in the broker')]);
    await world.stop(replica);
    const rows = sortedRows(world);
    expect(await restart(world)).toEqual([incomplete('no longer in the broker')]);
    expect(sortedRows(world)).toEqual(rows);
    await world.stop(replica);
    world.restartServer(0);
    const bridge = world.start(replica, { group: 'another' });
    await world.scheduler.sleep(4000);
    expect([bridge.status().state, rowsOf(world)]).toEqual(['live', []]);
  }));

test.each(['none', 'duration'] as const)('restore: %s takes no snapshot', (restore) =>
  scenario({ ...keyed, restore }, async (world) => {
    await fill(world);
    await world.stop(world.replicas[0]);
    expect(manifests(world.replicas[0])).toEqual([]);
  }),
);

test.each([true, false])('another mapping reads the log afresh, unless that has expired (%s)', (hasExpired) =>
  scenario(keyed, async (world) => {
    await fill(world, 30, { kind: 'row' });
    await stopWithSnapshots(world);
    if (hasExpired) expire(world);
    world.restartServer(0);
    world.start(world.replicas[0], { plan: world.plans.mended });
    expect(await run(world)).toEqual(['live']);
    for (const { Id, Checked } of rowsOf(world)) expect(Checked).toBe(hasExpired ? 1 : Id);
  }),
);

test("after a reset, another replica's snapshot is not used, and the dead letters are judged afresh", () =>
  scenario({ ...keyed, replicas: 2 }, async (world) => {
    const [first, second] = world.replicas;
    await fill(world);
    await fill(world, 1, { kind: 'mendable', key: 100 }, [second]);
    await stopWithSnapshots(world);
    await stopAll(world);
    await world.reset(first);
    world.ledger.isMended = true;
    const log = logOf(world);
    for (const replica of [second, first]) world.start(replica, { plan: world.plans.mended });
    expect(await run(world)).toEqual(['live', 'live']);
    expect(log()).not.toContain('from a snapshot');
    await catchUp(world);
    expect((await world.outcome()).letters.size).toBe(0);
  }));

test('a reset counts although the server restarts before any bridge has run', () =>
  scenario(keyed, async (world) => {
    await fill(world);
    await stopWithSnapshots(world);
    await world.reset(world.replicas[0]);
    const log = logOf(world);
    expect(await restart(world)).toEqual(['live']);
    expect(log()).toContain('restoring them from the broker');
  }));

test('a replayed row comes back, though its message has expired', () =>
  scenario({ ...keyed, update: 'version' }, async (world) => {
    await fill(world, 1, { kind: 'mendable', key: 100 });
    await fill(world);
    await stopWithSnapshots(world);
    await world.replay(world.replicas[0]);
    world.losses.noteSnapshots();
    expire(world);
    expect(await restart(world)).toEqual(['live']);
    expect(sortedRows(world).at(-1)).toMatchObject({ Key: 100 });
  }));

test('a snapshot from before a replay is reported by the replica that knows of it', () =>
  scenario({ ...keyed, update: 'version', replicas: 2 }, async (world) => {
    const [first, second] = world.replicas;
    await fill(world, 1, { kind: 'mendable', key: 100 }, [first]);
    await fill(world);
    await stopWithSnapshots(world);
    await stopAll(world);
    await world.replay(first);
    world.restartServer(0);
    world.start(second);
    await world.scheduler.sleep(4000);
    expect(await run(world)).toEqual(Array(2).fill(incomplete('before the last reset or replay')));
    await world.reset(second);
    expect(await run(world)).toEqual(['live', 'live']);
  }));

test('a refused message does not outdate the one before it in another partition', () =>
  scenario({ ...keyed, badKinds: ['refused'] }, async (world) => {
    const [earlier] = world.publish(1, { kind: 'row', key: 1, partition: 0 });
    await world.scheduler.sleep(10);
    world.publish(1, { kind: 'refused', key: 1, partition: 1 });
    expect(await run(world)).toEqual(['live']);
    expect(rowsOf(world)).toMatchObject([{ Id: earlier.id }]);
  }));

test('a snapshot that is taken in the middle of a reset does not undo it', () =>
  scenario(keyed, async (world) => {
    const checkpoint = (name) =>
      world.server.rows('_bridge_checkpoints').find(({ Stream }) => Stream === name);
    await fill(world);
    const reset = world.reset(world.replicas[0]);
    const paused = await new Promise<BridgeProcess>((resolve) =>
      world.watchers.add(function watch(process) {
        if (!process.name.startsWith('reset') || !checkpoint('#revision')) return undefined;
        world.watchers.delete(watch);
        world.pause(process);
        resolve(process);
      }),
    );
    await world.scheduler.sleep(12_000);
    expect(manifests(world.replicas[0])).toHaveLength(1);
    world.resume(paused);
    await reset;
    await world.scheduler.sleep(4000);
    expect(await run(world)).toEqual(['live']);
    expect(checkpoint('#snapshot')).toBeUndefined();
  }));
