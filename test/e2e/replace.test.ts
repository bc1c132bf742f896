import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { runCommand, writeConfig } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import { createTopic, produce } from '../support/kafka.ts';
import { pipelineOn, range } from '../support/pipelines.ts';
import { startProxy } from '../support/proxy.ts';

const BOOK = {
  explode: { bid: 'value.b', ask: 'value.a' },
  delete_when: { 'item[1]': 0 },
  replace: { when: { 'value.type': 'snapshot' }, scope: ['s'] },
  table: { kind: 'keyed', keys: ['s', 'Side', 'Price'] },
  columns: {
    s: 'string',
    Side: { type: 'string', from: 'meta.branch' },
    Price: { type: 'decimal', from: 'item[0]' },
    n: { type: 'int', from: 'item[1]' },
  },
};
const snapshot = (s, b, a = []) => ({ type: 'snapshot', s, b, a });
const delta = (s, b, a = []) => ({ type: 'delta', s, b, a });

/** Waits until column `n` holds these values, in any order. */
const holds = (feed, values) =>
  eventually(async () => expect((await feed.column()).sort((a, b) => a - b)).toEqual(values));
const loseTable = (feed) => feed.reader.script(`del ${feed.name}`);

describe('replace', () => {
  test.each(['kafka', 'rabbitmq'] as const)(
    'from %s, it holds through a restart and a restore',
    async (broker) => {
      const feed = await pipelineOn(broker);
      await feed.publish([
        snapshot(
          'X',
          [
            ['100', 1],
            ['99.50', 2],
          ],
          [['110', 3]],
        ),
        snapshot('Y', [['100', 4]]),
        delta('Z', [['1', 5]]),
      ]);
      const first = await feed.start(BOOK);
      await holds(feed, [1, 2, 3, 4, 5]);
      await first.stop();

      await feed.publish([
        delta('X', [['98', 6]]),
        snapshot('X', [['120', 7]], [['121', 8]]),
        delta('X', [['119', 9]]),
        snapshot('Z', []),
      ]);
      await feed.start(BOOK, first.state);
      await holds(feed, [4, 7, 8, 9]);
      await loseTable(feed);
      await holds(feed, [4, 7, 8, 9]);
    },
  );

  test("it finds the levels that a standby's copy of the table has restored", async () => {
    const feed = await pipelineOn('rabbitmq');
    await feed.publish([snapshot('X', [['100', 1]])]);
    const first = await feed.start(BOOK);
    await holds(feed, [1]);
    await first.stop();
    const standby = await feed.start(BOOK);
    await feed.publish([delta('X', [['99', 2]])]);
    await eventually(async () => expect(await standby.metrics()).toMatch(/messages_total\{.*\} 1\n/));
    await loseTable(feed);
    await holds(feed, [1, 2]);
    await feed.publish([snapshot('X', [['98', 3]])]);
    await holds(feed, [3]);
  });

  test('the journal has the deletes of a snapshot whose write got no answer', async () => {
    const feed = await pipelineOn('mqtt');
    const proxy = await startProxy(feed.deephaven.port);
    onTestFinished(() => proxy.close());
    await feed.publish([snapshot('X', [['1', 1]]), snapshot('Y', [['1', 2]])]);
    const deephaven = { ...feed.deephaven.config, url: `grpc://${proxy.address}` };
    const bridge = await feed.start(BOOK, { deephaven });
    await holds(feed, [1, 2]);
    await eventually(async () => expect(await bridge.metrics()).toMatch(/messages_total\{.*\} 2\n/));
    const cut = proxy.cutBeforeAnswer('s/_bridge_');
    await feed.publish([snapshot('X', []), delta('Y', [['1', 0]]), delta('Y', [['2', 3]])]);
    await cut;
    await eventually(async () => expect(await bridge.metrics()).toMatch(/messages_total\{.*\} 5\n/));
    await loseTable(feed);
    await holds(feed, [3]);
  });

  test('a snapshot that the table refuses deletes nothing', async () => {
    const feed = await pipelineOn('kafka');
    const setup = `
import jpy
from deephaven.table import Table
validator = jpy.get_type("io.deephaven.server.table.inputtables.RangeValidatingInputTable")
${feed.name} = Table(validator.make(${feed.name}.j_table, "n", 0, 99))`;
    await feed.publish([snapshot('X', [['1', 1]]), snapshot('Y', [['1', 2]])]);
    const bridge = await feed.start({ ...BOOK, table: { ...BOOK.table, setup } });
    await holds(feed, [1, 2]);
    await feed.publish([snapshot('X', [['2', 100]]), snapshot('Y', [['2', 3]])]);
    await holds(feed, [1, 3]);
    await eventually(async () => expect(await bridge.metrics()).toMatch(/dead_letters_total\{.*\} 1\n/));
  });

  test('no update cycle shows a crossed book, with snapshots or with deltas', async () => {
    const feed = await pipelineOn('kafka');
    const { name } = feed;
    const setup = `
from deephaven.table_listener import listen
${name}_spreads = []
${name}_levels = set()
def ${name}_on_cycle(update, is_replay):
    levels = ${name}_levels
    for change, rows in ((levels.difference_update, update.removed()), (levels.update, update.added())):
        if rows: change(zip(rows["Side"], map(float, rows["Price"])))
    bids, asks = ([price for side, price in levels if side == wanted] for wanted in ("bid", "ask"))
    if bids and asks: ${name}_spreads.append(min(asks) - max(bids))
${name}_listener = listen(${name}, ${name}_on_cycle)`;
    const columns = { ...BOOK.columns, Price: { type: 'double', from: 'item[0]' } };
    await feed.start({ ...BOOK, columns, table: { ...BOOK.table, setup }, batch: { interval: '1ms' } });
    // Each move puts the new bid above the old ask.
    for (const step of range(1, 13)) {
      const [bid, ask] = [
        [10 * step, step],
        [10 * step + 1, step],
      ];
      const [oldBid, oldAsk] = [
        [10 * step - 10, 0],
        [10 * step - 9, 0],
      ];
      await feed.publish([step % 2 ? snapshot('X', [bid], [ask]) : delta('X', [bid, oldBid], [ask, oldAsk])]);
      await holds(feed, [step, step]);
    }
    await eventually(async () =>
      expect(await feed.reader.evaluate(`${name}_spreads`)).toEqual(Array(12).fill(1)),
    );
  });

  test('a scope in two partitions is reported, and a version orders it', async () => {
    const feed = await pipelineOn('kafka', { partitions: 2 });
    const send = (partition, seq, value) =>
      produce(feed.server, feed.name, [{ partition, value: { ...value, seq } }]);
    await send(0, 5, snapshot('X', [['1', 1]]));
    await send(1, 7, delta('X', [['2', 2]]));
    const columns = { ...BOOK.columns, seq: 'int' };
    const unordered = await feed.start({
      ...BOOK,
      columns,
      table: { ...BOOK.table, name: `${feed.name}_2` },
      source: { group: `${feed.name}_2` },
    });
    await unordered.waitForLog(/messages for one scope of replace come from .* set table.version/);
    await unordered.stop();

    await feed.start({ ...BOOK, columns, table: { ...BOOK.table, version: 'seq' } });
    await holds(feed, [1, 2]);
    await send(0, 6, snapshot('X', [['3', 3]]));
    await holds(feed, [2, 3]);
    await send(1, 4, delta('X', [['4', 4]]));
    await send(1, 8, delta('X', [['5', 5]]));
    await holds(feed, [2, 3, 5]);
  });

  test('preview shows the scope, and the rows that go', async () => {
    const file = writeConfig((await pipelineOn('kafka')).config(BOOK));
    const input = join(dirname(file), 'samples.json');
    writeFileSync(
      input,
      [delta('X', [['1', 1]]), snapshot('X', []), snapshot('Y', [])]
        .map((each) => JSON.stringify(each))
        .join('\n'),
    );
    const { stdout, stderr } = await runCommand(['preview', file, '--input', input]);
    expect(stdout).toMatch(/\n2 replace +X\n2 delete +X +bid +1\n3 replace +Y\n/);
    expect(stderr).toContain('0 skipped');
  });
});

