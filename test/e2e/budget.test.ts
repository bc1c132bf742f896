// Backlogs that would each exhaust a small server, under default settings.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { startDeephaven } from '../services/deephaven.ts';
import { runCommand } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import { produce } from '../support/kafka.ts';
import { pipelineOn, range } from '../support/pipelines.ts';
import { readerOf } from '../support/reader.ts';

vi.setConfig({ testTimeout: 600_000 });

const HEAP = 512 * 2 ** 20;
const FULL = /cannot grow/;
const PATIENCE = { timeout: 150_000 };

let server: Awaited<ReturnType<typeof startDeephaven>>;
let reader: Awaited<ReturnType<typeof readerOf>>;

beforeAll(async () => {
  server = await startDeephaven({ heap: '512m', jvmArgs: ['-XX:+ExitOnOutOfMemoryError'] });
  reader = await readerOf(server);
});
afterAll(() => server.stop('SIGKILL'));
// The shares of earlier tests' tables stay on record, and must not count.
beforeEach(async () => {
  await reader.script(`for name in list(globals()):
    if __import__('re').search('t_[0-9a-f]{10}', name): del globals()[name]`);
  await eventually(async () => expect(await liveHeap()).toBeLessThan(0.25), { interval: 500 });
});

/** The part of the heap that a collection leaves. */
async function liveHeap() {
  await reader.script("import jpy\nruntime = jpy.get_type('java.lang.Runtime').getRuntime()\nruntime.gc()");
  return (await reader.evaluate<number>('runtime.totalMemory() - runtime.freeMemory()')) / HEAP;
}

/** A process of its own, with a backlog. Messages hold many rows and are compressed, which keeps this quick. */
async function bridgeWith(
  pipeline,
  messages: number,
  messageOf: (index: number) => unknown,
  broker = 'kafka',
) {
  const feed = await pipelineOn(broker as 'kafka');
  for (let from = 0; from < messages; from += 50) {
    const values = range(from, Math.min(messages, from + 50)).map(messageOf);
    if (broker !== 'kafka') await feed.publish(values);
    else
      await produce(
        feed.server,
        feed.name,
        values.map((value) => ({ value })),
        { gzip: true },
      );
  }
  const start = async (top = {}) => {
    const bridge = await feed.start(
      { explode: 'value.rows', ...pipeline },
      { deephaven: server.config, ...top },
    );
    const gauge = async (name) =>
      Number(new RegExp(`dh_bridge_${name}\\{.*\\} (.*)`).exec(await bridge.metrics())[1]);
    return Object.assign(bridge, { gauge });
  };
  return { ...feed, start };
}

async function expectPausedWhenHalfFull(feeds, bridges) {
  for (const bridge of bridges) {
    await bridge.waitForLog(FULL, PATIENCE.timeout);
    await eventually(async () => expect((await bridge.get('/readyz')).status).toBe(503));
  }
  const sizes = () => Promise.all(feeds.map(({ name }) => reader.size(name)));
  await eventually(async () => {
    const before = await sizes();
    await sleep(1500);
    expect(await sizes()).toEqual(before);
  });
  const live = await liveHeap();
  expect(live).toBeGreaterThan(0.5);
  expect(live).toBeLessThan(0.8);
  let shares = 0;
  for (const [index, bridge] of bridges.entries()) {
    expect(bridge.logs.at(-1).message).toMatch(new RegExp(`table ${feeds[index].name} cannot grow.*-Xmx`));
    shares += await bridge.gauge('table_budget_ratio');
  }
  expect(shares).toBeGreaterThan(0.8);
  expect(shares).toBeLessThan(1.3);
}

/** Fills the server, and restarts it so that the tables are restored. Gives the bridges, which are paused. */
async function staysPausedThroughRestore(...feeds) {
  const bridges = await Promise.all(feeds.map((feed) => feed.start()));
  await expectPausedWhenHalfFull(feeds, bridges);
  await server.stop('SIGKILL');
  for (const bridge of bridges) bridge.logs.length = 0;
  await server.start();
  await expectPausedWhenHalfFull(feeds, bridges);
  for (const bridge of bridges) expect(await bridge.gauge('restores_total')).toBe(1);
  return bridges;
}

