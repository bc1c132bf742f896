import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { tryMapping } from '../../../src/cli/try-mapping.ts';
import { NotReady } from '../../../src/core/errors.ts';
import { checkMapping } from '../../../src/mapping/check.ts';
import { MessageDecoder } from '../../../src/mapping/message-decoder.ts';
import { scopesOf, tableHeader } from '../../../src/mapping/spec.ts';
import { Batch } from '../../../src/table/batch.ts';
import { DeletedVersions } from '../../../src/table/keyed/deleted-versions.ts';
import { respellKeys } from '../../../src/table/keyed/key-spelling.ts';
import { Operation } from '../../../src/table/keyed/row-ops.ts';
import { KeyedState } from '../../../src/table/keyed/state.ts';
import { rowsFromObjects, rowsToObjects } from '../../../src/table/rows.ts';
import { mapAll, messageOf, run, specOf } from './support.ts';

const json = JSON.stringify;
const BOOK = {
  keys: ['s', 'Price'],
  explode: 'value.levels',
  delete_when: { 'item[1]': 0 },
  replace: { when: { 'value.type': 'snapshot' }, scope: ['s'] },
  columns: {
    s: 'string',
    Price: { type: 'int', from: 'item[0]' },
    Size: { type: 'int', from: 'item[1]' },
    seq: 'int',
  },
};

/** A table that takes batches as the write loop gives them. */
function tableOf(config, extra = {}) {
  const spec = { ...specOf(config), ...extra };
  expect(checkMapping(spec)).toEqual([]);
  const header = tableHeader(spec);
  const [decoder, batch] = [new MessageDecoder([spec]), new Batch(header)];
  const clock = { time: 0, monotonic: () => clock.time };
  const deletedVersions = new DeletedVersions(clock);
  const rows = new Map();
  const keyOf = (row) => header.keys.map((key) => row[key]).join(' ');
  let state: KeyedState;
  const table = {
    clock,
    refused: [],
    keys: () => [...rows.keys()].sort(),
    rows,
    readBack() {
      state = new KeyedState(header, { version: config.version, scopes: scopesOf(spec), deletedVersions });
      state.load(rowsFromObjects(header.columns, rows.values()));
      deletedVersions.restart(undefined);
    },
    fold(...messages) {
      batch.clear();
      table.refused.push(...mapAll(decoder, [batch], messages)[0]);
      return batch.reduce(state);
    },
    write(...messages) {
      const changes = table.fold(...messages);
      for (const row of rowsToObjects(changes.adds)) rows.set(keyOf(row), row);
      for (const row of rowsToObjects(changes.deletes)) rows.delete(keyOf(row));
      deletedVersions.settleBatch();
      return changes;
    },
  };
  table.readBack();
  return table;
}

