// Keyed tables come back as they were, although their topics would no longer give them.
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCommand, writeConfig } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import { createTopic, deleteRecords, produce, withAdmin } from '../support/kafka.ts';
import { pipelineOn, range } from '../support/pipelines.ts';

const KEYED = {
  table: { kind: 'keyed', keys: ['n'] },
  columns: { n: 'int', v: 'int' },
  delete_when: { 'value.gone': true },
};

async function keyedFeed(options = {}) {
  const feed = await pipelineOn('kafka', options);
  const rows = async () => {
    const columns = await feed.reader.columns(feed.name);
    const found = columns.n.map((_, row) => Object.values(columns).map((values) => values[row]));
    return found.sort((a, b) => a[0] - b[0]);
  };
  return {
    ...feed,
    has: (expected) => eventually(async () => expect(await rows()).toEqual(expected)),
    loseTable: () => feed.reader.script(`del ${feed.name}`),
  };
}

function snapshotsOf({ state }, { name }) {
  const folder = join(state.state_dir, name, 'snapshots');
  const manifests = readdirSync(folder, { recursive: true }).filter((path) => path.endsWith('manifest'));
  return manifests.sort().map((path) => join(folder, path, '..'));
}

/** A topic that the broker compacts at once. */
async function compactedTopic({ server }, config = {}) {
  const eager = { 'cleanup.policy': 'compact', 'segment.ms': '100', 'min.cleanable.dirty.ratio': '0.001' };
  const name = await createTopic(server, { config: { ...eager, ...config } });
  const send = (key, value) => produce(server, name, [{ key: String(key), value }]);
  /** Writes a key of its own, since only a new segment sets the cleaner off, until no other offset before `offset` is left. */
  const compactBefore = (offset) =>
    eventually(
      async () => {
        await send(-1, { n: -1 });
        expect(await firstOffset(server, name)).toBeGreaterThanOrEqual(offset);
      },
      { interval: 300 },
    );
  return { source: { topics: [name] }, send, compactBefore };
}

const firstOffset = (server, topic) =>
  withAdmin(server, async (admin) => Number((await admin.fetchTopicOffsetsByTimestamp(topic, 1))[0].offset));

test('a table outlives its topic, and a damaged snapshot gives way to the one before', async () => {
  const feed = await keyedFeed();
  await feed.publish(range(0, 4).map((n) => ({ n, v: 1 })));
  const first = await feed.start(KEYED);
  await eventually(() => expect(snapshotsOf(first, feed)).toHaveLength(1));
  await deleteRecords(feed.server, feed.name, 4);
  await feed.publish([
    { n: 0, gone: true },
    { n: 1, v: 2 },
  ]);
  const expected = [
    [1, 2],
    [2, 1],
    [3, 1],
  ];
  await feed.has(expected);
  expect(await first.stop()).toBe(0);

  const [, newest] = snapshotsOf(first, feed);
  writeFileSync(join(newest, '0.rows'), 'damaged');
  await feed.loseTable();
  const second = await feed.start(KEYED, first.state);
  await second.waitForLog(/snapshot .* is damaged/);
  await feed.has(expected);
  await second.reaches('live');
  expect(await second.metrics()).toMatch(/restores_total\{.*\} 1\n/);
  await second.stop();

  // A reset asks for what only the topic could give, so the rows stay and the state tells.
  const wider = { ...KEYED, columns: { n: 'int', v: 'long', extra: 'string' } };
  await runCommand(['reset', writeConfig(feed.config(wider, first.state)), feed.name, '--yes']);
  const third = await feed.start(wider, first.state);
  await third.reaches('incomplete');
  await feed.has(expected.map(([n, v]) => [n, BigInt(v), null]));
});

