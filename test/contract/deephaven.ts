// What the runtime relies on in a DeephavenClient. The real server and the simulated one both run these tests.
import { describe, expect, test } from 'vitest';
import { ensureTable, type Lease, withLease } from '../../src/coordination/lease.ts';
import { type Clock, sleep } from '../../src/core/clock.ts';
import type { DeephavenClient } from '../../src/deephaven/api.ts';
import { Fenced, Refusal } from '../../src/deephaven/errors.ts';
import { differences } from '../../src/deephaven/fit.ts';
import type { ColumnHeader } from '../../src/table/header.ts';
import { positionColumns, positionPrefixes } from '../../src/table/position-columns.ts';
import { rowsFromObjects, rowsToObjects } from '../../src/table/rows.ts';
import { uniqueName } from '../support/names.ts';

export interface DeephavenUnderTest {
  readonly clock: Clock;
  /** A connected client that is closed when the test ends. */
  connect(): Promise<DeephavenClient>;
  /** The same, and its requests can be kept from the server until `release`. */
  connectHoldable(): Promise<{ client: DeephavenClient; hold(): void; release(): void }>;
  /** Kills the server, runs `whileDown`, and starts it again. */
  restart(whileDown: () => Promise<void>): Promise<void>;
  /** Texts for `runSetup` that act on a table with COLUMNS. The validator takes an Id from 0 to 10. */
  script(action: ScriptAction, table: string): string;
}

export type ScriptAction =
  'redefine' | 'delete' | 'null' | 'number' | 'validate' | 'filter' | 'fail' | 'slow';
/** How long the `slow` script takes. */
export const SLOW_SCRIPT_MS = 3000;

const COLUMNS = [
  { name: 'Id', type: { name: 'int' } },
  { name: 'Text', type: { name: 'string' } },
] as const;
const POSITION = positionColumns('Kafka');
const never = new AbortController().signal;

const range = (length: number, from = 0) => Array.from({ length }, (_, index) => from + index);
const numbered = (...ids: number[]) => ids.map((Id) => ({ Id, Text: `row ${Id}` }));
const at = (KafkaTopic, KafkaPartition, KafkaOffset) => ({ KafkaTopic, KafkaPartition, KafkaOffset });
const failureOf = (promise: Promise<unknown>) =>
  promise.then(
    () => Promise.reject(new Error('It did not fail')),
    (error) => error,
  );

async function create(client: DeephavenClient, kind, columns: readonly ColumnHeader[] = COLUMNS) {
  const name = uniqueName(kind);
  await client.createTable({ name, kind, keys: kind === 'keyed' ? ['Id'] : [], columns });
  return name;
}

async function barrier(client: DeephavenClient) {
  const name = await create(client, 'keyed');
  await client.addObjects(name, COLUMNS, numbered(0), 3);
}

async function idsIn(client: DeephavenClient, name: string) {
  await barrier(client);
  return (await client.readObjects(name, COLUMNS)).map(({ Id }) => Id);
}