describe('replace', () => {
  const message = fc.record({
    type: fc.constantFrom('snapshot', 'delta', 'delta'),
    s: fc.constantFrom('a', 'b'),
    seq: fc.nat(12),
    levels: fc.array(fc.tuple(fc.nat(5), fc.nat(2)), { maxLength: 4 }),
  });
  const steps = fc.array(fc.tuple(fc.array(message, { minLength: 1, maxLength: 6 }), fc.boolean()));

  test.each([undefined, 'seq'])('gives what single messages would, with the version %s', (version) => {
    const property = fc.property(steps, (batches) => {
      const table = tableOf({ ...BOOK, version });
      const [model, deletedAt] = [new Map(), new Map()];
      const isStale = (seq, ...others) => version !== undefined && others.some((other) => seq < other);
      const remove = (id, seq) => {
        if (isStale(seq, model.get(id)?.seq, deletedAt.get(id))) return;
        model.delete(id);
        deletedAt.set(id, seq);
      };
      for (const [messages, readsBack] of batches) {
        if (readsBack) table.readBack();
        table.write(...messages.map((each) => json(each)));
        for (const { type, s, seq, levels } of messages) {
          if (type === 'snapshot') for (let price = 0; price <= 5; price++) remove(`${s} ${price}`, seq);
          for (const [Price, Size] of levels) {
            const id = `${s} ${Price}`;
            if (Size === 0) remove(id, seq);
            else if (!isStale(seq, model.get(id)?.seq, deletedAt.get(id)))
              model.set(id, { s, Price, Size, seq });
          }
        }
        expect(table.rows).toEqual(model);
      }
    });
    fc.assert(property, { seed: 7, numRuns: 200 });
  });

  test('finds its scope after many deleted keys have been swept', () => {
    const table = tableOf(BOOK);
    const levels = (from) => Array.from({ length: 4000 }, (_, index) => [from + index, 1]);
    table.write(json({ s: 'b', levels: [[1, 1]] }));
    for (let round = 0; round < 8; round++)
      table.write(json({ type: 'snapshot', s: 'a', levels: levels(4000 * round) }));
    expect(table.rows.size).toBe(4001);
    table.write(json({ type: 'snapshot', s: 'a', levels: null }));
    expect(table.keys()).toEqual(['b 1']);
  });

  test.each([
    ['a bad item', { s: 'a', levels: [['x', 1]] }, /^Price: in value.levels\[0\]/],
    ['no scope', { levels: [] }, /^s: value.s is absent/],
    ['nothing to explode', { s: 'a' }, /no value.levels to explode/],
  ])('a snapshot with %s deletes nothing', (_name, snapshot, reason) => {
    const table = tableOf(BOOK);
    table.write(json({ s: 'a', levels: [[1, 1]] }), json({ type: 'snapshot', ...snapshot }));
    expect([table.keys(), table.refused]).toEqual([['a 1'], [expect.stringMatching(reason)]]);
  });

  test('without explode, all records of a message are one snapshot, and a delete is one with no rows', () => {
    const columns = { id: 'int' };
    const replace = { scope: [] };
    const table = tableOf({
      format: 'ndjson',
      keys: ['id'],
      columns,
      replace,
      delete_when: { 'value.clear': true },
    });
    table.write('{"id":1}\n{"id":2}', '{"id":2}\n{"id":3}');
    expect(table.keys()).toEqual(['2', '3']);
    table.write('{"clear":true}');
    expect([table.keys(), table.refused]).toEqual([[], []]);
  });

  test("a Debezium row's items replace its earlier ones, and go with it", () => {
    const columns = { id: 'int', sku: { type: 'string', from: 'item' } };
    const replace = { scope: ['id'] };
    const table = tableOf({
      envelope: 'debezium',
      keys: ['id', 'sku'],
      explode: 'value.skus',
      columns,
      replace,
    });
    const set = (id, ...skus) => json({ op: 'u', before: null, after: { id, skus } });
    table.write(set(1, 'x', 'y'), set(2, 'x'), set(3, 'x'));
    table.write(set(1, 'z'), json({ op: 'd', before: { id: 2 }, after: null }));
    expect(table.keys()).toEqual(['1 z', '3 x']);
    table.write(json({ op: 't', source: {} }));
    expect([table.keys(), table.refused]).toEqual([[], []]);
  });

  test.each([
    [{ kind: 'append', keys: [], delete_when: undefined }, 'replace', /only for keyed tables/],
    [{ replace: { scope: ['Size'] } }, 'replace.scope.0', /Size is not in table.keys/],
    [{ replace: { scope: ['s', 's'] } }, 'replace.scope.1', /there twice/],
    [
      { replace: { scope: ['Price'] } },
      'replace.scope.0',
      /comes from item\[0\], but a snapshot may have no items/,
    ],
    [{ replace: { when: { 'item.x': 1 }, scope: 's' } }, 'replace.when.item.x', /reads an item/],
    [
      { replace: { when: { 'envelope.x': 1 }, scope: 's' } },
      'replace.when.envelope.x',
      /needs value.envelope/,
    ],
  ])('%j is a mistake', (change, path, message) => {
    const mistakes = checkMapping(specOf({ ...BOOK, ...change }));
    expect(mistakes.map((each) => [each.path.join('.'), each.message])).toEqual([
      [path, expect.stringMatching(message)],
    ]);
  });

  test('a row that another partition has outdated does not make its batch ask for the keys', () => {
    const spec = specOf({ keys: ['id'], columns: { id: 'int' } });
    const batch = new Batch(tableHeader(spec));
    mapAll(new MessageDecoder([spec]), [batch], ['{"id":1}']);
    const { adds } = batch.reduce(undefined, ({ ops }) => ops.setOperation(0, Operation.Outdated));
    expect([adds.length, batch.deletesScopes]).toEqual([0, false]);
  });

  test('keys that were read back are spelled as they were written', () => {
    const headers = ['a', 'b', 'c'].map((name) => ({ name, type: { name: 'decimal' } }));
    const read = rowsFromObjects(headers, [
      { a: '1E+2', b: '61.5', c: '1E+2' },
      { a: '0.5', b: '0' },
    ]);
    expect(rowsToObjects(respellKeys(read, ['a', 'b'], [{ name: 'b', scale: 2 }]))).toEqual([
      { a: '100', b: '61.50', c: '1E+2' },
      { a: '0.5', b: '0.00', c: null },
    ]);
  });
});

