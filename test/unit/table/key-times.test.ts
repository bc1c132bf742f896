import { expect, test } from 'vitest';
import { Batch } from '../../../src/table/batch.ts';
import { KeyTimes, RowOrigins } from '../../../src/table/keyed/key-times.ts';
import { KeyedState } from '../../../src/table/keyed/state.ts';
import { rowsToObjects } from '../../../src/table/rows.ts';
import { Random } from '../../simulation/random.ts';

const header = {
  name: 'table',
  kind: 'keyed',
  keys: ['key'],
  columns: ['a', 'key', 'b'].map((name) => ({ name, type: { name: 'int' } })),
};

/** A table that is written as the write loop does. A message without `values` is a delete. */
function tableOf(merges, logs, isKeyless = false) {
  const times = new KeyTimes(header, merges, logs);
  const state = merges ? new KeyedState(header) : undefined;
  const rows = new Map();
  function mark(messages) {
    const [batch, origins] = [new Batch(header), new RowOrigins()];
    for (const message of messages) {
      const { key, values, log } = message;
      for (const [index, { name }] of header.columns.entries()) {
        if (name !== 'key' && values && !(name in values)) batch.keep(index);
        else batch.columns[index].appendValue(name === 'key' ? key : (values?.[name] ?? null));
      }
      if (values) batch.endRow();
      else batch.endDelete();
      origins.note(log, [{ ...message, key: isKeyless ? null : {} }], 0, 1, Int32Array.of(1), batch.length);
    }
    return batch.reduce(state, (numbered) => times.markOutdated(numbered, origins));
  }
  function write(messages, hasBacklog = () => true) {
    const { adds, deletes } = mark(messages);
    for (const row of rowsToObjects(adds)) rows.set(row.key, row);
    for (const { key } of rowsToObjects(deletes)) rows.delete(key);
    times.settle(hasBacklog);
  }
  return { rows, mark, write, times };
}

test.each([false, true])(
  'logs read in any order give the table of their time order (merge: %s)',
  (merges) => {
    for (let seed = 1; seed <= 300; seed++) {
      const random = new Random(seed);
      const expected = new Map();
      const logs = [[], [], []];
      for (let timestamp = 1; timestamp <= 40; timestamp++) {
        const [key, log] = [random.between(0, 4), random.between(0, 2)];
        const names = merges ? random.pick([[], ['a'], ['b'], ['a', 'b']]) : ['a', 'b'];
        const values = random.chance(0.25)
          ? undefined
          : Object.fromEntries(names.map((name) => [name, timestamp]));
        if (values) expected.set(key, { key, a: null, b: null, ...expected.get(key), ...values });
        else expected.delete(key);
        logs[log].push({ key, values, log, timestamp });
      }
      const table = tableOf(merges, logs.length);
      while (logs.flat().length > 0)
        table.write([1, 2, 3].flatMap(() => random.pick(logs).splice(0, random.between(0, 6))));
      expect(table.rows, `seed ${seed}`).toEqual(expected);
    }
  },
);

test('within a log the position decides, and so does the order of reading for equal or missing times', () => {
  const { rows, write } = tableOf(false, 2);
  const steps = [
    [0, 9],
    [0, 5],
    [1, 5],
    [0, undefined],
    [1, 1],
  ];
  for (const [a, [log, timestamp]] of steps.entries()) {
    write([{ key: 1, values: { a, b: 0 }, log, timestamp }]);
    expect(rows.get(1).a).toBe(a);
  }
});

test("times are compared until all logs are past each other's start, and for good where they may share keys", () => {
  const set = (key, log, timestamp) => ({ key, values: { a: 0, b: 0 }, log, timestamp });
  const neededAfter = (...messages) => {
    const { write, times } = tableOf(false, 2);
    write(messages);
    return times.isNeeded;
  };
  expect(neededAfter(set(1, 0, 10))).toBe(true);
  expect(neededAfter(set(1, 0, 10), set(2, 1, 50), set(1, 0, 49))).toBe(true);
  expect(neededAfter(set(1, 0, 10), set(2, 1, 50), set(1, 0, 50))).toBe(false);
  expect(neededAfter(set(1, 0, 10), set(2, 1, 50), set(2, 0, 60))).toBe(true);
  const { write, times } = tableOf(false, 2, true);
  write([set(1, 0, 10), set(2, 1, 10)]);
  expect(times.isNeeded).toBe(true);
});

test.each([
  ['is remembered while a silent log has a backlog', true, 1],
  ['is forgotten once every log has passed it', false, 2],
])('a key %s', (_, hasBacklog, winner) => {
  const { rows, write } = tableOf(false, 2);
  const set = (key, a, log, timestamp) => ({ key, values: { a, b: 0 }, log, timestamp });
  const last = 2 ** 17;
  write(
    Array.from({ length: last + 1 }, (_, key) => set(key, 1, 0, 10 + key)),
    () => hasBacklog,
  );
  write([set(0, 2, 1, 1), set(last, 2, 1, 1)]);
  expect([rows.get(0).a, rows.get(last).a]).toEqual([winner, 1]);
});

test('a batch that is built again has changed no time, also if keys were swept meanwhile', () => {
  const { rows, mark, write, times } = tableOf(false, 2);
  const set = (key, a, log, timestamp) => ({ key, values: { a, b: 0 }, log, timestamp });
  const last = 2 ** 17;
  mark(Array.from({ length: last + 1 }, (_, key) => set(key, 1, 0, 10 + key)));
  mark([set(0, 2, 1, 2 * last), set(last, 2, 1, 2 * last), set(last - 1, 2, 1, 2 * last)]);
  times.settle(() => false);
  times.rewind();
  write([set(last, 3, 0, last + 20), set(last - 1, 3, 1, last)]);
  expect([...rows.values()]).toEqual([{ key: last, a: 3, b: 0 }]);
});