export function deephavenContract(hasConsole: boolean, under: () => DeephavenUnderTest): void {
  const connect = () => under().connect();
  const pause = (delayMs: number) => sleep(under().clock, delayMs);
  const run = (client, action: ScriptAction, name: string, signal = never) =>
    client.runSetup(name, under().script(action, name), signal);
  const until = async (check: () => boolean) => {
    for (let tries = 0; tries < 1000 && !check(); tries++) await pause(20);
    expect(check()).toBe(true);
  };

  describe('tables', () => {
    test.each(['keyed', 'append', 'blink'] as const)('describes a new %s table', async (kind) => {
      const client = await connect();
      const header = {
        name: uniqueName(),
        kind,
        keys: kind === 'keyed' ? ['Id'] : [],
        columns: [...COLUMNS, ...POSITION],
      };
      const variable = uniqueName();
      await client.createTable(header, variable);
      const info = await client.describe(variable);
      expect(info).toMatchObject({ kind, keys: header.keys, size: 0, isReordered: kind !== 'append' });
      expect(differences(header, info)).toEqual([]);
      expect(positionPrefixes(info)).toEqual(['Kafka']);
      expect(await client.sizeOf(variable)).toBe(0);
      expect(await client.describe(header.name)).toBeUndefined();
      expect(await client.sizeOf(header.name)).toBeUndefined();
      expect((await client.heap()).maxBytes).toBeGreaterThan(2 ** 27);
    });

    test('reports a heap that counts garbage, until a console has had that collected', async () => {
      const client = await connect();
      const name = await create(client, 'append');
      const rows = range(2000).map((Id) => ({ Id, Text: String(Id).padEnd(10_000, 'x') }));
      expect(await client.collectGarbage(never)).toBe(hasConsole);
      await client.addObjects(name, COLUMNS, rows);
      await barrier(client);
      const { usedBytes, maxBytes } = await client.heap();
      expect(usedBytes).toBeGreaterThan(20e6);
      expect(usedBytes).toBeLessThan(maxBytes);
      await client.unbind([name]);
      await client.connect();
      if (!hasConsole) return;
      await client.collectGarbage(never);
      expect((await client.heap()).usedBytes).toBeLessThan(usedBytes - 15e6);
    });

    test('refuses a name that Deephaven would rewrite', async () => {
      const error = await failureOf(create(await connect(), 'append', [{ ...COLUMNS[0], name: 'PM2.5' }]));
      expect(error).toMatchObject({ code: 'ILLEGAL_NAME', retry: false });
    });

    test('replaces whole rows by key, lets the last of a batch win, and deletes', async () => {
      const client = await connect();
      const name = await create(client, 'keyed');
      await client.addObjects(name, COLUMNS, [...numbered(1, 2, 3), { Id: null, Text: 'no key' }]);
      await client.deleteObjects(name, [COLUMNS[0]], [{ Id: 1 }, { Id: 3 }, { Id: 9 }]);
      await client.addObjects(name, COLUMNS.toReversed(), [
        { Id: 1, Text: 'a' },
        { Id: 1, Text: 'b' },
        { Id: 2 },
      ]);
      await client.addObjects(name, COLUMNS, []);
      await barrier(client);
      expect(await client.readObjects(name, COLUMNS)).toEqual([
        { Id: 1, Text: 'b' },
        { Id: 2, Text: null },
        { Id: null, Text: 'no key' },
      ]);
      expect(await client.sizeOf(name)).toBe(3);
    });

    test('gives values back in their plain form, and null for a column that the table lacks', async () => {
      const client = await connect();
      const types = ['long', 'instant', 'double', 'boolean'];
      const columns = types.map((name, index) => ({ name: `C${index}`, type: { name } })) as ColumnHeader[];
      const name = await create(client, 'append', columns);
      await client.addObjects(name, columns, [{ C0: 5, C1: 7n, C2: 0.5, C3: true, Other: 1 }]);
      await barrier(client);
      expect(await client.readObjects(name, [...columns, COLUMNS[0]])).toEqual([
        { C0: 5n, C1: 7n, C2: 0.5, C3: true, Id: null },
      ]);
    });

    test('applies uploads in the order of their Adds, once each, as they were when uploaded', async () => {
      const client = await connect();
      const name = await create(client, 'append');
      const rows = rowsFromObjects(COLUMNS, numbered(1));
      const first = await client.upload(rows);
      rows.clear();
      await client.add(name, rowsFromObjects(COLUMNS, numbered(2, 3)));
      await client.add(name, first);
      await first.release();
      expect(await failureOf(client.add(name, first))).toMatchObject({
        code: 'DEEPHAVEN_ERROR',
        retry: true,
      });
      await barrier(client);
      const read = [];
      for await (const batch of client.read(name, COLUMNS)) read.push(...rowsToObjects(batch));
      expect(read).toEqual(numbered(2, 3, 1));
    });

    test('adds one upload several times, and shows each write once the next is answered', async () => {
      const [client, reader] = [await connect(), await connect()];
      const name = await create(client, 'append');
      for (const round of range(8)) {
        await client.addObjects(name, COLUMNS, numbered(round), 2);
        expect((await reader.readObjects(name, COLUMNS)).at(-1)?.Id).toBe(round);
      }
      expect(await idsIn(client, name)).toEqual(range(8).flatMap((id) => [id, id]));
    });

    test('reads the rows that a filter names, and takes its values as text', async () => {
      const client = await connect();
      const name = await create(client, 'keyed');
      const texts = ['a', 'A', '#a$', '`, "\\', null];
      await client.addObjects(
        name,
        COLUMNS,
        texts.map((Text, Id) => ({ Id, Text })),
        2,
      );
      const idsWith = async (...values) =>
        (await client.readObjects(name, COLUMNS, { column: 'Text', values })).map(({ Id }) => Id);
      expect(await idsWith('a', texts[2], texts[3])).toEqual([0, 2, 3]);
      expect(await idsWith('b')).toEqual([]);
      await client.unbind([name]);
      await expect(idsWith('a')).rejects.toThrow(Fenced);
    });

    test('is fenced by a table of another shape', async () => {
      const client = await connect();
      const name = await create(client, 'append');
      const widened = [{ name: 'Id', type: { name: 'long' } }, COLUMNS[1]] as const;
      await expect(client.addObjects(name, [COLUMNS[0]], numbered(1))).rejects.toThrow(Fenced);
      await expect(client.addObjects(name, widened, numbered(1))).rejects.toThrow(Fenced);
      await expect(client.deleteObjects(name, [COLUMNS[0]], numbered(1))).rejects.toThrow(Fenced);
      expect(await idsIn(client, name)).toEqual([]);
    });
  });

  describe('variables', () => {
    test.each(['keyed', 'append', 'blink'])('fences only the unbound alias of a %s table', async (kind) => {
      const client = await connect();
      const name = await create(client, kind);
      const [old, next] = [uniqueName(), uniqueName()];
      for (const alias of [old, next]) await client.bind(alias, name);
      const uploaded = await client.upload(rowsFromObjects(COLUMNS, numbered(1)));
      await (await connect()).unbind([old, uniqueName()]);
      await expect(client.add(old, uploaded)).rejects.toThrow(Fenced);
      await client.addObjects(next, COLUMNS, numbered(2));
      expect([await client.describe(old), await client.sizeOf(old)]).toEqual([undefined, undefined]);
      if (kind !== 'blink') expect(await idsIn(client, name)).toEqual([2]);
    });

    test('throws Fenced for a variable that is missing or unbound, whatever the call', async () => {
      const client = await connect();
      const unbound = await create(client, 'append', POSITION);
      await client.unbind([unbound]);
      await client.unbind([unbound]);
      await expect(client.bind(uniqueName(), uniqueName())).rejects.toThrow(Fenced);
      for (const name of [uniqueName(), unbound]) {
        await expect(client.addObjects(name, POSITION, [at('a', 0, 0)])).rejects.toThrow(Fenced);
        await expect(client.deleteObjects(name, POSITION, [at('a', 0, 0)])).rejects.toThrow(Fenced);
        await expect(client.readObjects(name, POSITION)).rejects.toThrow(Fenced);
        await expect(client.trackOffsets(uniqueName(), name, 'Kafka')).rejects.toThrow(Fenced);
        await expect(client.trackedOffsets(name, 'Kafka')).rejects.toThrow(Fenced);
        await expect(client.summarizeOffsets(name, 'Kafka')).rejects.toThrow(Fenced);
        await expect(client.readOffsets(name, 'Kafka', 0)).rejects.toThrow(Fenced);
      }
    });

    test('still answers OK through an alias when the name has moved on', async () => {
      const client = await connect();
      const name = await create(client, 'append');
      const alias = uniqueName();
      await client.bind(alias, name);
      expect(await client.isSameTable(alias, name)).toBe(true);
      await client.createTable({ name, kind: 'append', keys: [], columns: COLUMNS });
      await client.addObjects(alias, COLUMNS, numbered(1));
      await client.addObjects(name, COLUMNS, numbered(2));
      expect([await idsIn(client, alias), await idsIn(client, name)]).toEqual([[1], [2]]);
      expect(await client.isSameTable(alias, name)).toBe(!hasConsole);
      expect(await client.sharesInputTable(alias, name)).toBe(false);
    });

    test(`watches ${hasConsole ? 'its variables' : 'in silence'} until the signal or the session ends`, async () => {
      const [client, other] = [await connect(), await connect()];
      const name = await create(client, 'append');
      const stop = new AbortController();
      let calls = 0;
      let ended = 0;
      void client.watch([name], () => calls++, stop.signal).then(() => ended++);
      void client.watch([], () => {}, never).then(() => ended++);
      await until(() => calls === Number(hasConsole));
      await barrier(other);
      expect(calls).toBe(Number(hasConsole));
      await other.unbind([name]);
      await barrier(other);
      await until(() => (hasConsole ? calls > 1 : calls === 0));
      expect(ended).toBe(0);
      stop.abort();
      await until(() => ended === 1);
      await client.connect();
      await until(() => ended === 2);
    });
  });

  describe('offsets', () => {
    const rows = [at('a', 0, 5), at('a', 1, 9), at(null, null, null), at('a', 0, 7), at('a', 0, 2)];
    const summary = new Map([
      ['a/0', { highest: 7, last: 2 }],
      ['a/1', { highest: 9, last: 9 }],
    ]);

    test('are summarized, and read from any row on', async () => {
      const client = await connect();
      const columns = [...COLUMNS, ...POSITION];
      const name = await create(client, 'append', columns);
      expect(await client.readOffsets(name, 'Kafka', 0)).toEqual(new Map());
      await client.addObjects(name, columns, rows);
      await barrier(client);
      expect(await client.summarizeOffsets(name, 'Kafka')).toEqual(summary);
      const from = async (row) => Object.fromEntries(await client.readOffsets(name, 'Kafka', row));
      expect(await from(0)).toEqual({ 'a/0': [5, 7, 2], 'a/1': [9] });
      expect(await from(2)).toEqual({ 'a/0': [7, 2] });
      expect([await from(5), await from(2 ** 40)]).toEqual([{}, {}]);
      await expect(client.readOffsets(name, 'Other', 0)).rejects.toMatchObject({ code: 'DEEPHAVEN_ERROR' });
    });

    test('of a blink table are tracked from then on, beyond the session and the name', async () => {
      const client = await connect();
      const name = await create(client, 'blink', POSITION);
      await client.addObjects(name, POSITION, [at('earlier', 0, 1)]);
      await barrier(client);
      await barrier(client);
      const tracker = uniqueName();
      await client.trackOffsets(tracker, name, 'Kafka');
      await client.connect();
      for (const row of rows) await client.addObjects(name, POSITION, [row]);
      await barrier(client);
      expect(await client.trackedOffsets(tracker, 'Kafka')).toEqual(summary);
      await client.unbind([name]);
      expect(await client.trackedOffsets(tracker, 'Kafka')).toEqual(summary);
    });
  });

  describe('sessions', () => {
    test('end with their uploads, tokens and calls under way', async () => {
      const client = await connect();
      const name = await create(client, 'append');
      const upload = await client.upload(rowsFromObjects(COLUMNS, numbered(1)));
      const token = await client.createToken('abc');
      await client.connect();
      const disconnected = { code: 'DEEPHAVEN_DISCONNECTED', retry: true };
      expect(await failureOf(client.add(name, upload))).toMatchObject(disconnected);
      expect(await failureOf(token.publish(name))).toMatchObject(disconnected);
      expect(await idsIn(client, name)).toEqual([]);
      const running = failureOf(client.heap());
      await client.close();
      expect(await running).toMatchObject(disconnected);
      expect(await failureOf(client.describe(name))).toMatchObject(disconnected);
    });

    test('give a shared ticket to the first that publishes', async () => {
      const tokens = [await (await connect()).createToken('a1'), await (await connect()).createToken('b2')];
      const ticket = uniqueName();
      expect(await tokens[0].read(ticket)).toBeUndefined();
      const won = await Promise.all(tokens.map((token) => token.publish(ticket)));
      expect(won.toSorted()).toEqual([false, true]);
      tokens[won.indexOf(true)].release();
      expect(await tokens[won.indexOf(false)].read(ticket)).toBe(won[0] ? 'a1' : 'b2');
    });
  });

  describe('leases', () => {
    const leased = <Result>(client, subject, make: (lease: Lease) => Promise<Result>, signal?: AbortSignal) =>
      withLease(client, under().clock, subject, { find: async () => undefined, make }, signal);

    test('are held by one at a time, also many in a row', async () => {
      const subject = uniqueName();
      const holders: number[] = [];
      const work = async (client, id) => {
        for (const _ of range(4)) {
          await leased(client, subject, async (lease) => {
            holders.push(id);
            await pause(10);
            await lease.confirm();
            return holders.push(id);
          });
        }
      };
      await Promise.all((await Promise.all(range(3).map(connect))).map(work));
      expect(holders).toHaveLength(24);
      expect(holders.filter((id, index) => id !== holders[index ^ 1])).toEqual([]);
    });

    test('let one of several create a table, and never overwrite one that does not fit', async () => {
      const header = { name: uniqueName(), kind: 'append', keys: [], columns: COLUMNS } as const;
      const clients = await Promise.all(range(4).map(connect));
      await Promise.all(
        clients.map(async (client, id) => {
          await ensureTable(client, under().clock, header);
          await client.addObjects(header.name, COLUMNS, numbered(id));
        }),
      );
      const misfit = await failureOf(
        ensureTable(clients[0], under().clock, { ...header, columns: [COLUMNS[0]] }),
      );
      expect(misfit).toMatchObject({ code: 'TABLE_MISFIT', retry: false });
      expect((await idsIn(clients[0], header.name)).toSorted()).toEqual(range(4));
    });

    test('pass on after a failure, and stop waiting at the signal', async () => {
      const [client, other, subject] = [await connect(), await connect(), uniqueName()];
      const failing = leased(client, subject, async () => {
        const stop = new AbortController();
        const waiting = leased(other, subject, async () => 'too early', stop.signal);
        await pause(100);
        stop.abort(new Error('told to stop'));
        return waiting;
      });
      await expect(failing).rejects.toThrow('told to stop');
      expect(await leased(other, subject, async () => 0)).toBe(0);
    });

    test.runIf(hasConsole)(
      'stay with a holder that lives, and are taken from one that falls silent',
      async () => {
        const { client, hold, release } = await under().connectHoldable();
        const [other, subject] = [await connect(), uniqueName()];
        const holding = leased(client, subject, async (lease) => {
          const rival = leased(other, subject, async () => 'taken');
          await pause(4500);
          await lease.confirm();
          hold();
          expect(await rival).toBe('taken');
          release();
          await lease.confirm();
          return 'kept';
        });
        await expect(holding).rejects.toMatchObject({ code: 'LEASE_LOST', retry: true });
      },
    );
  });

  describe.runIf(hasConsole)('scripts', () => {
    test('fail with a fatal error', async () => {
      const error = await failureOf(run(await connect(), 'fail', 'orders'));
      expect(error).toMatchObject({ code: 'SETUP_FAILED', retry: false });
      expect(error.message).toMatch(/orders.*no such sensor/);
    });

    test.each([
      ['redefine', { size: 0 }],
      ['delete', undefined],
      ['null', undefined],
    ] as const)('can %s a table, which its alias outlives and a watch hears', async (action, after) => {
      const client = await connect();
      const [name, alias] = [await create(client, 'append'), uniqueName()];
      await client.bind(alias, name);
      let calls = 0;
      void client.watch([name], () => calls++, never);
      await until(() => calls === 1);
      await run(client, action, name);
      await until(() => calls > 1);
      await client.addObjects(alias, COLUMNS, numbered(1));
      expect(await idsIn(client, alias)).toEqual([1]);
      expect(await client.describe(name)).toEqual(after && expect.objectContaining(after));
      expect(await client.isSameTable(alias, name)).toBe(false);
      expect(await client.sharesInputTable(alias, name)).toBe(false);
    });

    test('can take a name for something else', async () => {
      const client = await connect();
      const name = await create(client, 'append');
      await run(client, 'number', name);
      expect(await failureOf(client.describe(name))).toMatchObject({ code: 'NOT_A_TABLE', retry: false });
      expect(await client.sizeOf(name)).toBeUndefined();
      await expect(client.addObjects(name, COLUMNS, numbered(1))).rejects.toThrow(Fenced);
      await expect(client.readObjects(name, COLUMNS)).rejects.toThrow(Fenced);
    });

    test('can put a filter before a table, which writes pass through', async () => {
      const client = await connect();
      const [name, alias] = [await create(client, 'append'), uniqueName()];
      await client.bind(alias, name);
      await run(client, 'filter', name);
      await client.addObjects(name, COLUMNS, numbered(1, 20));
      expect([await idsIn(client, alias), await idsIn(client, name)]).toEqual([[1, 20], [1]]);
      expect([await client.isSameTable(alias, name), await client.sharesInputTable(alias, name)]).toEqual([
        false,
        true,
      ]);
    });

    test('can put a validator before a table, which refuses whole batches', async () => {
      const client = await connect();
      const [name, alias] = [await create(client, 'append'), uniqueName()];
      await client.bind(alias, name);
      await run(client, 'validate', name);
      const refusal = await failureOf(client.addObjects(name, COLUMNS, numbered(11, 5, 12)));
      expect(refusal).toBeInstanceOf(Refusal);
      expect(refusal.rows).toMatchObject([{ row: 0 }, { row: 2 }]);
      const overflow = await failureOf(client.addObjects(name, COLUMNS, numbered(...range(1000, 11))));
      expect(overflow.code === 'WRITE_CANCELLED' ? [] : overflow.rows).toEqual([]);
      await client.connect();
      await client.addObjects(name, COLUMNS, numbered(5));
      await client.addObjects(alias, COLUMNS, numbered(20));
      expect(await idsIn(client, name)).toEqual([5, 20]);
      expect([await client.isSameTable(alias, name), await client.sharesInputTable(alias, name)]).toEqual([
        false,
        false,
      ]);
    });

    test('hold up writes and publishing, of which only a queued write outlives its session', async () => {
      const [client, user] = [await connect(), await connect()];
      const [name, blink, alias] = [
        await create(client, 'append'),
        await create(client, 'blink'),
        uniqueName(),
      ];
      const script = run(user, 'slow', name);
      await pause(SLOW_SCRIPT_MS / 5);
      const queued = failureOf(client.addObjects(name, COLUMNS, numbered(1)));
      const publishing = failureOf(client.bind(alias, name));
      await client.addObjects(blink, COLUMNS, numbered(1));
      expect(await (await client.createToken('abc')).publish(name)).toBe(true);
      await pause(SLOW_SCRIPT_MS / 10);
      await client.connect();
      expect(await Promise.all([queued, publishing])).toMatchObject(
        range(2).map(() => ({ code: 'DEEPHAVEN_DISCONNECTED' })),
      );
      await script;
      expect(await idsIn(client, name)).toEqual([1]);
      expect(await client.describe(alias)).toBeUndefined();
    });

    test('are given up at the signal', async () => {
      const stop = new AbortController();
      const running = run(await connect(), 'slow', 'orders', stop.signal);
      await pause(50);
      stop.abort(new Error('told to stop'));
      await expect(running).rejects.toThrow('told to stop');
    });
  });

  describe.runIf(!hasConsole)('without a console', () => {
    test('a setup is a fatal error', async () => {
      const error = await failureOf((await connect()).runSetup('orders', 'x = 1', never));
      expect(error).toMatchObject({ code: 'NO_CONSOLE', retry: false });
    });

    test('a restart ends sessions and watches, and forgets tables and tickets', async () => {
      const [client, idle] = [await connect(), await connect()];
      const name = await create(client, 'keyed');
      await (await client.createToken('abc')).publish(name);
      const watching = idle.watch([name], () => {}, never);
      await barrier(idle);
      await under().restart(async () => {
        await watching;
        expect(await failureOf(client.connect())).toMatchObject({
          code: 'DEEPHAVEN_UNAVAILABLE',
          retry: true,
        });
      });
      await pause(1500);
      expect(await failureOf(idle.describe(name))).toMatchObject({ code: 'SESSION_ENDED', retry: true });
      await client.connect();
      expect(await client.describe(name)).toBeUndefined();
      expect(await (await client.createToken('abc')).read(name)).toBeUndefined();
    });
  });
}