describe("a delete's version", () => {
  const config = {
    keys: ['id'],
    version: 'v',
    delete_when: { 'value.gone': true },
    columns: { id: 'string', v: 'int' },
  };
  const set = (v, id = 'a') => json({ id, v });
  const gone = (v, id = 'a') => json({ id, v, gone: true });
  const HOUR = 3_600_000;

  test('keeps a lower one out for an hour at least, and not for ever', () => {
    const table = tableOf(config);
    table.clock.time = 0.99 * HOUR;
    table.write(set(5), gone(7), set(6));
    table.clock.time += HOUR;
    table.readBack();
    table.write(set(6));
    expect(table.keys()).toEqual([]);
    table.clock.time += 2 * HOUR;
    table.write(set(6));
    expect(table.keys()).toEqual(['a']);
  });

  test('counts for the next batch at once, and is forgotten with a batch that was not written', () => {
    const table = tableOf(config);
    table.fold(gone(7));
    expect(table.fold(set(6)).adds.length).toBe(0);
    table.readBack();
    expect(table.write(set(6)).adds.length).toBe(1);
  });

  test('gives way to later ones when they take too much memory', () => {
    const table = tableOf(config);
    const idOf = (n) => `${n}`.padEnd(2 ** 20, '.');
    for (let n = 0; n < 40; n++) table.write(gone(7, idOf(n)));
    table.write(set(6, idOf(0)), set(6, idOf(25)), set(6, idOf(39)));
    expect(table.keys().map((id) => Number.parseInt(id, 10))).toEqual([0]);
  });
});

