// What operators do to a deployment, and what they are told.
import { expect, test } from 'vitest';
import { writeAtomically } from '../../../src/state/disk.ts';
import { deleteQueue } from '../../simulation/faults.ts';
import { rowsOf, scenario } from '../../simulation/scenario.ts';

const wait = (world, seconds = 10) => world.scheduler.sleep(seconds * 1000);
const statusOf = ({ bridge }) => bridge.status();
const keysOf = (world) =>
  rowsOf(world)
    .map(({ Key }) => Key)
    .sort();

async function startAll(world, replicas = world.replicas) {
  for (const replica of replicas) world.start(replica);
  await wait(world);
}

test("a reset on each replica leaves a keyed table's standby a standby", () =>
  scenario({ broker: 'rabbitmq', kind: 'keyed', replicas: 2 }, async (world) => {
    const [former, writer] = world.replicas;
    world.publish(1, { kind: 'row', key: 1 });
    await startAll(world, [former]);
    await world.stop(former);
    world.publish(1, { kind: 'row', key: 2 });
    await startAll(world, [writer]);
    await startAll(world);
    for (const replica of world.replicas) await world.stop(replica);
    for (const replica of world.replicas) expect(await world.reset(replica)).toBeUndefined();

    await startAll(world, [former]);
    expect(statusOf(former)).toMatchObject({
      state: 'paused',
      reason: expect.stringContaining('start the replica'),
    });
    await startAll(world);
    expect(world.replicas.map((replica) => statusOf(replica).state)).toEqual(['live', 'live']);
    expect(keysOf(world)).toEqual([1, 2]);
  }));

test('a reset gives up only the journals that were reported as missing', () =>
  scenario({ broker: 'rabbitmq', replicas: 3 }, async (world) => {
    const [first, second, gone] = world.replicas;
    await startAll(world);
    world.publish(90);
    await wait(world);
    for (const replica of world.replicas) await world.stop(replica);
    await world.reset(first);
    await startAll(world, [first, second]);
    expect(statusOf(first)).toMatchObject({ state: 'incomplete', reason: expect.stringMatching(/^1 of/) });

    for (const replica of [first, second]) await world.stop(replica);
    for (const replica of [first, second]) await world.reset(replica);
    await startAll(world, [first]);
    expect(statusOf(first).state).toBe('incomplete');
    await startAll(world, [second]);
    expect([first, second].map((replica) => statusOf(replica).state)).toEqual(['live', 'live']);
    await startAll(world, [gone]);
    expect(rowsOf(world)).toHaveLength(90);
  }));

test("a reset accepts a loss and leaves a script's own table as it is", () =>
  scenario({ broker: 'rabbitmq' }, async (world) => {
    const [replica] = world.replicas;
    world.publish(5);
    await startAll(world);
    await world.stop(replica);
    deleteQueue(world, 0);
    await startAll(world);
    expect(statusOf(replica).state).toBe('incomplete');
    await world.stop(replica);
    const { original } = world.plans;
    const scripted = { ...original, table: { ...original.table, create: false } };
    expect(await world.reset(replica, scripted)).toBeUndefined();
    expect(rowsOf(world)).toHaveLength(5);
    await startAll(world);
    expect(statusOf(replica).state).toBe('live');
  }));

test('two replicas that both find no queue at their first start report no loss', () =>
  scenario(
    { broker: 'rabbitmq', replicas: 2 },
    async (world) => {
      world.queues[0].exists = false;
      world.start(world.replicas[0]);
      await world.scheduler.sleep(world.scheduler.chance.between(0, 600));
      await startAll(world);
      expect(world.replicas.map((replica) => statusOf(replica).state)).toEqual(['live', 'live']);
    },
    { seeds: 100 },
  ));

