import { describe, expect, test } from 'vitest';
import { runCommand, writeConfig } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import { numbered, pipelineOn, range } from '../support/pipelines.ts';

const TOO_BIG = 2 ** 20;

/** Wraps the table in a validator that accepts 0 to 9,999 in column n. */
const validating = (name) => `
import jpy
from deephaven.table import Table
validator = jpy.get_type("io.deephaven.server.table.inputtables.RangeValidatingInputTable")
${name} = Table(validator.make(${name}.j_table, "n", 0, 9999))`;

async function listed(file) {
  const { stdout } = await runCommand(['dead-letters', 'list', file, '--json']);
  return stdout
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

describe.each(['kafka', 'mqtt'] as const)('from %s', (broker) => {
  test.each([
    ['append', 1],
    ['append', 1000],
    ['keyed', 1000],
  ])('a validating %s table refuses %i messages, and the rest land in order', async (kind, badCount) => {
    const feed = await pipelineOn(broker);
    const values = range(0, 2000).flatMap((n) => (n >= 500 && n < 500 + badCount ? [TOO_BIG + n, n] : [n]));
    await feed.publish(values.map((n) => ({ n })));
    const bridge = await feed.start({
      table: { kind, keys: kind === 'keyed' ? ['n'] : undefined, setup: validating(feed.name) },
    });
    await feed.holds(range(0, 2000));
    const letters = await listed(bridge.file);
    expect(letters.map(({ value }) => JSON.parse(value).n)).toEqual(values.filter((n) => n >= TOO_BIG));
    expect(letters[0]).toMatchObject({
      column: 'n',
      reason: expect.stringMatching(/Deephaven refused it: .*1049076/),
    });
  });

  test('a replay beside the running bridge delivers what the new mapping accepts, once and for good', async () => {
    const feed = await pipelineOn(broker);
    await feed.publish([{ n: 1 }, { number: 2 }, { n: 'three' }, { n: 4 }]);
    const bridge = await feed.start({}, { status_tables: true });
    await feed.holds([1, 4]);
    await eventually(async () =>
      expect(
        JSON.stringify(await feed.reader.columns('bridge_dead_letters'), (_, v) =>
          typeof v === 'bigint' ? 0 : v,
        ),
      ).toContain(feed.name),
    );

    const mended = { columns: { n: { type: 'int', from: ['value.n', 'value.number'] } } };
    const file = writeConfig(feed.config(mended, bridge.state));
    const replay = await runCommand(['dead-letters', 'replay', file]);
    expect(replay.stdout, replay.stderr).toMatch(/three.*\n1 delivered, 1 still dead letters/);
    expect(await feed.column()).toEqual([1, 4, 2]);
    if (broker === 'kafka') expect(await feed.column('KafkaOffset')).toEqual([0n, 3n, null]);
    expect((await listed(file)).map(({ value }) => value)).toEqual(['{"n":"three"}']);

    await bridge.stop();
    await feed.reader.script(`del ${feed.name}`);
    await feed.start(mended, bridge.state);
    await eventually(async () => expect((await feed.column()).toSorted()).toEqual([1, 2, 4]));
  });
});

test('one message with more refused rows than the server can list costs only itself', async () => {
  const feed = await pipelineOn('kafka');
  await feed.publish([[1], range(TOO_BIG, TOO_BIG + 1000), [2]]);
  const table = { kind: 'append', setup: validating(feed.name) };
  const bridge = await feed.start({ table, explode: 'value', columns: { n: { type: 'int', from: 'item' } } });
  await feed.holds([1, 2]);
  expect(await listed(bridge.file)).toMatchObject([
    { reason: expect.stringContaining('Deephaven refused it') },
  ]);
});

test('in a merge, only the message that brought the refused value is set aside', async () => {
  const feed = await pipelineOn('kafka');
  await feed.publish([
    { id: 1, n: 5 },
    { id: 1, n: TOO_BIG },
    { id: 1, other: 1 },
    { id: 1, other: 2 },
  ]);
  const table = { kind: 'keyed', keys: ['id'], update: 'merge', setup: validating(feed.name) };
  const bridge = await feed.start({ table, columns: { id: 'int', n: 'int', other: 'int' } });
  await eventually(async () =>
    expect(await feed.reader.rows(feed.name)).toEqual([{ id: 1, n: 5, other: 2 }]),
  );
  expect((await listed(bridge.file)).map(({ value }) => JSON.parse(value).n)).toEqual([TOO_BIG]);
});

test('a running bridge respects the version of a replayed row', async () => {
  const feed = await pipelineOn('kafka');
  const table = { kind: 'keyed', keys: ['id'], version: 'n' };
  await feed.publish([
    { id: 1, number: 7 },
    { id: 1, n: 5 },
  ]);
  const bridge = await feed.start({ table, columns: { id: 'int', n: 'int' } });
  await feed.holds([5]);
  const columns = { id: 'int', n: { type: 'int', from: 'value.number' } };
  await runCommand(['dead-letters', 'replay', writeConfig(feed.config({ table, columns }, bridge.state))]);
  await feed.publish([
    { id: 1, n: 6 },
    { id: 2, n: 1 },
  ]);
  await feed.holds([7, 1]);
});

test('a replay into a keyed table needs a version or --force', async () => {
  const feed = await pipelineOn('mqtt');
  const table = { kind: 'keyed', keys: ['n'] };
  await feed.publish([{ number: 1 }, { n: 2 }]);
  const bridge = await feed.start({ table });
  await feed.holds([2]);
  const file = writeConfig(
    feed.config({ table, columns: { n: { type: 'int', from: 'value.number' } } }, bridge.state),
  );
  expect(await runCommand(['dead-letters', 'replay', file])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--force'),
  });
  expect((await runCommand(['dead-letters', 'replay', file, '--force'])).code).toBe(0);
  expect(await feed.column()).toEqual([2, 1]);
});

test('at the cap the pipeline pauses and drops nothing', async () => {
  const feed = await pipelineOn('kafka');
  await feed.publish([{ number: 0 }, { n: 1 }]);
  const bridge = await feed.start({ dead_letters: { max_bytes: '10B' } });
  await feed.holds([1]);
  await feed.publish([{ number: 2 }, ...numbered(3, 4)]);
  await bridge.waitForLog(/dead_letters.max_bytes/);
  expect(await feed.column()).toEqual([1]);
  const file = writeConfig(
    feed.config({ columns: { n: { type: 'int', from: 'value.number' } } }, bridge.state),
  );
  await runCommand(['dead-letters', 'replay', file]);
  await feed.holds([1, 0, 3]);
  expect((await listed(file)).map(({ value }) => value)).toEqual(['{"number":2}']);
});