const strings = { table: { kind: 'append' }, columns: { Text: { type: 'string', from: 'item' } } };
const textsOf = (padding: string) => (message: number) => ({
  rows: range(0, 200).map((row) => `${message}/${row}`.padEnd(1000, 'x') + padding),
});

// It comes first, since what other tests leave could be freed later, and make room.
test('it pauses for what others hold, and goes on by itself once that is garbage', async () => {
  const feed = await bridgeWith(strings, 400, textsOf(''));
  const megabytes = Math.floor((0.74 - (await liveHeap())) * 512);
  await reader.script(`held = [jpy.array('byte', 2**18 - 100) for _ in range(${4 * megabytes})]`);
  onTestFinished(() => reader.script('held = None'));
  const bridge = await feed.start();
  await bridge.waitForLog(/cannot grow, because Deephaven's heap of 512 MiB is nearly full/);
  expect((await bridge.get('/readyz')).status).toBe(503);
  await reader.script('held = None');
  await eventually(async () => expect(await reader.size(feed.name)).toBe(80_000), PATIENCE);
  expect((await bridge.get('/readyz')).status).toBe(200);
});

test('two processes with tables of long strings share one budget, and a reset of one makes room', async () => {
  // The server stores equal strings once.
  const backlogs = ['a', 'b'].map((ending) => bridgeWith(strings, 1200, textsOf(ending)));
  const [one, other] = await Promise.all(backlogs);
  const [bridge] = await staysPausedThroughRestore(one, other);
  const size = await reader.size(other.name);
  await bridge.stop();
  expect(await runCommand(['reset', bridge.file, one.name, '--yes'])).toMatchObject({ code: 0 });
  await eventually(async () => expect(await reader.size(other.name)).toBeGreaterThan(size + 20_000));
});

test('strings beyond Latin-1 count twice, also when a journal restores them', async () => {
  await staysPausedThroughRestore(await bridgeWith(strings, 1100, textsOf('€'), 'rabbitmq'));
});

test("a map's entries count", async () => {
  const map = Object.fromEntries(range(0, 20).map((entry) => [`tag${entry}`, entry + 0.5]));
  const maps = {
    table: { kind: 'append' },
    columns: { Tags: { type: 'map<string, double>', from: 'item' } },
  };
  await staysPausedThroughRestore(await bridgeWith(maps, 400, () => ({ rows: Array(500).fill(map) })));
});

test('deleted keys count', async () => {
  const [KEYS, ALIVE, EACH] = [6_000_000, 200_000, 5000];
  const orders = {
    table: { kind: 'keyed', keys: ['Id'] },
    delete_when: { 'value.gone': true },
    columns: { Id: { type: 'long', from: 'item' }, Size: { type: 'int', from: 'value.size' } },
  };
  const messageOf = (index: number) => {
    const gone = index % 2 === 1;
    const first = (index >> 1) * EACH - (gone ? ALIVE : 0);
    return { gone, size: 1, rows: first < 0 ? [] : range(first, first + EACH) };
  };
  const feed = await bridgeWith(orders, (2 * KEYS) / EACH, messageOf);
  await staysPausedThroughRestore(feed);
});

test('one large row after many small ones and a reconnect is far from full', async () => {
  const feed = await bridgeWith(strings, 20, () => ({ rows: range(0, 10_000).map(String) }));
  const first = await feed.start();
  await eventually(async () => expect(await reader.size(feed.name)).toBe(200_000));
  expect(await first.stop()).toBe(0);
  const bridge = await feed.start(first.state);
  await feed.publish([{ rows: ['x'.repeat(3000)] }]);
  await eventually(async () => expect(await reader.size(feed.name)).toBe(200_001));
  expect(bridge.stderr).not.toMatch(FULL);
  expect(await bridge.gauge('table_budget_ratio')).toBeLessThan(0.1);
});
