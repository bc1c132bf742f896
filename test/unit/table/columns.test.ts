import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseType } from '../../../src/mapping/type-syntax.ts';
import { Batch } from '../../../src/table/batch.ts';
import type { StringColumn } from '../../../src/table/columns/string.ts';
import { createColumn } from '../../../src/table/columns.ts';
import { Rows, rowsToObjects } from '../../../src/table/rows.ts';
import { ALL_SAMPLES, headersOf, sampleTable } from './samples.ts';

const columnOf = (type: string) => createColumn(parseType(type));
const valuesOf = (column) => Array.from({ length: column.length }, (_, row) => column.get(row));
const batchOf = (types) => new Batch({ name: 't', kind: 'append', keys: [], columns: headersOf(types) });

test.each(Object.entries(ALL_SAMPLES))(
  '%s follows an array through appends, truncations and clears',
  (type, samples) => {
    const step = fc.oneof(
      { weight: 8, arbitrary: fc.record({ append: fc.constantFrom(...samples, null) }) },
      { weight: 1, arbitrary: fc.record({ truncate: fc.nat(40) }) },
    );
    const column = columnOf(type);
    const property = fc.property(fc.array(step, { maxLength: 80, size: 'max' }), (steps) => {
      column.clear();
      const model = [];
      for (const { append, truncate } of steps) {
        if (truncate === undefined) {
          column.appendValue(append);
          model.push(append ?? null);
        } else {
          column.truncate(truncate);
          model.splice(truncate);
        }
      }
      expect(valuesOf(column)).toEqual(model);
    });
    fc.assert(property, { seed: 2, numRuns: 15 });
  },
);

test('rows are copied by range and by list', () => {
  const { headers, objects, rows } = sampleTable(ALL_SAMPLES);
  const copy = new Rows(headers);
  copy.appendRange(rows, 3, 17);
  copy.appendRows(rows, Int32Array.of(19, 0, 0, 5));
  expect(rowsToObjects(copy)).toEqual([...objects.slice(3, 17), ...[19, 0, 0, 5].map((row) => objects[row])]);
});

describe('64-bit values', () => {
  test('safe integers are exact', () => {
    const column = columnOf('long');
    const property = fc.property(fc.maxSafeInteger(), (value) => {
      column.append(value);
      expect(column.get(column.length - 1)).toBe(BigInt(value));
    });
    fc.assert(property, { seed: 3 });
  });

  test('scaled values are exact over the whole range', () => {
    const column = columnOf('instant');
    const total = fc.bigInt(-(2n ** 63n) + 1n, 2n ** 63n - 1n);
    const property = fc.property(
      total,
      fc.constantFrom(10n ** 6n, 10n ** 9n, 86_400n * 10n ** 9n),
      (nanos, factor) => {
        column.appendScaled(Number(nanos / factor), Number(factor), Number(nanos % factor));
        expect(column.get(column.length - 1)).toBe(nanos);
      },
    );
    fc.assert(property, { seed: 4, numRuns: 1000 });
  });
});

describe('decimals', () => {
  test.each([
    ['0', '0000000000'],
    ['1.28', '020000000080'],
    ['-1.28', '0200000080'],
    ['-12.34', '02000000fb2e'],
    ['1E+3', 'fdffffff01'],
  ])("%s is stored in Java's form", (text, hex) => {
    const column = columnOf('decimal');
    column.appendValue(text);
    expect(column.pool.bytesOf(0).toString('hex')).toBe(hex);
    expect(column.get(0)).toBe(text);
  });

  test('numbers and bigints give the same bytes', () => {
    const column = columnOf('decimal');
    const property = fc.property(fc.maxSafeInteger(), (unscaled) => {
      column.appendDecimal(unscaled, 3);
      column.appendBigDecimal(BigInt(unscaled), 3);
      return column.equals(column.length - 1, column, column.length - 2);
    });
    fc.assert(property, { seed: 5 });
  });

  test('are ordered by value', () => {
    const column = columnOf('decimal');
    const ascending = ['-1E+999999', '-2.5', '-0.001', '0', '1E-999999', '0.99', '1.0', '2', '1E+999999'];
    for (const text of ascending) column.appendValue(text);
    for (const left of ascending.keys()) {
      for (const right of ascending.keys()) expect(column.isLess(left, column, right)).toBe(left < right);
    }
  });
});

