import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Batch } from '../../../src/table/batch.ts';
import { KeyedState } from '../../../src/table/keyed/state.ts';
import { rowsFromObjects, rowsToObjects } from '../../../src/table/rows.ts';
import { headersOf, SCALAR_SAMPLES } from './samples.ts';

const KEEP = Symbol('keep');

const headerOf = (types, keys) => ({ name: 't', kind: 'keyed' as const, keys, columns: headersOf(types) });

function appendAll(batch, operations) {
  for (const { op = 'upsert', ...row } of operations) {
    for (const [index, { name }] of batch.header.columns.entries()) {
      if (row[name] === KEEP) batch.keep(index);
      else batch.columns[index].appendValue(row[name]);
    }
    if (op === 'update') batch.clearOnly();
    if (op === 'delete') batch.endDelete();
    else batch.endRow();
  }
}

function fold(header, operations, memory?, batch = new Batch(header)) {
  batch.clear();
  appendAll(batch, operations);
  const { adds, deletes, rawRowOf } = batch.reduce(memory);
  const added = rowsToObjects(adds);
  return { adds: added, deletes: rowsToObjects(deletes), rawRows: added.map((_, row) => rawRowOf(row)) };
}

describe('against a Map', () => {
  const TYPES = { Name: 'string', Part: 'long', Version: 'int', Text: 'string', List: 'double[]' };
  const valueOrKeep = (arbitrary) => fc.oneof(arbitrary, fc.constant(null), fc.constant(KEEP));
  const operation = fc.record({
    op: fc.constantFrom('upsert', 'upsert', 'upsert', 'update', 'delete'),
    Name: fc.oneof(
      { weight: 40, arbitrary: fc.constantFrom('', 'a', 'b', 'c') },
      fc.constantFrom(null, 'long'.repeat(99)),
    ),
    Part: fc.constantFrom(1n, 2n ** 32n + 1n, null),
    Version: fc.oneof(fc.nat(5), valueOrKeep(fc.nat(5))),
    // Large values make the memory sweep.
    Text: valueOrKeep(fc.nat(99).map((number) => String(number).padEnd(number * 200))),
    List: valueOrKeep(fc.array(fc.nat(9), { maxLength: 2 })),
  });

  test.each([
    [['Name'], undefined],
    [['Name'], 'Version'],
    [['Part', 'Name'], undefined],
    [['Part', 'Name'], 'Version'],
  ])('keys %j, version %s', (keys, version) => {
    const header = headerOf(TYPES, keys);
    const keyOf = (row) => keys.map((key) => `${typeof row[key]}${row[key]}`).join();
    const applyToModel = (model, { op, ...row }) => {
      const old = model.get(keyOf(row));
      if (op === 'update' && !old) return;
      if (version && typeof row.Version === 'number' && row.Version < (old?.Version ?? 0)) return;
      const merged = Object.entries(row).map(([name, value]) => [
        name,
        value === KEEP ? (old?.[name] ?? null) : value,
      ]);
      if (op === 'delete') model.delete(keyOf(row));
      else model.set(keyOf(row), Object.fromEntries(merged));
    };
    const round = fc.record({
      operations: fc.array(operation, { maxLength: 25, size: 'max' }),
      restarts: fc.nat(5),
    });
    const property = fc.property(fc.array(round), (rounds) => {
      const [model, table, batch] = [new Map(), new Map(), new Batch(header)];
      let memory = new KeyedState(header, { version });
      for (const { operations, restarts } of rounds) {
        if (restarts === 0) {
          memory = new KeyedState(header, { version });
          memory.load(rowsFromObjects(header.columns, table.values()));
        }
        for (const each of operations) applyToModel(model, each);
        const { adds, deletes } = fold(header, operations, memory, batch);
        expect(new Set([...adds, ...deletes].map(keyOf)).size).toBe(adds.length + deletes.length);
        for (const row of adds) table.set(keyOf(row), row);
        for (const row of deletes) table.delete(keyOf(row));
        expect(table).toEqual(model);
        expect(memory.size).toBe(model.size);
      }
    });
    fc.assert(property, { seed: 7, numRuns: 100 });
  });
});

