// Scripted faults around a log. `run` also holds each table to the ledger.
import { expect, test } from 'vitest';
import { applyRetention, compact, cutLog, loseCommits, recreateTopic } from '../../simulation/faults.ts';
import { atCall, rowsOf, run, scenario } from '../../simulation/scenario.ts';
import { catchUp } from '../../simulation/settle.ts';
import { planFor } from '../../simulation/setup.ts';

const incomplete = (reason) => [expect.stringMatching(new RegExp(`^incomplete: .*${reason}`))];

async function fill(world, count, content = {}) {
  world.publish(count, content);
  expect(await run(world)).toEqual(world.replicas.map(() => 'live'));
}

test.each([true, false])(
  'an owner that can fetch but has lost its group repeats nothing (topic ids: %s)',
  (topicIds) =>
    scenario({ replicas: 2, partitions: 2, topicIds }, async (world) => {
      await fill(world, 10);
      const { toBroker } = world.replicas[0].bridge.process;
      toBroker.isCut = (call) => call !== 'fetch';
      for (let step = 0; step < 160; step++) {
        world.publish(1);
        await world.scheduler.sleep(50);
      }
      toBroker.isCut = undefined;
      expect(await run(world)).toEqual(['live', 'live']);
      expect(rowsOf(world)).toHaveLength(170);
    }),
);

test('a log that was cut and has grown again is read on from the cut', () =>
  scenario({}, async (world) => {
    await fill(world, 15);
    await world.stop(world.replicas[0]);
    cutLog(world, 0, 10);
    world.publish(10);
    expect(await run(world)).toEqual(incomplete('lost its log from offset 10'));
    expect(rowsOf(world)).toHaveLength(25);
  }));

test('a cut log on a broker without topic ids or epochs is not read again', () =>
  scenario({ topicIds: false, leaderEpochs: false }, async (world) => {
    await fill(world, 15);
    await world.stop(world.replicas[0]);
    cutLog(world, 0, 10);
    expect(await run(world)).toEqual(incomplete('lost its log'));
    expect(rowsOf(world)).toHaveLength(15);
  }));

test('a commit that is moved past an open transaction repeats and skips nothing', () =>
  scenario({ topicIds: false }, async (world) => {
    await fill(world, 10);
    await world.stop(world.replicas[0]);
    const [partition] = world.log.partitions;
    world.publish(3);
    partition.transaction = partition.records[10];
    loseCommits(world, (end) => end);
    world.start(world.replicas[0]);
    await world.scheduler.sleep(3000);
    partition.endTransaction(true);
    world.log.wakeFetches();
    expect(await run(world)).toEqual(['live']);
    expect(rowsOf(world)).toHaveLength(13);
  }));

test.each([
  ['have expired', undefined],
  ['were moved', (end) => end - 1],
])('a table is restored whole when the commits %s', (_, movedTo) =>
  scenario({ start: 'latest' }, async (world) => {
    await fill(world, 0);
    await fill(world, 10);
    await world.stop(world.replicas[0]);
    loseCommits(world, movedTo);
    world.restartServer();
    expect(await run(world)).toEqual(['live']);
    expect(rowsOf(world)).toHaveLength(10);
  }),
);

test.each([
  [
    'another group for the same table',
    async () => ({ group: 'copy' }),
    /already copies events into the table/,
  ],
  [
    'the same group for another table',
    async (world) => ({ plan: await planFor(world.setup, false, 'copy') }),
    /fills the table events/,
  ],
])('a newcomer with %s is refused, and the first carries on', (_, change, reason) =>
  scenario({ replicas: 2, partitions: 2 }, async (world) => {
    const [first, second] = world.replicas;
    world.publish(10);
    await run(world, [first]);
    const newcomer = world.start(second, await change(world));
    await world.scheduler.sleep(5000);
    expect(newcomer.status()).toMatchObject({ state: 'failed', reason: expect.stringMatching(reason) });
    second.bridge = undefined;
    world.publish(10);
    expect(await run(world, [first])).toEqual(['live']);
    expect(rowsOf(world)).toHaveLength(20);
  }),
);

