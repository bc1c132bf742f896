import { expect, test } from 'vitest';
import { TableEstimate } from '../../../src/pipeline/budget/table-estimate.ts';
import { objectBytes } from '../../../src/table/heap-bytes.ts';
import { KeyCounter } from '../../../src/table/keyed/key-counter.ts';
import { rowsFromObjects } from '../../../src/table/rows.ts';

const [STRING, LONG] = [{ name: 'string' }, { name: 'long' }] as const;
const columnOf = (type, length, valueAt, extra = {}) =>
  rowsFromObjects(
    [{ name: 'A', type, ...extra }],
    Array.from({ length }, (_, row) => ({ A: valueAt(row) })),
  );

test.each([
  ['ASCII', 'x', 1],
  ['Latin-1', 'é', 1],
  ['wider', '€', 2],
])('a string with one %s character takes its bytes for every character', (_, last, width) => {
  const rows = columnOf(STRING, 1000, (row) => String(row).padEnd(999, 'x') + last);
  expect(objectBytes(rows, true) / 1000).toBeCloseTo(44 + 1000 * width);
});

test('wide strings count in proportion, whatever their pattern', () => {
  const rows = columnOf(STRING, 1024, (row) => String(row).padEnd(999, 'x') + (row % 2 ? '€' : 'x'));
  expect(Math.abs(objectBytes(rows, true) / 1024 - 1544)).toBeLessThan(100);
});

test('a repeated string counts once only where it travels in a dictionary', () => {
  const repeated = (length, extra?) => columnOf(STRING, length, (row) => (row % 2 ? 'AAPL' : null), extra);
  expect(objectBytes(repeated(1000), true)).toBe(48);
  expect(objectBytes(repeated(1000), false)).toBe(500 * 48);
  expect(objectBytes(repeated(100), true)).toBe(50 * 48);
  expect(objectBytes(repeated(1000, { encoding: { name: 'plain' } }), true)).toBe(500 * 48);
});

test('each entry of a list or a map counts, with its key and its box', () => {
  const bytesOf = (type, value) =>
    objectBytes(
      columnOf(type, 1000, () => value),
      true,
    ) / 1000;
  const list = (element) => ({ name: 'array', element });
  expect(bytesOf(list(LONG), [1, 2, 3])).toBe(20 + 3 * 8);
  expect(bytesOf(list(STRING), ['ab', 'ab'])).toBe(20 + 2 * (4 + 46));
  const map = { name: 'map', value: LONG };
  expect(bytesOf(map, { a: 1, b: 2 }) - bytesOf(map, { a: 1 })).toBe(44 + 45 + 24);
});

test.each([100, 5000, 400_000])('%i distinct keys are counted once each, also across counters', (count) => {
  for (const [type, keyAt] of [
    [LONG, (row) => row],
    [STRING, (row) => `order-${row}`],
  ] as const) {
    const [one, other] = [new KeyCounter(), new KeyCounter()];
    one.add(columnOf(type, 0.75 * count, keyAt));
    other.add(columnOf(type, 0.75 * count, (row) => keyAt(count - 1 - row)));
    one.merge(other.serialize());
    expect(Math.abs(one.count / count - 1)).toBeLessThan(0.15);
  }
});

function estimateOf(kind) {
  const header = {
    name: 't',
    kind,
    keys: kind === 'keyed' ? ['A'] : [],
    columns: [{ name: 'A', type: LONG }],
  };
  return new TableEstimate(header, true);
}

test('updates replace rows, so the estimate follows their size and not their number', () => {
  const estimate = estimateOf('keyed');
  const update = (rowBytes) => {
    for (let batch = 0; batch < 100; batch++) {
      estimate.noteAdds({ rows: 500, bytes: 500 * rowBytes });
      estimate.resize(1000, 1000);
    }
    return Math.round(estimate.bytes / 1000);
  };
  expect([update(100), update(100), update(900), update(200)]).toEqual([100, 100, 900, 200]);
});

test('a key that is deleted again and again takes one slot, and each new one another', () => {
  const estimate = estimateOf('keyed');
  const remove = (first) => {
    estimate.noteDeletes(columnOf(LONG, 1000, (row) => first + row));
    return estimate.bytes;
  };
  const once = remove(0);
  expect(once / 1000).toBeGreaterThan(60);
  expect(remove(0)).toBe(once);
  expect(remove(1000) / once).toBeGreaterThan(1.7);
});

test('one large row says little about the many that nobody has measured', () => {
  const estimate = estimateOf('append');
  estimate.resize(200_000, 200_000);
  estimate.noteAdds({ rows: 1, bytes: 3000 });
  expect(estimate.bytes).toBeLessThan(200_000 * 9);
});

test("replicas add up each other's rows, and a later run takes over from them", () => {
  const [one, other, later] = [estimateOf('append'), estimateOf('append'), estimateOf('append')];
  one.noteAdds({ rows: 10, bytes: 10_000 });
  other.noteAdds({ rows: 90, bytes: 900 });
  other.load(one.save());
  later.load(other.save());
  later.resize(100, 100);
  expect(later.bytes).toBe(10_900);
});
