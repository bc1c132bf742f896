// Scripted faults around a queue. `run` also holds each table to the ledger.
import { expect, test } from 'vitest';
import { deleteQueue } from '../../simulation/faults.ts';
import { atCall, rowsOf, run, scenario } from '../../simulation/scenario.ts';
import { catchUp } from '../../simulation/settle.ts';
import { RESTORE_DURATION_MS, TABLE } from '../../simulation/setup.ts';

const KEYED = { broker: 'rabbitmq', kind: 'keyed', replicas: 2 } as const;
const says = (state, reason) => expect.stringMatching(new RegExp(`^${state}: .*${reason}`));

/** Gives each message a key of its own. */
function publishKeys(world, count) {
  for (let left = count; left > 0; left--)
    world.publish(1, { kind: 'row', key: world.ledger.messages.length });
}

test.each(['lost answer', 'late request', 'lost request'])(
  'a restore by two replicas repeats nothing after a %s',
  (fault) =>
    scenario({ broker: 'mqtt', replicas: 2 }, async (world) => {
      world.publish(40);
      await run(world);
      world.restartServer(2000);
      await atCall(world, 'add rows', () => fault);
      expect(await run(world)).toEqual(['live', 'live']);
      expect(rowsOf(world)).toHaveLength(40);
    }),
);

test('a server that restarts while a standby copies the table gets all its rows back', () =>
  scenario(KEYED, async (world) => {
    const [writer, standby] = world.replicas;
    publishKeys(world, 10);
    await run(world, [writer]);
    await run(world);
    await world.stop(writer);
    const client = standby.bridge.process.client;
    const read = client.read.bind(client);
    client.read = async function* (variable, columns) {
      client.read = read;
      for await (const rows of read(variable, columns)) yield rows;
      world.restartServer(2000);
      await client.heap();
    };
    publishKeys(world, 1);
    expect(await run(world, [standby])).toEqual([
      says('paused', "waiting for the replica that holds the table's"),
    ]);
    expect(await run(world)).toEqual(['live', 'live']);
    expect(rowsOf(world)).toHaveLength(11);
  }));

test("a replica's absent journal keeps an append table incomplete until it is back", () =>
  scenario({ broker: 'rabbitmq', replicas: 2 }, async (world) => {
    const [first, second] = world.replicas;
    await run(world);
    world.publish(30);
    await run(world);
    await catchUp(world);
    await world.stop(first);
    world.restartServer(2000);
    await world.scheduler.sleep(8000);
    expect(second.bridge.status()).toMatchObject({
      state: 'incomplete',
      reason: expect.stringMatching(/journals have not been restored/),
    });
    expect(await run(world)).toEqual(['live', 'live']);
    expect(rowsOf(world)).toHaveLength(30);
  }));

test('a journal whose rows the keyed table lacks stops its replica, and the other says so', () =>
  scenario(KEYED, async (world) => {
    const [first, second] = world.replicas;
    publishKeys(world, 5);
    await run(world, [first]);
    await world.stop(first);
    world.restartServer();
    publishKeys(world, 5);
    world.start(second);
    await world.scheduler.sleep(3000);
    expect(await run(world)).toEqual([
      says('failed', 'another replica has filled this keyed table'),
      says('incomplete', "without the rows of an earlier writer's journal"),
    ]);
  }));

test('a restore that the table refuses stops the pipeline, and keeps the journal', () =>
  scenario({ broker: 'rabbitmq' }, async (world) => {
    world.publish(10);
    await run(world);
    world.server.redefine(TABLE);
    world.server.setValidator(TABLE, (row) => (row.Id === 7 ? 'is unlucky' : undefined));
    await world.scheduler.sleep(3000);
    const { state, reason } = world.replicas[0].bridge.status();
    expect(`${state}: ${reason}`).toEqual(says('failed', 'now refuses rows that it once took.*is unlucky'));
    world.replaceTable('redefines');
    expect(await run(world)).toEqual(['live']);
    expect(rowsOf(world)).toHaveLength(10);
  }));

test.each([
  ['while the bridge is down', false],
  ['together with state_dir, just after the first message', true],
])('a queue that is deleted %s is a loss', (_, losesDirectory) =>
  scenario({ broker: 'rabbitmq' }, async (world) => {
    const [replica] = world.replicas;
    world.publish(20);
    world.start(replica);
    await atCall(world, 'acknowledge', () => undefined);
    world.kill(replica.bridge.process);
    if (losesDirectory) world.loseStateDirectory(replica.directory);
    else world.restartServer();
    deleteQueue(world, 0);
    expect(await run(world)).toEqual([says('incomplete', 'the broker has lost the queue')]);
  }),
);

