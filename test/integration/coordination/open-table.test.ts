import { beforeAll, describe, expect, test, vi } from 'vitest';
import { takeOver, withExclusiveAccess } from '../../../src/coordination/fencing.ts';
import { ensureTable } from '../../../src/coordination/lease.ts';
import { dropTable } from '../../../src/coordination/open-table.ts';
import { CHECKPOINTS } from '../../../src/coordination/records.ts';
import { systemClock } from '../../../src/core/clock.ts';
import { Fenced, Refusal } from '../../../src/deephaven/errors.ts';
import { rowsFromObjects } from '../../../src/table/rows.ts';
import type { Deephaven as Server } from '../../services/deephaven.ts';
import { sharedDeephaven } from '../../services/shared.ts';
import { eventually } from '../../support/eventually.ts';
import { uniqueName } from '../../support/names.ts';
import { type Reader, readerOf } from '../../support/reader.ts';
import {
  COLUMNS,
  connected,
  failureOf,
  newAlias,
  newHeader,
  numbered,
  open,
  range,
  redefining,
  takeScope,
  validating,
  WITH_POSITION,
} from '../deephaven/fixture.ts';

let server: Server;
let reader: Reader;
beforeAll(async () => {
  server = await sharedDeephaven();
  reader = await readerOf(server);
});

async function opened(kind, request = {}, columns = COLUMNS) {
  const client = await connected(server.config);
  const header = newHeader(kind, columns);
  return { client, header, name: header.name, table: await open(client, header, request) };
}

const counting = (name) => `${name}_runs = globals().get("${name}_runs", 0) + 1`;
const noticed = (table) =>
  eventually(() => expect(table.check()).rejects.toMatchObject({ code: 'TABLE_REPLACED', retry: true }));
const listed = async (name) => (await reader.tables()).filter((variable) => variable.includes(name));

describe('the first open', () => {
  test('is made by one of several, while the others wait out its slow setup', async () => {
    const header = newHeader('keyed');
    const clients = await Promise.all(range(4).map(() => connected(server.config)));
    const setup = `import time\ntime.sleep(6)\n${counting(header.name)}`;
    const handles = await Promise.all(clients.map((client) => open(client, header, { setup })));
    expect(await reader.evaluate(`${header.name}_runs`)).toBe(1);
    expect(handles.filter(({ isNew }) => isNew)).toHaveLength(1);
    const { epoch, anchor, server: life } = handles[0];
    for (const each of handles)
      expect(each).toMatchObject({ epoch, anchor, server: life, startedEmpty: true });
  });

  test("stops with the server's message when setup fails, and runs setup again next time", async () => {
    const client = await connected(server.config);
    const header = newHeader('append');
    const error = await failureOf(open(client, header, { setup: 'raise ValueError("no such sensor")' }));
    expect(error).toMatchObject({ code: 'SETUP_FAILED', retry: false });
    expect(error.message).toMatch(/^[^\n]*line 1.*ValueError: no such sensor$/);
    await open(client, header, { setup: counting(header.name) });
    await open(client, header, { setup: counting(header.name) });
    expect(await reader.evaluate(`${header.name}_runs`)).toBe(1);
  });

  test('writes to what setup has made of the name', async () => {
    const client = await connected(server.config);
    const header = newHeader('keyed');
    const table = await open(client, header, { setup: validating(header.name) });
    await expect(client.add(await newAlias(table), numbered([11]))).rejects.toThrow(Refusal);
  });

  test('waits for a table that a script owns, until it is told to stop', async () => {
    const client = await connected(server.config);
    const header = newHeader('keyed');
    const stop = new AbortController();
    const onWait = () => stop.abort(new Error('stopped'));
    await expect(open(client, header, { create: false, onWait }, stop.signal)).rejects.toThrow('stopped');

    const waiting = vi.fn();
    const opening = open(client, header, { create: false, onWait: waiting });
    await eventually(() => expect(waiting).toHaveBeenCalledWith(expect.stringContaining(header.name)));
    await reader.script(redefining(header));
    expect(await opening).toMatchObject({ isNew: true, startedEmpty: true });
  });

  test('adopts a table with rows, and leaves alone what does not fit', async () => {
    const client = await connected(server.config);
    const header = newHeader('append');
    await ensureTable(client, systemClock, header);
    await client.add(header.name, numbered([1]));
    const wider = { ...header, columns: WITH_POSITION };
    await expect(open(client, wider)).rejects.toThrow('it has no column KafkaTopic');
    expect(await open(client, header)).toMatchObject({ isNew: true, startedEmpty: false });
    await expect(open(client, wider)).rejects.toMatchObject({ code: 'TABLE_MISFIT', retry: false });

    const name = uniqueName();
    await reader.script(`${name} = 5`);
    await expect(open(client, { ...header, name })).rejects.toMatchObject({ code: 'NOT_A_TABLE' });
  });

  test.each(['lambda', 'price$'])('takes the name %s, which a script cannot spell', async (name) => {
    const client = await connected(server.config);
    const header = { ...newHeader('keyed'), name };
    const { epoch } = await open(client, header);
    expect(await open(client, header)).toMatchObject({ epoch, isNew: false });
    await dropTable(client, systemClock, name);
    expect(await listed(name)).toEqual([]);
  });

  test('gives subscribers real maps, unions and encodings', async () => {
    const [string, double] = [{ name: 'string' }, { name: 'double' }];
    const columns = [
      COLUMNS[0],
      { name: 'Tags', type: { name: 'map', value: string }, export: 'map' },
      { name: 'Reading', type: { name: 'union', members: [string, double] } },
      { name: 'Site', type: string, export: 'dictionary' },
      { name: 'Line', type: string, export: 'run_end' },
    ];
    const { client, header, name, table } = await opened('keyed', {}, columns);
    const row = { Id: 1, Tags: new Map([['a', 'b']]), Reading: 1.5, Site: 'north', Line: 'x' };
    await client.add(table.anchor, rowsFromObjects(columns, [row]));
    await eventually(async () => expect(await reader.rows(name)).toEqual([row]));
    const types = (await reader.schema(name)).columns.map(({ arrowType }) => arrowType);
    expect(types.slice(3)).toEqual([expect.stringMatching(/^dictionary/), expect.stringMatching(/^run_end/)]);
    expect(client.log.lines.filter(({ level }) => level === 'warn')).toEqual([]);
    expect((await open(client, header)).isNew).toBe(false);
  });
});