describe('a Debezium truncate', () => {
  const config = { envelope: 'debezium', keys: ['id'], columns: { id: 'int' } };
  const byTopic = { keys: ['t', 'id'], columns: { id: 'int', t: { type: 'string', from: 'topic' } } };
  const versioned = {
    version: 'lsn',
    columns: { id: 'int', lsn: { type: 'long', from: 'envelope.source.lsn' } },
  };
  const create = (id, lsn = 1, topic = 'test') => ({
    topic,
    key: 'k',
    value: json({ op: 'c', after: { id }, source: { lsn } }),
  });
  const truncate = (lsn = 1, topic = 'test') => ({ topic, value: json({ op: 't', source: { lsn } }) });

  test('deletes the rows before it and no later one, also where only keyed messages pass', () => {
    const table = tableOf({ ...config, where: { key: 'k' }, partitions: { test: 1 } });
    table.write(create(1), create(2));
    table.write(create(3), truncate(), create(2), create(4));
    expect(table.keys()).toEqual(['2', '4']);
  });

  test("deletes only its own topic's rows", () => {
    const table = tableOf({ ...config, ...byTopic, partitions: { a: 1, b: 3 } });
    table.write(create(1, 1, 'a'), create(1, 1, 'b'), truncate(2, 'a'));
    expect(table.keys()).toEqual(['b 1']);
  });

  test('goes by the version among partitions, and tells when that is not enough', () => {
    const table = tableOf({ ...config, ...versioned, partitions: { test: 2 } });
    table.write(create(1, 1), create(2, 6), truncate(5), create(3, 2));
    table.clock.time += 10 * 3_600_000;
    expect(table.write(create(4, 4), create(5, 7)).hasTruncateTie).toBe(false);
    expect(table.keys()).toEqual(['2', '5']);
    expect(table.write(create(6, 5)).hasTruncateTie).toBe(true);
    expect(table.write(truncate(7)).hasTruncateTie).toBe(true);
  });

  const ownVersion = { version: 'v', columns: { id: 'int', v: { type: 'int', from: 'value.id' } } };
  const routed = {
    keys: ['t', 'id'],
    columns: { id: 'int', t: { type: 'string', from: 'key.__dbz__physicalTableIdentifier', default: '' } },
  };
  test.each([
    [{ partitions: { test: 2 } }, /several partitions.*table.version/],
    [{ partitions: { test: 2 }, ...ownVersion }, /several partitions/],
    [
      { partitions: { test: 1, other: 1 } },
      /other topics' rows; add a column from topic to table.keys, and run/,
    ],
    [{ partitions: { test: 1, ofOtherGroup: 1 }, where: { topic: 'test' } }, /other topics' rows/],
    [{ captures: ['table'] }, /other topics' rows.*journal/],
    [routed, /several source tables/],
    [{ keys: [] }, /only a keyed table/],
  ])('is refused with %j', (change, reason) => {
    const kind = change.keys?.length === 0 ? 'append' : 'keyed';
    const { rows, refused } = run({ ...config, ...change, kind }, [create(1), truncate()]);
    expect([rows.length, refused]).toEqual([1, [expect.stringMatching(reason)]]);
  });

  describe('that names its table', () => {
    const source = { db: 'shop', schema: 'public', table: 'order lines' };
    const pinned = { 'envelope.source.schema': 'public', 'envelope.source.table': 'order lines' };
    const bySource = {
      keys: ['s', 't', 'id'],
      columns: {
        id: 'int',
        s: { type: 'string', from: 'envelope.source.schema' },
        t: { type: 'string', from: 'envelope.source.table' },
      },
    };
    const OWN = 'pg.public.order_lines';
    const log = (topic) => [{ topic, partition: 0 }, { partitionCounts: new Map([[topic, 1]]) }];
    const queue = (topic) => [{ topic }, {}];
    const event = (at, op, from) => ({ ...at, value: json({ op, after: { id: 1 }, source: from }) });

    test.each([
      ['a topic of any name', log('all'), {}, /other source tables' rows.*table.keys, and run/],
      ['a topic for all schemas', log('pg.order_lines'), {}, /other source tables/],
      ['a topic with a longer name', log(`${OWN}_all`), {}, /other source tables/],
      ['a topic that only keys filter', log('all'), { where: { key: { not: 'x' } } }, /other source tables/],
      ['a queue', queue(''), {}, /other source tables' rows.*journal/],
      ['a queue with its routing key', queue(OWN), {}, /other source tables' rows.*journal/],
    ])('is refused from %s, also as the first message after a restart', (_name, [at, spec], change, why) => {
      const table = tableOf({ ...config, ...change }, spec);
      table.rows.set('1', { id: 1 });
      table.readBack();
      table.write(event(at, 't', source));
      expect([table.keys(), table.refused]).toEqual([['1'], [expect.stringMatching(why)]]);
    });

    test.each([
      ['its own topic', log(OWN), {}, source],
      ['its own topic, with no schema', log('my.shop.orders'), {}, { db: 'shop', table: 'orders' }],
      [
        'its own MQTT topic',
        [{ topic: 'public/order lines' }, { topicPatterns: [['public', 'order lines']] }],
        {},
        source,
      ],
      ['a queue whose routing key is a key', queue(OWN), byTopic, source],
      ['a queue that where limits', queue(''), { where: pinned }, source],
    ])('is applied from %s', (_name, [at, spec], change, from) => {
      const table = tableOf({ ...config, ...change }, spec);
      expect(table.write(event(at, 'c', from)).adds.length).toBe(1);
      table.write(event(at, 't', from));
      expect([table.keys(), table.refused]).toEqual([[], []]);
    });

    test('is applied where each decoder has to fetch its schema first', async () => {
      const spec = specOf(config);
      let fetches = 0;
      const decoder = (projection) => {
        const inner = spec.value.decoder(projection);
        let hasSchema = false;
        const decode = (...args) => {
          if (hasSchema) return inner.decode(...args);
          hasSchema = true;
          expect(++fetches).toBeLessThan(3);
          throw new NotReady(Promise.resolve());
        };
        return { decode };
      };
      const messages = ['c', 't'].map((op) => messageOf(event(log(OWN)[0], op, source)));
      const [, { deletes }] = await tryMapping({ ...spec, value: { decoder } }, messages);
      expect(deletes).toEqual([{ id: 1 }]);
    });

    test('spares the other tables of a shared topic', () => {
      const [at, spec] = log('all');
      const table = tableOf({ ...config, ...bySource }, spec);
      const others = [{ table: 'users' }, { schema: 'eu' }].map((each) => ({ ...source, ...each }));
      table.write(...[source, ...others].map((from) => event(at, 'c', from)), event(at, 't', source));
      expect([table.keys(), table.refused]).toEqual([['eu order lines 1', 'public users 1'], []]);
    });
  });

  test('is refused in a queue that has brought other topics, and in a replay', () => {
    expect(run(config, [create(1, 1, 'other'), truncate()]).refused).toEqual([
      expect.stringMatching(/other topics/),
    ]);
    const table = tableOf(config, { isReplay: true });
    table.write(create(1), truncate());
    expect([table.keys(), table.refused]).toEqual([['1'], [expect.stringMatching(/replayed truncate/)]]);
  });
});
