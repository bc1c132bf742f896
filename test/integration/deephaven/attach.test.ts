import { beforeAll, describe, expect, test, vi } from 'vitest';
import { ensureTable } from '../../../src/coordination/lease.ts';
import { systemClock } from '../../../src/core/clock.ts';
import { dropTable } from '../../../src/deephaven/attach.ts';
import { CHECKPOINTS } from '../../../src/deephaven/checkpoints.ts';
import { Fenced, Refusal } from '../../../src/deephaven/errors.ts';
import { rowsFromObjects } from '../../../src/table/rows.ts';
import type { Deephaven as Server } from '../../services/deephaven.ts';
import { sharedDeephaven } from '../../services/shared.ts';
import { eventually } from '../../support/eventually.ts';
import { uniqueName } from '../../support/names.ts';
import { type Reader, readerOf } from '../../support/reader.ts';
import {
  attachTo,
  COLUMNS,
  connected,
  failureOf,
  newHeader,
  numbered,
  range,
  redefining,
  validating,
  WITH_POSITION,
} from './fixture.ts';

let server: Server;
let reader: Reader;
beforeAll(async () => {
  server = await sharedDeephaven();
  reader = await readerOf(server);
});

async function attached(kind, request = {}, columns = COLUMNS) {
  const client = await connected(server.config);
  const header = newHeader(kind, columns);
  return { client, header, name: header.name, attachment: await attachTo(client, header, request) };
}

const counting = (name) => `${name}_runs = globals().get("${name}_runs", 0) + 1`;
const noticed = (attachment) =>
  eventually(() => expect(attachment.check()).rejects.toMatchObject({ code: 'TABLE_REPLACED', retry: true }));
const listed = async (name) => (await reader.tables()).filter((variable) => variable.includes(name));

describe('the first attach', () => {
  test('is made by one of several, while the others wait out its slow setup', async () => {
    const header = newHeader('keyed');
    const clients = await Promise.all(range(4).map(() => connected(server.config)));
    const setup = `import time\ntime.sleep(6)\n${counting(header.name)}`;
    const attachments = await Promise.all(clients.map((client) => attachTo(client, header, { setup })));
    expect(await reader.evaluate(`${header.name}_runs`)).toBe(1);
    expect(attachments.filter(({ isNew }) => isNew)).toHaveLength(1);
    const { incarnation, anchor, server: life } = attachments[0];
    for (const each of attachments)
      expect(each).toMatchObject({ incarnation, anchor, server: life, startedEmpty: true });
  });

  test("stops with the server's message when setup fails, and runs setup again next time", async () => {
    const client = await connected(server.config);
    const header = newHeader('append');
    const error = await failureOf(attachTo(client, header, { setup: 'raise ValueError("no such sensor")' }));
    expect(error).toMatchObject({ code: 'SETUP_FAILED', retry: false });
    expect(error.message).toMatch(/^[^\n]*line 1.*ValueError: no such sensor$/);
    await attachTo(client, header, { setup: counting(header.name) });
    await attachTo(client, header, { setup: counting(header.name) });
    expect(await reader.evaluate(`${header.name}_runs`)).toBe(1);
  });

  test('writes to what setup has made of the name', async () => {
    const client = await connected(server.config);
    const header = newHeader('keyed');
    const attachment = await attachTo(client, header, { setup: validating(header.name) });
    await expect(client.add(await attachment.newAlias(), numbered([11]))).rejects.toThrow(Refusal);
  });

  test('waits for a table that a script owns, until it is told to stop', async () => {
    const client = await connected(server.config);
    const header = newHeader('keyed');
    const stop = new AbortController();
    const onWait = () => stop.abort(new Error('stopped'));
    await expect(attachTo(client, header, { create: false, onWait }, stop.signal)).rejects.toThrow('stopped');

    const waiting = vi.fn();
    const attaching = attachTo(client, header, { create: false, onWait: waiting });
    await eventually(() => expect(waiting).toHaveBeenCalledWith(expect.stringContaining(header.name)));
    await reader.script(redefining(header));
    expect(await attaching).toMatchObject({ isNew: true, startedEmpty: true });
  });

  test('adopts a table with rows, and leaves alone what does not fit', async () => {
    const client = await connected(server.config);
    const header = newHeader('append');
    await ensureTable(client, systemClock, header);
    await client.add(header.name, numbered([1]));
    const wider = { ...header, columns: WITH_POSITION };
    await expect(attachTo(client, wider)).rejects.toThrow('it has no column KafkaTopic');
    expect(await attachTo(client, header)).toMatchObject({ isNew: true, startedEmpty: false });
    await expect(attachTo(client, wider)).rejects.toMatchObject({ code: 'TABLE_MISFIT', retry: false });

    const name = uniqueName();
    await reader.script(`${name} = 5`);
    await expect(attachTo(client, { ...header, name })).rejects.toMatchObject({ code: 'NOT_A_TABLE' });
  });

  test.each(['lambda', 'price$'])('takes the name %s, which a script cannot spell', async (name) => {
    const client = await connected(server.config);
    const header = { ...newHeader('keyed'), name };
    const { incarnation } = await attachTo(client, header);
    expect(await attachTo(client, header)).toMatchObject({ incarnation, isNew: false });
    await dropTable(client, name);
    expect(await listed(name)).toEqual([]);
  });

  test('gives subscribers real maps, unions and encodings', async () => {
    const [string, double] = [{ name: 'string' }, { name: 'double' }];
    const columns = [
      COLUMNS[0],
      { name: 'Tags', type: { name: 'map', value: string } },
      { name: 'Reading', type: { name: 'union', members: [string, double] } },
      { name: 'Site', type: string, export: 'dictionary' },
      { name: 'Line', type: string, export: 'run_end' },
    ];
    const { client, header, name, attachment } = await attached('keyed', {}, columns);
    const row = { Id: 1, Tags: new Map([['a', 'b']]), Reading: 1.5, Site: 'north', Line: 'x' };
    await client.add(attachment.anchor, rowsFromObjects(columns, [row]));
    await eventually(async () => expect(await reader.rows(name)).toEqual([row]));
    const types = (await reader.schema(name)).columns.map(({ arrowType }) => arrowType);
    expect(types.slice(3)).toEqual([expect.stringMatching(/^dictionary/), expect.stringMatching(/^run_end/)]);
    expect(client.log.lines.filter(({ level }) => level === 'warn')).toEqual([]);
    expect((await attachTo(client, header)).isNew).toBe(false);
  });
});