test('an MQTT session that outlives the table and state_dir shows the loss', () =>
  scenario({ broker: 'mqtt' }, async (world) => {
    world.publish(5);
    await run(world);
    world.loseStateDirectory(world.replicas[0].directory);
    world.restartServer();
    expect(await run(world)).toEqual([says('incomplete', 'both its table and its state_dir are gone')]);
  }));

test('a full disk frees itself once the journal has expired', () =>
  scenario({ broker: 'rabbitmq', restore: 'duration' }, async (world) => {
    const [replica] = world.replicas;
    world.publish(60);
    await run(world);
    replica.directory.disk.setCapacity(replica.directory.disk.usedBytes);
    world.publish(5);
    await world.scheduler.sleep(RESTORE_DURATION_MS / 2);
    expect(replica.bridge.status()).toMatchObject({
      state: 'paused',
      reason: expect.stringMatching(/ENOSPC/),
    });
    expect(await run(world)).toEqual(['live']);
    expect(rowsOf(world)).toHaveLength(65);
  }));

test('a reset that is killed at any call repeats no row', async () => {
  for (let calls = 0, wasKilled = true; wasKilled; calls++) {
    const script = async (world) => {
      const [replica] = world.replicas;
      world.publish(3);
      await run(world);
      await world.stop(replica);
      let left = calls;
      world.watchers.add((process, name) => {
        if (/^(unbind|delete)/.test(name) && process.name.startsWith('reset') && left-- === 0)
          world.kill(process);
      });
      wasKilled = (await world.reset(replica)) !== undefined;
      expect(await run(world)).toEqual(['live']);
      expect(rowsOf(world)).toHaveLength(3);
    };
    await scenario({ broker: 'rabbitmq' }, script, { seeds: 1 });
  }
});

test.each(['createTable', 'bind', 'add'])(
  'a replica that stands still at any %s of a new table harms no other',
  async (call) => {
    for (let calls = 0; calls < 8; calls++) {
      const script = async (world) => {
        const [slow, other] = world.replicas;
        const { process } = world.start(slow);
        let left = calls;
        world.watchers.add(
          (caller, name) =>
            void (caller === process && name === call && left-- === 0 && world.pause(process)),
        );
        await world.scheduler.sleep(1000);
        world.publish(5);
        world.start(other);
        await world.scheduler.sleep(10_000);
        const table = world.server.table(TABLE);
        world.resume(process);
        expect(await run(world)).toEqual(['live', 'live']);
        await world.stop(other);
        await run(world);
        expect(world.server.table(TABLE)).toBe(table);
        expect(rowsOf(world)).toHaveLength(5);
      };
      await scenario({ broker: 'rabbitmq', replicas: 2 }, script, { seeds: 1 });
    }
  },
);

test.each(['append', 'keyed'])(
  'a new replica of an %s table learns from another that a journal is lost',
  (kind) =>
    scenario({ broker: 'rabbitmq', kind, replicas: 2 }, async (world) => {
      const [first] = world.replicas;
      publishKeys(world, 5);
      await run(world, [first]);
      await run(world);
      await catchUp(world);
      world.loseStateDirectory(first.directory);
      world.restartServer(2000);
      expect((await run(world))[0]).toEqual(says('incomplete', 'not been restored'));
    }),
);

test('a consumer that wakes after its table was replaced reports no loss', async () => {
  for (let reads = 0; reads < 3; reads++) {
    const script = async (world) => {
      const [slow, other] = world.replicas;
      await run(world, [slow]);
      publishKeys(world, 3);
      for (let left = reads; left > 0; left--) await atCall(world, 'read', () => undefined);
      const process = await atCall(world, 'read', (reader) => world.pause(reader));
      world.replaceTable('redefines');
      world.start(other);
      await world.scheduler.sleep(8000);
      world.resume(process);
      expect(await run(world)).toEqual(['live', 'live']);
    };
    await scenario(KEYED, script);
  }
});

