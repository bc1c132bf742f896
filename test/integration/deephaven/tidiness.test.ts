// What the bridge leaves in the console and among the variables of a server that people work in.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { ensureTable } from '../../../src/coordination/lease.ts';
import { systemClock } from '../../../src/core/clock.ts';
import { Fenced } from '../../../src/deephaven/errors.ts';
import type { Deephaven as Server } from '../../services/deephaven.ts';
import { sharedDeephaven } from '../../services/shared.ts';
import { eventually } from '../../support/eventually.ts';
import { uniqueName } from '../../support/names.ts';
import { type Reader, readerOf } from '../../support/reader.ts';
import { followConsoleErrors } from './console-log.ts';
import { connected, newHeader, numbered, range, WITH_POSITION } from './fixture.ts';

let server: Server;
let reader: Reader;
beforeAll(async () => {
  server = await sharedDeephaven();
  reader = await readerOf(server);
});

const variablesLike = (text) =>
  reader.evaluate<string[]>(`[name for name in list(globals()) if "${text}" in name]`);

test('sees the errors that the console shows', async () => {
  const errors = await followConsoleErrors(server);
  await reader.script('raise ValueError("no such sensor")').catch(() => {});
  expect((await errors()).join()).toContain('no such sensor');
});

test('prints no error when clients race for a lease, or come after one that has gone', async () => {
  const errors = await followConsoleErrors(server);
  const header = newHeader('append');
  for (const _ of range(2)) {
    const clients = await Promise.all(range(3).map(() => connected(server.config)));
    await Promise.all(clients.map((client) => ensureTable(client, systemClock, header)));
    await Promise.all(clients.map((client) => client.close()));
    await reader.script(`del ${header.name}`);
  }
  expect(await errors()).toEqual([]);
});

test('prints no error and leaves no variable when the answer to a question is no', async () => {
  const errors = await followConsoleErrors(server);
  const client = await connected(server.config);
  const [one, other] = [newHeader('append'), newHeader('append')];
  for (const header of [one, other]) await client.createTable(header);
  const before = await variablesLike('_bridge_');
  expect(await client.isSameTable(one.name, other.name)).toBe(false);
  expect(await client.isSameTable(uniqueName(), uniqueName())).toBe(false);
  expect(await client.sharesInputTable(one.name, other.name)).toBe(false);
  expect(await variablesLike('_bridge_')).toEqual(before);
  expect(await errors()).toEqual([]);
});

test('prints no error and leaves no variable over takeovers and reconnects', async () => {
  const errors = await followConsoleErrors(server);
  const client = await connected(server.config);
  const header = newHeader('append', [
    ...WITH_POSITION,
    { name: 'Tags', type: { name: 'map', value: { name: 'int' } } },
  ]);
  await client.createTable(header);
  for (const takeover of range(5)) {
    const aliases = ['a', 'b'].map((role) => `_bridge_${role}_${header.name}_${takeover}`);
    void client.watch(aliases, () => {}, new AbortController().signal);
    for (const alias of aliases) await client.bind(alias, header.name);
    await client.addObjects(aliases[0], header.columns, [{ Id: takeover }]);
    await client.summarizeOffsets(aliases[0], 'Kafka');
    await client.readOffsets(aliases[0], 'Kafka', takeover);
    await client.connect();
    await client.unbind(aliases);
    await expect(client.add(aliases[0], numbered([1]))).rejects.toThrow(Fenced);
  }
  expect(await variablesLike(header.name)).toEqual([header.name]);
  expect(await variablesLike('_bridge_draft')).toEqual([]);
  expect(await errors()).toEqual([]);
});

test('fences while the update graph is locked, and deletes the variable afterwards', async () => {
  const client = await connected(server.config);
  const header = newHeader('blink');
  await client.createTable(header);
  const alias = `_bridge_${header.name}`;
  await client.bind(alias, header.name);
  // Any script would wait for the lock, so the thread lets go of it when a file appears.
  const signal = uniqueName();
  const file = join(server.folder, signal);
  await reader.script(`
import os, threading, time
from deephaven import update_graph
def hold_lock(graph):
    with update_graph.exclusive_lock(graph):
        globals()["${signal}_held"] = ${header.name}
        deadline = time.time() + 30
        while not os.path.exists("${file}") and time.time() < deadline: time.sleep(0.01)
        globals()["${signal}_held"] = None
threading.Thread(target=hold_lock, args=(${header.name}.update_graph,)).start()`);
  await eventually(async () => (await client.sizeOf(`${signal}_held`)) === 0);
  const unbinding = client.unbind([alias]);
  await eventually(() => expect(client.add(alias, numbered([1]))).rejects.toThrow(Fenced));
  expect(await client.sizeOf(`${signal}_held`)).toBeDefined();
  writeFileSync(file, '');
  await unbinding;
  expect(await variablesLike(alias)).toEqual([]);
});

test('goes on watching after its session has been replaced', async () => {
  const client = await connected(server.config, 10);
  const header = newHeader('append');
  await client.createTable(header);
  let calls = 0;
  void client.watch([header.name], () => calls++, new AbortController().signal);
  await eventually(() => calls === 1);
  for (const id of range(12)) await client.add(header.name, numbered([id]));
  await eventually(() => calls > 1);
  const before = calls;
  await reader.script(`del ${header.name}`);
  await eventually(() => calls > before);
});