describe('a table that changes', () => {
  test.each([
    ['append', 'redefined', redefining],
    ['keyed', 'redefined', redefining],
    ['blink', 'deleted', ({ name }) => `del ${name}`],
    ['append', 'set to None', ({ name }) => `${name} = None`],
  ])(
    'begins a new incarnation when an empty %s table is %s, and lets go of the old',
    async (kind, _, change) => {
      const { client, header, name, attachment } = await attached(kind);
      const alias = await attachment.newAlias();
      await attachment.check();
      const heard = vi.fn();
      attachment.onChange(heard);
      await reader.script(change(header));
      await eventually(() => expect(heard).toHaveBeenCalled());
      await noticed(attachment);

      const next = await attachTo(client, header);
      expect(next).toMatchObject({ isNew: true, startedEmpty: true, server: attachment.server });
      expect(next.incarnation).not.toBe(attachment.incarnation);
      await expect(client.add(alias, numbered([1]))).rejects.toThrow(Fenced);
      expect((await listed(name)).sort()).toEqual([name, next.anchor].sort());
    },
  );

  test('keeps the incarnation of an append table that a script wraps, and writes through the wrapper', async () => {
    const { client, header, name, attachment } = await attached('append');
    await client.add(attachment.anchor, numbered([1]));
    await reader.script(validating(name));
    await noticed(attachment);
    const next = await attachTo(client, header, { setup: 'raise Exception("must not run")' });
    expect(next).toMatchObject({ incarnation: attachment.incarnation, isNew: false, startedEmpty: true });
    await expect(client.add(await next.newAlias(), numbered([11]))).rejects.toThrow(Refusal);
    expect(await next.check()).toEqual({ size: 1 });
  });

  test('is not suspected while writers add and delete, nor asked about by script', async () => {
    const { client, attachment } = await attached('keyed');
    await eventually(async () => {
      const run = vi.spyOn(client.console, 'run').mockClear();
      await attachment.check();
      expect(run).toHaveBeenCalled();
    });
    const run = vi.spyOn(client.console, 'run').mockClear();
    let writing = 2;
    const churn = async (writer, from) => {
      for (const round of range(40)) {
        const ids = range(1 + (round % 7), from);
        await writer.add(attachment.anchor, numbered(ids));
        await writer.delete(
          attachment.anchor,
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
    while (writing > 0) sizes.add((await Promise.race([attachment.check(), writers])).size);
    expect(sizes.size).toBeGreaterThan(2);
    expect(run).not.toHaveBeenCalled();
  });

  test('is still noticed after the session has been replaced', async () => {
    const client = await connected(server.config, 10);
    const header = newHeader('keyed');
    const attachment = await attachTo(client, header);
    for (const _ of range(30)) await attachment.checkpoints.write(header.name, []);
    await reader.script(redefining(header));
    await noticed(attachment);
  });

  test('can be dropped, which fences its writers', async () => {
    const { client, header, name, attachment } = await attached('blink', {}, WITH_POSITION);
    const alias = await attachment.newAlias();
    await attachment.checkpoints.write(name, [{ stream: 's', incarnation: 'i', position: 1, note: '' }]);
    await dropTable(await connected(server.config), name);
    expect(await listed(name)).toEqual([]);
    await expect(client.add(alias, numbered([1]))).rejects.toThrow(Fenced);
    await noticed(attachment);
    const next = await attachTo(client, { ...header, kind: 'append', columns: COLUMNS });
    expect(next.isNew).toBe(true);
    expect(await next.checkpoints.read(name)).toEqual(new Map());
  });
});

describe('positions', () => {
  test.each(['append', 'blink'])(
    'are the highest offsets of a %s table, also for a later process',
    async (kind) => {
      const { client, header, attachment } = await attached(kind, {}, WITH_POSITION);
      const at = (KafkaTopic, KafkaPartition, KafkaOffset) => ({ KafkaTopic, KafkaPartition, KafkaOffset });
      for (const objects of [
        [at('a', 0, 2 ** 40), at('a', 1, 0), at('b', 0, null)],
        [at('a', 0, 7), at(null, null, null)],
      ]) {
        await client.add(attachment.anchor, rowsFromObjects(WITH_POSITION, objects));
      }
      await client.close();
      const later = await attachTo(await connected(server.config), header);
      await later.checkpoints.barrier(header.name);
      expect(Object.fromEntries(await later.offsets('Kafka'))).toEqual({
        'a/0': { highest: 2 ** 40, last: expect.any(Number) },
        'a/1': { highest: 0, last: 0 },
      });
    },
  );

  test('are fenced by alias, and only by an alias of that table', async () => {
    const { client, name, attachment } = await attached('append');
    const other = await attached('append');
    const [alias, kept, foreign] = [
      await attachment.newAlias(),
      await attachment.newAlias(),
      await other.attachment.newAlias(),
    ];
    for (const stored of [name, attachment.anchor, foreign, `${kept}'; del ${name} #`, alias, alias]) {
      await attachment.retireAlias(stored);
    }
    await expect(client.add(alias, numbered([1]))).rejects.toThrow(Fenced);
    for (const variable of [name, attachment.anchor, kept, foreign])
      await client.add(variable, numbered([1]));
    await attachment.close();
    await eventually(async () =>
      expect((await listed(name)).sort()).toEqual([name, attachment.anchor].sort()),
    );
  });

  test.each([
    `del ${CHECKPOINTS.name}`,
    redefining({ name: CHECKPOINTS.name, kind: 'append' }),
    'del _bridge_anchor',
  ])('survive a script that takes a name of their table (%#)', async (script) => {
    const { client, header, name, attachment } = await attached('keyed');
    const checkpoint = {
      stream: 'a/0',
      incarnation: attachment.incarnation,
      position: 2 ** 53 - 1,
      note: '{"é"}',
    };
    await attachment.checkpoints.write(name, [checkpoint]);
    await reader.script(script);
    await eventually(async () => {
      await attachment.check();
      expect(await reader.rows(CHECKPOINTS.name)).toContainEqual(
        expect.objectContaining({ TableName: name }),
      );
      expect(await attachment.checkpoints.read(name)).toEqual(new Map([['a/0', checkpoint]]));
    });
    expect(await attachTo(client, header)).toMatchObject({ isNew: false, server: attachment.server });
  });

  test('begin anew when their table is lost altogether', async () => {
    const { client, header, name, attachment } = await attached('keyed');
    await client.add(name, numbered([1]));
    await reader.script(`del ${CHECKPOINTS.name}, _bridge_anchor`);
    await expect(attachment.checkpoints.barrier(name)).rejects.toMatchObject({ code: 'CHECKPOINTS_LOST' });
    await noticed(attachment);
    expect(await attachTo(client, header)).toMatchObject({ isNew: true, startedEmpty: false });
  });

  test('in another format are refused', async () => {
    const { client, name, attachment } = await attached('keyed');
    const row = { TableName: name, Stream: 's', FormatVersion: 2 };
    await client.add(CHECKPOINTS.name, rowsFromObjects(CHECKPOINTS.columns, [row]));
    await attachment.checkpoints.barrier(name);
    await expect(attachment.checkpoints.read(name)).rejects.toMatchObject({
      code: 'CHECKPOINT_VERSION',
      retry: false,
    });
  });
});