test.each([
  ['that another replica knew is a loss', true, says('incomplete', 'the broker has lost the queue')],
  ['that nobody knew is a first start', false, 'live'],
])('a queue that a new replica creates and %s', (_, wasKnown, state) =>
  scenario({ broker: 'rabbitmq', replicas: 2 }, async (world) => {
    const [first, second] = world.replicas;
    if (wasKnown) await run(world, [first]);
    await world.stop(first);
    world.restartServer();
    deleteQueue(world, 0);
    await run(world, [second]);
    await run(world);
    await catchUp(world);
    expect(await run(world)).toEqual([state, state]);
    world.replaceTable('redefines');
    await catchUp(world);
    expect(await run(world)).toEqual([state, state]);
  }),
);

test('a journal does not give way to that of an earlier table which lacks its rows', () =>
  scenario(KEYED, async (world) => {
    const [first, second] = world.replicas;
    publishKeys(world, 5);
    await run(world, [first]);
    await world.stop(first);
    world.restartServer();
    publishKeys(world, 5);
    world.start(second);
    await world.scheduler.sleep(3000);
    await world.stop(second);
    world.replaceTable('redefines');
    world.start(first);
    await world.scheduler.sleep(3000);
    expect(await run(world)).not.toContain('live');
  }));

test.each(['restarts', 'redefines'])(
  'a loss that only a standby saw is still known when Deephaven %s',
  (how) =>
    scenario(KEYED, async (world) => {
      const [writer, standby] = world.replicas;
      publishKeys(world, 3);
      await run(world, [writer]);
      await run(world);
      await world.stop(writer);
      deleteQueue(world, 0);
      await run(world, [standby]);
      await catchUp(world);
      if (how === 'restarts') world.restartServer(2000);
      else await world.stop(standby).then(() => world.replaceTable('redefines'));
      await run(world);
      await catchUp(world);
      const loss = says('incomplete', 'the broker has lost the queue');
      expect(await run(world)).toEqual([loss, loss]);
    }),
);

test.each([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12])(
  'a replica that stands still at read %i, and loses a shared journal, holds no messages',
  (count) =>
    scenario({ broker: 'rabbitmq', replicas: 2, sharesStateDirectory: true }, async (world) => {
      const [first, second] = world.replicas;
      world.start(first);
      for (let read = 1; read < count; read++) await atCall(world, 'read', () => undefined);
      const paused = await atCall(world, 'read', (process) => void world.pause(process));
      world.start(second);
      await world.scheduler.sleep(8000);
      world.resume(paused);
      await world.scheduler.sleep(3000);
      world.publish(30);
      expect((await run(world)).sort()).toEqual(['live', says('paused', 'is in use by process')]);
    }),
);

test('a standby does not create a lost queue again before the server has heard of the loss', () =>
  scenario(KEYED, async (world) => {
    const [writer, standby] = world.replicas;
    publishKeys(world, 5);
    await run(world, [writer]);
    await run(world);
    await catchUp(world);
    await world.stop(writer);
    const { process } = standby.bridge;
    process.toServer.isCut = (call) => call === 'upload';
    deleteQueue(world, 0);
    publishKeys(world, 5);
    await world.scheduler.sleep(2000);
    world.kill(process);
    publishKeys(world, 1);
    expect(await run(world, [standby])).toEqual([says('incomplete', 'has lost the queue')]);
  }));

test('a queue that a newcomer had to create is reported, though the table is replaced in between', () =>
  scenario({ broker: 'rabbitmq', replicas: 2 }, async (world) => {
    const [first, newcomer] = world.replicas;
    world.publish(2);
    await run(world, [first]);
    await world.stop(first);
    world.restartServer();
    world.publish(2);
    deleteQueue(world, 0);
    world.start(newcomer);
    await world.scheduler.sleep(3000);
    world.replaceTable('redefines');
    await world.scheduler.sleep(3000);
    const loss = says('incomplete', 'the broker has lost the queue');
    expect(await run(world)).toEqual([loss, loss]);
  }));

test('with no restore, a table that is replaced while its queue is missing is incomplete too', () =>
  scenario({ broker: 'rabbitmq', restore: 'none' }, async (world) => {
    world.publish(2);
    await run(world);
    deleteQueue(world, 0);
    world.replicas[0].bridge.process.toBroker.delay = () => 4000;
    await atCall(world, 'declare', () => 'slow request');
    await world.scheduler.sleep(2000);
    world.replaceTable('redefines');
    world.publish(2);
    expect(await run(world)).toEqual([says('incomplete', 'the broker has lost the queue')]);
  }));