describe('folding', () => {
  const header = headerOf({ Id: 'string', W: 'int', V: 'int' }, ['Id']);

  test('the last operation of each key wins, and names its row', () => {
    const operations = [
      { Id: 'a', W: 1 },
      { Id: 'b' },
      { op: 'delete', Id: 'a' },
      { op: 'delete', Id: 'b' },
      { Id: 'a', W: 2 },
    ];
    expect(fold(header, operations)).toEqual({
      adds: [{ Id: 'a', W: 2, V: null }],
      deletes: [{ Id: 'b' }],
      rawRows: [4],
    });
  });

  test('a partial update after a delete starts from nothing', () => {
    const memory = new KeyedState(header);
    fold(header, [{ Id: 'a', W: 5, V: 230 }], memory);
    const { adds } = fold(
      header,
      [
        { op: 'delete', Id: 'a' },
        { Id: 'a', W: 6, V: KEEP },
      ],
      memory,
    );
    expect(adds).toEqual([{ Id: 'a', W: 6, V: null }]);
  });

  test('the marks of undone rows are gone', () => {
    const batch = new Batch(header);
    appendAll(batch, [
      { Id: 'a', W: 1 },
      { op: 'delete', Id: 'a' },
      { op: 'update', Id: 'b', W: KEEP },
    ]);
    batch.truncate(1);
    expect(batch.keepsValues).toBe(false);
    appendAll(batch, [{ Id: 'c' }, { Id: 'b' }]);
    expect(rowsToObjects(batch.reduce().adds).map(({ Id }) => Id)).toEqual(['a', 'c', 'b']);
  });

  test.each(Object.entries(SCALAR_SAMPLES).filter(([type]) => type !== 'decimal'))(
    '%s serves as a key',
    (type, samples) => {
      const rows = [...samples, null].map((Id) => ({ Id }));
      expect(fold(headerOf({ Id: type }, ['Id']), [...rows, ...rows]).adds).toEqual(rows);
    },
  );

  test('a decimal key is found although Deephaven reads it back without trailing zeros', () => {
    const book = headerOf({ Price: 'decimal', Size: 'int' }, ['Price']);
    const memory = new KeyedState(book);
    memory.load(
      rowsFromObjects(
        book.columns,
        ['1E+2', '1', '0'].map((Price, Size) => ({ Price, Size })),
      ),
    );
    const operations = ['100.00', `1.${'0'.repeat(20)}`, '0.00', '10.00'].map((Price) => ({
      Price,
      Size: KEEP,
    }));
    expect(fold(book, operations, memory).adds.map(({ Size }) => Size)).toEqual([0, 1, 2, null]);
  });
});

describe('the memory', () => {
  const header = headerOf({ Id: 'long', Version: 'int', Value: 'double' }, ['Id']);

  function write(memory, batch, first, count, version) {
    const [ids, versions] = batch.columns;
    batch.clear();
    for (let id = first; id < first + count; id++) {
      ids.append(id * 4096);
      versions.append(version);
      batch.keep(2);
      if (version < 0) batch.endDelete();
      else batch.endRow();
    }
    return batch.reduce(memory);
  }

  test('holds a million keys', () => {
    const [memory, batch] = [
      new KeyedState(header, { version: 'Version', keepsValues: false }),
      new Batch(header),
    ];
    for (let first = 0; first < 1_000_000; first += 250_000) write(memory, batch, first, 250_000, 2);
    expect(memory.size).toBe(1_000_000);
    expect(memory.columns.map(({ name }) => name)).toEqual(['Id', 'Version']);
    expect(write(memory, batch, 900_000, 100_010, 1).adds.length).toBe(10);
  });

  test('follows the keys that exist, not all that ever did', () => {
    const [memory, batch] = [new KeyedState(header), new Batch(header)];
    memory.load(rowsFromObjects(header.columns, [{ Id: 0, Value: 1.5 }]));
    for (let first = 1; first < 200_000; first += 5000) {
      write(memory, batch, first, 5000, 1);
      write(memory, batch, first, 5000, -1);
    }
    expect(memory.keys.length + memory.values.length).toBeLessThan(25_000);
    expect(rowsToObjects(write(memory, batch, 0, 1, 1).adds)).toEqual([{ Id: 0n, Version: 1, Value: 1.5 }]);
  });
});