describe('a table that changes', () => {
  test.each([
    ['append', 'redefined', redefining],
    ['keyed', 'redefined', redefining],
    ['blink', 'deleted', ({ name }) => `del ${name}`],
    ['append', 'set to None', ({ name }) => `${name} = None`],
  ])('begins a new epoch when an empty %s table is %s, and lets go of the old', async (kind, _, change) => {
    const { client, header, name, table } = await opened(kind);
    const alias = await newAlias(table);
    await table.check();
    const heard = vi.fn();
    table.onChange = heard;
    await reader.script(change(header));
    await eventually(() => expect(heard).toHaveBeenCalled());
    await noticed(table);

    const next = await open(client, header);
    expect(next).toMatchObject({ isNew: true, startedEmpty: true, server: table.server });
    expect(next.epoch).not.toBe(table.epoch);
    await expect(client.add(alias, numbered([1]))).rejects.toThrow(Fenced);
    expect((await listed(name)).sort()).toEqual([name, next.anchor].sort());
  });

  test('keeps the epoch of an append table that a script wraps, and writes through the wrapper', async () => {
    const { client, header, name, table } = await opened('append');
    await client.add(table.anchor, numbered([1]));
    await reader.script(validating(name));
    await noticed(table);
    const next = await open(client, header, { setup: 'raise Exception("must not run")' });
    expect(next).toMatchObject({ epoch: table.epoch, isNew: false, startedEmpty: true });
    await expect(client.add(await newAlias(next), numbered([11]))).rejects.toThrow(Refusal);
    expect(await next.check()).toBe(1);
  });

  test('is not suspected while writers add and delete, nor asked about by script', async () => {
    const { client, table } = await opened('keyed');
    await eventually(async () => {
      const run = vi.spyOn(client.console, 'run').mockClear();
      await table.check();
      expect(run).toHaveBeenCalled();
    });
    const run = vi.spyOn(client.console, 'run').mockClear();
    let writing = 2;
    const churn = async (writer, from) => {
      for (const round of range(40)) {
        const ids = range(1 + (round % 7), from);
        await writer.add(table.anchor, numbered(ids));
        await writer.delete(
          table.anchor,
          rowsFromObjects(
            [COLUMNS[0]],
            ids.map((Id) => ({ Id })),
          ),
        );
      }
      writing--;
    };
    const writers = Promise.all([churn(client, 0), churn(await connected(server.config), 100)]);
    const sizes = new Set();
    while (writing > 0) sizes.add(await Promise.race([table.check(), writers]));
    expect(sizes.size).toBeGreaterThan(2);
    expect(run).not.toHaveBeenCalled();
  });

  test('is still noticed after the session has been replaced', async () => {
    const client = await connected(server.config, 10);
    const header = newHeader('keyed');
    const table = await open(client, header);
    for (const _ of range(30)) await table.checkpoints.nextCycle();
    await reader.script(redefining(header));
    await noticed(table);
  });

  test('can be dropped, which fences its writers', async () => {
    const { client, header, name, table } = await opened('blink', {}, WITH_POSITION);
    const alias = await newAlias(table);
    await table.checkpoints.write([{ kind: 'subscription', epoch: table.epoch, name: 's' }]);
    await dropTable(await connected(server.config), systemClock, name);
    expect(await listed(name)).toEqual([]);
    await expect(client.add(alias, numbered([1]))).rejects.toThrow(Fenced);
    await noticed(table);
    const next = await open(client, { ...header, kind: 'append', columns: COLUMNS });
    expect(next.isNew).toBe(true);
    expect((await next.checkpoints.read()).all.map(({ kind }) => kind).sort()).toEqual(['server', 'table']);
  });
});