test.each([
  ['append', 15n],
  ['append', 1000n],
  ['blink', 1000n],
])('a row added by hand to an %s table with the offset %s skips no other message', (kind, offset) =>
  scenario({ kind }, async (world) => {
    await fill(world, 10);
    world.addRowByHand(offset);
    world.kill(world.replicas[0].bridge.process);
    // Nothing tells that row from the one of the message whose offset it has.
    world.publish(10)[5].isOptional = offset === 15n;
    expect(await run(world)).toEqual(['live']);
    expect(rowsOf(world)).toHaveLength(offset === 15n ? 20 : 21);
  }),
);

test.each([
  ['retention has cut into its duration', 'duration', (world) => applyRetention(world, 0, 8), 'no longer in'],
  ['a cut lies within its duration', 'duration', (world) => cutLog(world, 0, 8), 'lost its log'],
  ['the topic was compacted', 'all', compact, 'compaction'],
  ['compaction has taken the start of its duration', 'duration', compact, 'compaction'],
])('a restore is incomplete when %s', (_, restore, destroy, reason) =>
  scenario({ restore }, async (world) => {
    await fill(world, 12, { key: 1 });
    destroy(world);
    await run(world);
    world.restartServer(2000);
    expect(await run(world)).toEqual(incomplete(reason));
  }),
);

test("a replay skips the dead letters that another replica's restore has turned into rows", () =>
  scenario({ replicas: 2 }, async (world) => {
    const [first, second] = world.replicas;
    world.publish(9);
    world.publish(3, { kind: 'mendable' });
    await run(world, [first]);
    await world.stop(first);
    world.ledger.isMended = true;
    expect(await world.reset(second)).toBeUndefined();
    world.start(second, { plan: world.plans.mended });
    await run(world, [second]);
    expect(await world.replay(first)).toBeUndefined();
    expect(rowsOf(world)).toHaveLength(12);
  }));

test.each(['log', 'rabbitmq'])('a replay from a %s is refused until the table has been restored', (broker) =>
  scenario({ broker }, async (world) => {
    const [replica] = world.replicas;
    await fill(world, 3, { kind: 'mendable' });
    await world.stop(replica);
    world.restartServer();
    expect(await world.replay(replica)).toMatchObject({ code: 'REPLAY_TOO_EARLY' });
    await run(world);
    expect(await world.replay(replica)).toBeUndefined();
    expect(rowsOf(world)).toHaveLength(3);
  }),
);

test('the higher version wins across partitions and replicas', () =>
  scenario({ kind: 'keyed', update: 'version', replicas: 2, partitions: 2 }, async (world) => {
    await fill(world, 1, { kind: 'row', key: 1, version: 10, partition: 0 });
    await fill(world, 1, { kind: 'row', key: 1, version: 3, partition: 1 });
    expect(rowsOf(world)).toMatchObject([{ Version: 10 }]);
  }));

test('the higher version wins against a replay whose write is slow', () =>
  scenario({ kind: 'keyed', update: 'version' }, async (world) => {
    await fill(world, 1, { key: 1, version: 3, kind: 'mendable' });
    const replayed = world.replay(world.replicas[0]);
    await atCall(world, 'add rows', () => 'slow request');
    world.publish(1, { kind: 'row', key: 1, version: 10 });
    await replayed;
    await run(world);
    expect(rowsOf(world)).toMatchObject([{ Version: 10 }]);
  }));

test('a thousand refusals of one key take few writes', () =>
  scenario(
    { kind: 'keyed', batchRows: 2000, badKinds: ['refused'] },
    async (world) => {
      let writes = 0;
      world.watchers.add((_, name) => {
        if (name === 'add rows') writes++;
      });
      world.log.fetchRecords = 2000;
      world.publish(1, { key: 1, kind: 'row' });
      await fill(world, 1000, { key: 1, kind: 'refused' });
      expect((await world.outcome()).letters.size).toBe(1000);
      expect(rowsOf(world)).toMatchObject([{ Id: 0 }]);
      expect(writes).toBeLessThan(100);
    },
    { seeds: 1 },
  ));

