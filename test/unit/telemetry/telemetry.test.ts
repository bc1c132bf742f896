import { afterEach, expect, test, vi } from 'vitest';
import { deephavenOptions } from '../../../src/deephaven/options.ts';
import { createLog, startTelemetry } from '../../../src/telemetry/index.ts';
import { recordingLog } from '../../support/log.ts';
import { recordingOutput, rejectionOf, statusOf } from './status.ts';

const running = [];

afterEach(async () => {
  await Promise.all(running.splice(0).map((telemetry) => telemetry.close()));
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

async function start(options) {
  const defaults = {
    statuses: () => [],
    deephaven: deephavenOptions.parse({}),
    tables: false,
    secrets: new Set(['open-sesame']),
    log: recordingLog(),
    stream: recordingOutput(),
  };
  running.push(await startTelemetry({ ...defaults, ...options }));
  return running.at(-1);
}

async function serving(statuses) {
  const telemetry = await start({ statuses, http: { host: '127.0.0.1', port: 0 } });
  async function get(path, method = 'GET') {
    const response = await fetch(`http://127.0.0.1:${telemetry.httpPort}${path}`, { method });
    return [response.status, await response.text()];
  }
  return { telemetry, get };
}

test('/metrics gives the figures of the moment', async () => {
  let status = statusOf({ messages: 3 });
  const { telemetry, get } = await serving(() => [status]);
  await get('/metrics');
  status = statusOf({
    messages: 7,
    lag: 2,
    oldestUnacknowledgedMs: 1500,
    heapBytes: 64,
    budgetShare: 0.25,
    state: 'paused',
  });
  telemetry.observer.acknowledged('orders', 0.02);
  const [, text] = await get('/metrics?x=1');
  expect(text.split('\n')).toEqual(
    expect.arrayContaining([
      '# TYPE dh_bridge_messages_total counter',
      'dh_bridge_messages_total{pipeline="orders"} 7',
      'dh_bridge_dead_letters_total{pipeline="orders"} 0',
      'dh_bridge_lag_messages{pipeline="orders"} 2',
      'dh_bridge_table_heap_bytes{pipeline="orders"} 64',
      'dh_bridge_table_budget_ratio{pipeline="orders"} 0.25',
      'dh_bridge_oldest_unacknowledged_seconds{pipeline="orders"} 1.5',
      'dh_bridge_state{pipeline="orders",state="live"} 0',
      'dh_bridge_state{pipeline="orders",state="paused"} 1',
      'dh_bridge_acknowledge_seconds_bucket{le="0.025",pipeline="orders"} 1',
    ]),
  );
});

test('an outage fails /readyz, and only a stall fails /healthz', async () => {
  let statuses = [];
  const { get } = await serving(() => statuses);
  const probe = async () => [await get('/healthz'), await get('/readyz')].flat();
  expect(await probe()).toEqual([200, 'ok\n', 503, 'starting\n']);
  statuses = [statusOf(), statusOf({ pipeline: 'away', state: 'paused', ready: false })];
  expect(await probe()).toEqual([200, 'ok\n', 503, 'not ready: away\n']);
  statuses = [statusOf({ stalled: true })];
  expect(await probe()).toEqual([503, 'stalled: orders\n', 200, 'ok\n']);
  expect([(await get('/'))[0], (await get('/metrics', 'POST'))[0]]).toEqual([404, 405]);
});

test('a port that is taken is an error that names the setting', async () => {
  const { telemetry } = await serving(() => []);
  await expect(start({ http: { host: '127.0.0.1', port: telemetry.httpPort } })).rejects.toThrow(
    /EADDRINUSE.*http\.listen/,
  );
});

test('dead letters are logged once, and then as a count', async () => {
  vi.useFakeTimers();
  const log = recordingLog();
  const telemetry = await start({ log });
  telemetry.observer.rejected(Array.from({ length: 1000 }, (_, offset) => rejectionOf(offset)));
  vi.advanceTimersByTime(10_000);
  telemetry.observer.rejected([rejectionOf(1000, { reason: 'open-sesame' })]);
  await telemetry.close();
  expect(log.lines).toMatchObject([
    { message: 'dead letter: is not a number', pipeline: 'orders', position: 'orders/0@0', column: 'Price' },
    { message: '999 more dead letters, the last: is not a number', position: 'orders/0@999', count: 999 },
    { message: 'dead letter: ***', count: 1 },
  ]);
});

test('a terminal shows rate and progress below the log, and is left alone while nothing changes', async () => {
  vi.useFakeTimers();
  vi.stubEnv('TERM', 'xterm');
  const stream = recordingOutput({ isTTY: true, columns: 100, rows: 24 });
  const log = createLog({ level: 'info', secrets: new Set(), stream });
  let done = 0;
  const statuses = () => [
    statusOf({ messages: done, rows: done, lag: 1_000_000 - done }),
    statusOf({ pipeline: 'b', state: 'restoring', progress: 0.5 }),
    statusOf({ pipeline: 'c', state: 'paused', reason: 'open-sesame\x1b[2J' }),
  ];
  await start({ statuses, stream, log });
  vi.advanceTimersByTime(1000);
  done = 250_000;
  vi.advanceTimersByTime(1000);
  log.info('hello');
  const [logLine, , ...footer] = stream.writes.at(-1).replace('\x1b[?7h\x1b[4A\r', '').split('\n');
  expect(logLine).toMatch(/info {2}hello$/);
  expect(footer).toEqual([
    'PIPELINE  STATE      MSG/S   ROWS    LAG   DEAD',
    'orders    live        250k   250k   750k      0  ██░░░░░░░░ 25%, 3s left (catching up)',
    'b         restoring      0      0      0      0  █████░░░░░ 50%',
    'c         paused         0      0      0      0  ***\\u001b[2J',
  ]);
  vi.advanceTimersByTime(5000);
  const { length } = stream.writes;
  vi.advanceTimersByTime(60_000);
  expect(stream.writes).toHaveLength(length);
});