test('a decimal key that has come from a snapshot is the key that later messages name', async () => {
  const feed = await keyedFeed();
  const pipeline = { ...KEYED, columns: { v: 'int', n: 'decimal' } };
  await feed.publish([{ n: 100, v: 1 }]);
  const first = await feed.start(pipeline);
  await eventually(async () => expect(await feed.column('v')).toEqual([1]));
  await first.stop();
  await feed.loseTable();
  await feed.publish([{ n: 100, v: 2 }]);
  const second = await feed.start(pipeline, first.state);
  await second.waitForLog(/from a snapshot/);
  await eventually(async () => expect(await feed.column('v')).toEqual([2]));
});

test('a merging table keeps the columns that compaction has taken from its topic', async () => {
  const feed = await keyedFeed();
  const topic = await compactedTopic(feed);
  const pipeline = {
    source: topic.source,
    table: { ...KEYED.table, update: 'merge' },
    columns: { n: 'int', a: 'int', b: 'int' },
  };
  const first = await feed.start(pipeline);
  await first.reaches('live');
  await topic.send(1, { n: 1, a: 1 });
  await feed.has([[1, 1, null]]);
  await topic.send(1, { n: 1, b: 2 });
  await feed.has([[1, 1, 2]]);
  await topic.compactBefore(1);
  await first.stop();

  await feed.loseTable();
  const second = await feed.start(pipeline, first.state);
  await feed.has([
    [-1, null, null],
    [1, 1, 2],
  ]);
  await second.reaches('live');
  await second.stop();

  await feed.loseTable();
  const withoutSnapshot = await feed.start(pipeline);
  await withoutSnapshot.waitForLog(/incomplete: .*compaction/);
});

test.each(['with', 'without'])('keys that changed partition come back right, %s Kafka keys', async (keys) => {
  const feed = await keyedFeed({ partitions: 3 });
  const send = (values) =>
    produce(
      feed.server,
      feed.name,
      values.map((value) => ({ value, key: keys === 'with' ? String(value.n) : null })),
    );
  await send(range(0, 2000).map((n) => ({ n, v: 1 })));
  const pipeline = { ...KEYED, source: { metadata_interval: '200ms' } };
  const first = await feed.start(pipeline);
  await feed.has(range(0, 2000).map((n) => [n, 1]));
  await withAdmin(feed.server, (admin) =>
    admin.createPartitions({ topicPartitions: [{ topic: feed.name, count: 4 }] }),
  );
  await eventually(async () =>
    expect(await withAdmin(feed.server, (admin) => admin.fetchTopicOffsets(feed.name))).toHaveLength(4),
  );
  await send(range(0, 2000).map((n) => ({ n, v: 2 })));
  await feed.has(range(0, 2000).map((n) => [n, 2]));
  await send(range(0, 1000).map((n) => ({ n, gone: true })));
  const expected = range(1000, 2000).map((n) => [n, 2]);
  await feed.has(expected);
  await first.stop();

  await feed.loseTable();
  const second = await feed.start(pipeline, first.state);
  await second.reaches('live');
  await feed.has(expected);
  await second.stop();

  await feed.loseTable();
  const withoutSnapshot = await feed.start(pipeline);
  await withoutSnapshot.reaches('live');
  await feed.has(expected);
});

test('tombstones that expire while the bridge is down are reported, and a restore reads the topic afresh', async () => {
  const feed = await keyedFeed();
  const topic = await compactedTopic(feed, { 'delete.retention.ms': '100' });
  const pipeline = {
    source: topic.source,
    table: KEYED.table,
    columns: { n: { type: 'int', from: 'key' } },
    key: { format: 'json' },
  };
  await topic.send(1, { n: 1 });
  const first = await feed.start(pipeline);
  await feed.has([[1]]);
  await first.stop();
  await topic.send(1, null);
  await topic.compactBefore(2);

  const second = await feed.start(pipeline, first.state);
  await second.waitForLog(/incomplete: .*deleted keys may remain; run dh-bridge reset"/);
  await feed.has([[-1], [1]]);
  await feed.loseTable();
  await feed.has([[-1]]);
  await second.reaches('live');
});