describe('strings', () => {
  const appendSpan = (column, text: string) => {
    const bytes = Buffer.from(`<<<${text}>>>`);
    column.append(bytes, 3, bytes.length - 3);
  };

  test('near twins of every length stay apart, and equal ones are stored once', () => {
    const column = columnOf('string');
    const texts = [];
    for (let size = 0; size <= 40; size++) {
      texts.push('\0'.repeat(size));
      for (let at = 0; at < size; at++) texts.push(`${'\0'.repeat(at)}b${'\0'.repeat(size - at - 1)}`);
    }
    for (const text of [...texts, ...texts]) appendSpan(column, text);
    expect(valuesOf(column)).toEqual([...texts, ...texts]);
    expect(column.pool.count).toBe(texts.length);
  });

  test('truncation forgets exactly the strings that it drops', () => {
    const round = fc.tuple(fc.array(fc.nat(300), { maxLength: 200, size: 'max' }), fc.nat(200));
    const property = fc.property(fc.array(round), (rounds) => {
      const column = columnOf('string');
      const model = [];
      for (const [numbers, length] of rounds) {
        for (const number of numbers) column.appendText(model[model.push(`value ${number}`) - 1]);
        column.truncate(length);
        model.splice(length);
      }
      expect(valuesOf(column)).toEqual(model);
      expect(column.pool.count).toBe(new Set(model).size);
    });
    fc.assert(property, { seed: 6, numRuns: 40 });
  });

  test('a long value that an exploded message repeats is stored once', () => {
    const column = columnOf('string');
    for (let row = 0; row < 100; row++) appendSpan(column, 'x'.repeat(100_000));
    expect(column.byteLength).toBeLessThan(101_000);
  });

  test('interning pauses after unique strings, and comes back', () => {
    const column = columnOf('string');
    const entriesAfter = (textOf) => {
      column.clear();
      for (let row = 0; row < 2000; row++) appendSpan(column, textOf(row));
      return column.pool.count;
    };
    entriesAfter(String);
    const counts = Array.from({ length: 20 }, () => entriesAfter(() => 'same'));
    expect([counts[0], counts.at(-1)]).toEqual([2000, 1]);
  });
});

describe('a batch', () => {
  test('undoes half a row, down to half a nested value', () => {
    const batch = batchOf({ A: 'string', B: 'map<string, union<string, int[]>>' });
    const [text, map] = batch.columns;
    const appendRow = () => {
      text.appendValue('kept');
      map.appendValue({ a: [1] });
      batch.endRow();
    };
    appendRow();
    const { byteLength } = batch;
    text.appendValue('undone');
    map.keys.appendValue('b');
    map.values.members[1].element.append(7);
    batch.truncate(1);
    expect(batch.byteLength).toBe(byteLength);
    appendRow();
    expect(rowsToObjects(batch.reduce().adds)).toEqual(
      Array(2).fill({ A: 'kept', B: new Map([['a', [1]]]) }),
    );
  });

  test('knows its size without asking the columns', () => {
    const { headers, rows } = sampleTable(ALL_SAMPLES);
    const batch = new Batch({ name: 't', kind: 'append', keys: [], columns: headers });
    batch.rows.appendRange(rows);
    while (batch.length < rows.length) batch.endRow();
    expect(batch.byteLength).toBe(batch.rows.byteLength);
  });

  test('reuses its buffers, but not a giant one for ever', () => {
    const batch = batchOf({ A: 'bytes' });
    const [column] = batch.columns;
    const bufferAfter = (size: number) => {
      column.appendValue(Buffer.alloc(size));
      batch.endRow();
      batch.clear();
      return column.pool.bytes;
    };
    expect(bufferAfter(10_000_000) === bufferAfter(9_000_000)).toBe(true);
    for (let round = 0; round < 10; round++) bufferAfter(100);
    expect(column.pool.bytes.length).toBeLessThan(5000);
  });
});

test('thousands of repeats are stored once, through nulls, long strings and truncation', () => {
  const column = createColumn({ name: 'string' }) as StringColumn;
  const expected: (string | null)[] = [];
  const fill = (count: number) => {
    for (let index = 0; index < count; index++) {
      const draw = (expected.length * 7919) % 6007;
      const text = draw % 97 === 0 ? null : `${draw}`.padEnd(draw % 1000 === 1 ? 300 : draw % 23, '.');
      column.appendValue(text);
      expected.push(text);
    }
  };
  for (const keep of [15_000, 4200, 20_000]) {
    fill(20_000);
    column.truncate(keep);
    expected.length = keep;
    fill(9000);
    expect(expected.map((_, row) => column.get(row))).toEqual(expected);
    const long = expected.filter((text) => text?.length === 300);
    expect(column.pool.count).toBe(new Set(expected).size - 1 - new Set(long).size + long.length);
  }
});