test('a late lower version stays out after a delete, also once the bridge has connected again', async () => {
  const feed = await pipelineOn('kafka');
  const proxy = await startProxy(feed.deephaven.port);
  onTestFinished(() => proxy.close());
  await feed.publish([
    { id: 'a', n: 5 },
    { id: 'a', n: 7, gone: true },
    { id: 'a', n: 6 },
    { id: 'b', n: 1 },
  ]);
  const bridge = await feed.start(
    {
      table: { kind: 'keyed', keys: ['id'], version: 'n' },
      delete_when: { 'value.gone': true },
      columns: { id: 'string', n: 'int' },
    },
    { deephaven: { ...feed.deephaven.config, url: `grpc://${proxy.address}` } },
  );
  await holds(feed, [1]);
  await eventually(async () => expect(await bridge.metrics()).toMatch(/messages_total\{.*\} 4\n/));
  const cut = proxy.cutBeforeAnswer('s/_bridge_');
  await feed.publish([{ id: 'b', n: 2 }]);
  await cut;
  await feed.publish([
    { id: 'a', n: 6 },
    { id: 'b', n: 3 },
  ]);
  await holds(feed, [3]);
  await feed.publish([{ id: 'a', n: 8 }]);
  await holds(feed, [3, 8]);
});

describe('a Debezium truncate', () => {
  const MIRROR = { value: { format: 'json', envelope: 'debezium' }, table: { kind: 'keyed', keys: ['n'] } };
  const create = (n, partition = 0) => ({
    partition,
    value: { op: 'c', before: null, after: { n }, source: { lsn: n } },
  });
  const truncate = (lsn) => ({ partition: 0, value: { op: 't', source: { lsn } } });
  async function resetAndStart(feed, bridge, pipeline) {
    await bridge.stop();
    const { code, stderr } = await runCommand([
      'reset',
      writeConfig(feed.config(pipeline, bridge.state)),
      feed.name,
      '--yes',
    ]);
    expect(code, stderr).toBe(0);
    return feed.start(pipeline, bridge.state);
  }

  test.each(['kafka', 'rabbitmq'] as const)(
    'from %s empties the table, also in a restore',
    async (broker) => {
      const feed = await pipelineOn(broker);
      await feed.publish([create(1).value, create(2).value]);
      const bridge = await feed.start(MIRROR);
      await holds(feed, [1, 2]);
      await feed.publish([create(3), truncate(4), create(2), create(5)].map(({ value }) => value));
      await holds(feed, [2, 5]);
      await loseTable(feed);
      await holds(feed, [2, 5]);
      await bridge.reaches('live');
    },
  );

  test('among partitions makes the table incomplete until it has a version, which then holds through a restart', async () => {
    const feed = await pipelineOn('kafka', { partitions: 2 });
    const send = (...records) => produce(feed.server, feed.name, records);
    await send(create(1), create(2, 1), truncate(10), create(11), create(12, 1));
    const first = await feed.start(MIRROR);
    await first.reaches('incomplete');
    await first.waitForLog(/several partitions; add a column from envelope.source.lsn/);
    await holds(feed, [1, 2, 11, 12]);
    await first.stop();
    const again = await feed.start(MIRROR, first.state);
    await again.reaches('incomplete');
    await again.stop();

    const columns = { n: 'int', lsn: { type: 'long', from: 'envelope.source.lsn' } };
    const versioned = { ...MIRROR, columns, table: { ...MIRROR.table, version: 'lsn' } };
    const second = await resetAndStart(feed, first, versioned);
    await holds(feed, [11, 12]);
    await second.reaches('live');
    await second.stop();

    await send(create(9, 1), create(13, 1));
    const third = await feed.start(versioned, first.state);
    await holds(feed, [11, 12, 13]);
    await third.stop();
    await loseTable(feed);
    await send(create(8, 1), create(14, 1));
    const fourth = await feed.start(versioned, first.state);
    await holds(feed, [11, 12, 13, 14]);
    await fourth.reaches('live');
    await send(create(10, 1));
    await fourth.reaches('incomplete');
  });

  test('spares the rows of another group that has joined the table since', async () => {
    const feed = await pipelineOn('kafka');
    const other = await createTopic(feed.server);
    await produce(feed.server, feed.name, [create(1), truncate(2), create(3)]);
    const first = await feed.start(MIRROR);
    await holds(feed, [3]);
    await produce(feed.server, other, [create(4)]);
    await feed.start({ ...MIRROR, source: { topics: [other], group: other } });
    await holds(feed, [3, 4]);
    await produce(feed.server, feed.name, [truncate(5)]);
    await first.reaches('incomplete');
    await holds(feed, [3, 4]);
  });

  test('among topics makes the table incomplete until the topic is a key, and then spares the other topic', async () => {
    const feed = await pipelineOn('kafka');
    const other = await createTopic(feed.server);
    await produce(feed.server, other, [create(1)]);
    await produce(feed.server, feed.name, [create(2), truncate(3), create(4)]);
    const both = { ...MIRROR, source: { topics: [feed.name, other] } };
    const first = await feed.start(both);
    await first.waitForLog(/incomplete.*add a column from topic to table.keys/);
    await holds(feed, [1, 2, 4]);

    const columns = { n: 'int', Source: { type: 'string', from: 'topic' } };
    const second = await resetAndStart(feed, first, {
      ...both,
      columns,
      table: { kind: 'keyed', keys: ['Source', 'n'] },
    });
    await holds(feed, [1, 4]);
    await second.reaches('live');
  });
});