test('a replay gets through a refusal of more rows than the server can list', () =>
  scenario(
    { batchRows: 2000 },
    async (world) => {
      await fill(world, 300, { kind: 'mendable' });
      world.server.setValidator('events', (row) => (row.Id < 250 ? 'is too low' : undefined));
      world.ledger.isMended = true;
      await run(world);
      expect(await world.replay(world.replicas[0])).toBeUndefined();
      expect(rowsOf(world)).toHaveLength(50);
      expect((await world.outcome()).letters.size).toBe(250);
    },
    { seeds: 1 },
  ));

test('a bad message is stored although a cut log had another at its offset', () =>
  scenario({}, async (world) => {
    await fill(world, 5);
    world.publish(1, { kind: 'garbage' });
    await atCall(world, 'commit', (process) => world.kill(process));
    cutLog(world, 0, 5);
    world.publish(1, { kind: 'garbage' });
    await run(world);
    expect((await world.outcome()).letters).toEqual(new Set([5, 6]));
  }));

test('a restore ends although its log is emptied just after the takeover', () =>
  scenario({ topicIds: false, leaderEpochs: false }, async (world) => {
    await fill(world, 5);
    world.restartServer(2000);
    await world.scheduler.sleep(1900);
    await atCall(world, 'commit', () => cutLog(world, 0, 0));
    expect(await run(world)).toEqual(incomplete('lost its log'));
  }));

test('a new topic that only one state_dir noticed also makes the next table incomplete', () =>
  scenario({ replicas: 2 }, async (world) => {
    const [first, second] = world.replicas;
    world.publish(10);
    await run(world, [first]);
    await world.stop(first);
    recreateTopic(world);
    world.restartServer();
    world.start(second);
    await world.scheduler.sleep(3000);
    const both = [...incomplete('created again'), ...incomplete('created again')];
    expect(await run(world)).toEqual(both);
    await catchUp(world);
    world.restartServer();
    expect(await run(world)).toEqual(both);
  }));

test('without topic ids, rows that no checkpoint has counted show that commits are gone', () =>
  scenario({ kind: 'keyed', topicIds: false }, async (world) => {
    await fill(world, 0);
    world.publish(3, { kind: 'row' });
    await atCall(world, 'add rows', () => undefined);
    world.kill(await atCall(world, 'upload', () => 'lost request'));
    await world.scheduler.sleep(1000);
    recreateTopic(world);
    expect(await run(world)).toEqual(incomplete('commits are gone'));
  }));

test('without topic ids, rows by hand and a first commit that never came are no sign of a loss', () =>
  scenario({ kind: 'keyed', topicIds: false }, async (world) => {
    world.publish(3, { kind: 'row' });
    world.start(world.replicas[0]);
    world.kill(await atCall(world, 'commit', () => 'lost request'));
    world.addRowByHand(null);
    expect(await run(world)).toEqual(['live']);
  }));

test('a table that stops refusing during a probe keeps its higher versions', () =>
  scenario({ kind: 'keyed', update: 'version', badKinds: ['refused'] }, async (world) => {
    await fill(world, 1, { kind: 'row', key: 1, version: 900 });
    await world.stop(world.replicas[0]);
    world.publish(1, { kind: 'row', key: 1, version: 100 });
    world.publish(1, { kind: 'refused', key: 2 });
    world.start(world.replicas[0]);
    await atCall(world, 'add rows', () => undefined);
    await atCall(world, 'add rows', () => void Object.assign(world.ledger, { isMended: true }));
    expect(await run(world)).toEqual(['live']);
    expect(rowsOf(world).find(({ Key }) => Key === 1).Version).toBe(900);
  }));

test("a replica that wakes with an old table leaves the new one's letters in a shared state_dir alone", () =>
  scenario({ replicas: 2, sharesStateDirectory: true, badKinds: ['garbage'] }, async (world) => {
    const [first, second] = world.replicas;
    world.publish(2, { kind: 'garbage' });
    await run(world, [first]);
    await run(world);
    const { process } = second.bridge;
    while ((await atCall(world, 'read', () => undefined)) !== process);
    await world.scheduler.sleep(0.01);
    world.pause(process);
    await world.scheduler.sleep(100);
    world.replaceTable('redefines');
    await world.scheduler.sleep(15_000);
    world.resume(process);
    expect(await run(world)).toEqual(['live', 'live']);
    expect((await world.outcome()).letters.size).toBe(2);
  }));