test.each(['', '{}', '{"version":1,"logs":5}'])('a progress file of %j counts as lost', (text) =>
  scenario({}, async (world) => {
    const [replica] = world.replicas;
    const clock = world.scheduler;
    world.publish(10);
    await startAll(world);
    await world.stop(replica);
    const disk = replica.directory.disk.forProcess({
      pid: 0,
      host: '',
      clock,
      schedule: async (step) => step(),
    });
    await writeAtomically({ disk, clock }, '/state/events/progress.json', [Buffer.from(text)]);
    world.publish(5);
    await startAll(world);
    expect([statusOf(replica).state, rowsOf(world).length]).toEqual(['live', 15]);
  }),
);

test.each([{}, { broker: 'rabbitmq', restore: 'none' } as const])(
  'with no journal, rows flow on a full disk (%j)',
  (setup) =>
    scenario(setup, async (world) => {
      world.setDiskFull(world.replicas[0].directory, true);
      await startAll(world);
      world.publish(10);
      await wait(world);
      expect([statusOf(world.replicas[0]).state, rowsOf(world).length]).toEqual(['live', 10]);
    }),
);

test('a table with versions takes no second group, whatever its topic', () => {
  let sources = 0;
  const onOwnTopic = (source) => {
    const topic = `topic${sources++}`;
    const renamed = (spec) => ({ ...spec, logs: spec.logs.map((log) => ({ ...log, topic })) });
    return {
      positionColumnPrefix: 'Kafka',
      run: (intake, signal) =>
        source.run({ ...intake, assign: (spec) => intake.assign(renamed(spec)) }, signal),
    };
  };
  return scenario(
    { kind: 'keyed', update: 'version', replicas: 2 },
    async (world) => {
      const [first, second] = world.replicas;
      await startAll(world, [first]);
      world.start(second, { group: 'other' });
      await wait(world);
      expect(statusOf(first).state).toBe('live');
      expect(statusOf(second)).toMatchObject({
        state: 'failed',
        reason: expect.stringContaining('already copies'),
      });
    },
    { sabotage: { source: onOwnTopic } },
  );
});

test("gaps before a duration's window do not hide compaction within it", () =>
  scenario({ restore: 'duration' }, async (world) => {
    const [partition] = world.log.partitions;
    world.publish(30, { key: 1 });
    partition.compact();
    await startAll(world);
    await wait(world, 60);
    world.publish(10, { key: 2 });
    await wait(world, 6);
    partition.compact();
    world.restartServer(200);
    await wait(world, 6);
    expect(statusOf(world.replicas[0])).toMatchObject({
      state: 'incomplete',
      reason: expect.stringContaining('compaction'),
    });
  }));

test('an idle partition is not committed again while another fills the table', () =>
  scenario({ partitions: 2 }, async (world) => {
    await startAll(world);
    const group = world.log.group('bridge');
    const commit = group.commit.bind(group);
    const committed = new Set();
    group.commit = (partition, ...rest) => {
      committed.add(partition);
      return commit(partition, ...rest);
    };
    for (let second = 0; second < 20; second++) {
      world.publish(1, { partition: 0 });
      await wait(world, 1);
    }
    expect([...committed]).toEqual([0]);
  }));

test('a connection that ends during a pause is made again only once the pause is over', () =>
  scenario({ broker: 'rabbitmq', kind: 'keyed' }, async (world) => {
    const [{ directory }] = world.replicas;
    const { consumers } = world.queues[0];
    world.publish(1, { kind: 'row', key: 1 });
    await startAll(world);
    world.setDiskFull(directory, true);
    world.publish(1, { kind: 'row', key: 2 });
    await wait(world);
    for (const consumer of consumers) consumer.close();
    await wait(world);
    expect(consumers.size).toBe(0);
    world.setDiskFull(directory, false);
    world.publish(1, { kind: 'row', key: 3 });
    await wait(world);
    expect([statusOf(world.replicas[0]).state, keysOf(world)]).toEqual(['live', [1, 2, 3]]);
  }));