describe('writers and their checkpoints', () => {
  test.each(['append', 'blink'])(
    'leave the highest offsets of a %s table, also for a later process',
    async (kind) => {
      const { client, header, table } = await opened(kind, {}, WITH_POSITION);
      const at = (KafkaTopic, KafkaPartition, KafkaOffset) => ({ KafkaTopic, KafkaPartition, KafkaOffset });
      for (const objects of [
        [at('a', 0, 2 ** 40), at('a', 1, 0), at('b', 0, null)],
        [at('a', 0, 7), at(null, null, null)],
      ]) {
        await client.add(table.anchor, rowsFromObjects(WITH_POSITION, objects));
      }
      await client.close();
      const later = await open(await connected(server.config), header);
      await later.checkpoints.barrier();
      expect(Object.fromEntries(await later.summarizeOffsets('Kafka'))).toEqual({
        'a/0': { highest: 2 ** 40, last: expect.any(Number) },
        'a/1': { highest: 0, last: 0 },
      });
    },
  );

  test('are fenced, rows and checkpoints alike, by a writer whose scope overlaps', async () => {
    const { client, name, table } = await opened('append');
    const [former, beside] = [await takeScope(table, ['a/0', 'a/1']), await takeScope(table, ['a/2'])];
    const stale = takeScope(table, ['a/2'], () => Promise.reject(new Error('no longer the owner')));
    await expect(stale).rejects.toThrow('no longer the owner');
    const successor = await takeScope(table, ['a/1']);
    const checkpoint = { kind: 'subscription', epoch: table.epoch, name: 's' };
    await expect(client.add(former.variable, numbered([1]))).rejects.toThrow(Fenced);
    await expect(former.checkpoint([checkpoint])).rejects.toThrow(Fenced);
    for (const access of [beside, successor]) {
      await client.add(access.variable, numbered([1]));
      await access.checkpoint([checkpoint]);
      await access.release();
    }
    await eventually(async () => expect((await listed(name)).sort()).toEqual([name, table.anchor].sort()));
  });

  test('are kept out while another process has exclusive access', async () => {
    const { client, header, table } = await opened('append');
    const rival = await open(await connected(server.config), header);
    const earlier = await takeScope(table);
    const events = [];
    let waiting: Promise<unknown>;
    const work = async () => {
      await expect(client.add(earlier.variable, numbered([1]))).rejects.toThrow(Fenced);
      const takeover = {
        scope: ['all'],
        confirm: async () => events.push('takeover'),
        onWait: (why) => why && events.push('wait'),
      };
      waiting = takeOver(table, takeover, new AbortController().signal);
      await eventually(() => events.includes('wait'));
      events.push('done');
    };
    await withExclusiveAccess(rival, work, new AbortController().signal);
    await waiting;
    expect(events).toEqual(['wait', 'done', 'takeover']);
  });

  test.each([
    `del ${CHECKPOINTS.name}`,
    redefining({ name: CHECKPOINTS.name, kind: 'append' }),
    'del _bridge_anchor',
  ])('survive a script that takes a name of their table (%#)', async (script) => {
    const { client, header, name, table } = await opened('keyed');
    const checkpoint = { kind: 'subscription', epoch: table.epoch, name: '{"é"}' };
    await table.checkpoints.write([checkpoint]);
    await reader.script(script);
    await eventually(async () => {
      await table.check();
      expect(await reader.rows(CHECKPOINTS.name)).toContainEqual(
        expect.objectContaining({ TableName: name }),
      );
      expect((await table.checkpoints.read()).of('subscription')).toEqual([checkpoint]);
    });
    expect(await open(client, header)).toMatchObject({ isNew: false, server: table.server });
  });

  test('begin anew when their table is lost altogether', async () => {
    const { client, header, name, table } = await opened('keyed');
    await client.add(name, numbered([1]));
    await reader.script(`del ${CHECKPOINTS.name}, _bridge_anchor`);
    await expect(table.checkpoints.barrier()).rejects.toMatchObject({ code: 'CHECKPOINTS_LOST' });
    await noticed(table);
    expect(await open(client, header)).toMatchObject({ isNew: true, startedEmpty: false });
  });

  test('in another format are refused', async () => {
    const { client, name, table } = await opened('keyed');
    const row = { TableName: name, Stream: 's', FormatVersion: 3 };
    await client.add(CHECKPOINTS.name, rowsFromObjects(CHECKPOINTS.columns, [row]));
    await table.checkpoints.barrier();
    await expect(table.checkpoints.read()).rejects.toMatchObject({
      code: 'CHECKPOINT_VERSION',
      retry: false,
    });
  });
});
