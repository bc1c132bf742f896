import { spawnSync } from 'node:child_process';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, expect, onTestFinished, test } from 'vitest';
import { deephavenOptions } from '../../../src/deephaven/options.ts';
import { startTelemetry } from '../../../src/telemetry/index.ts';
import { sharedDeephaven } from '../../services/shared.ts';
import { eventually } from '../../support/eventually.ts';
import { recordingLog } from '../../support/log.ts';
import { uniqueName } from '../../support/names.ts';
import { readerOf } from '../../support/reader.ts';
import { recordingOutput, rejectionOf, statusOf } from '../../unit/telemetry/status.ts';

const running = [];
afterEach(() => Promise.all(running.splice(0).map((telemetry) => telemetry.close())));

async function start(statuses) {
  const server = await sharedDeephaven();
  const reader = await readerOf(server);
  const log = recordingLog();
  const telemetry = await startTelemetry({
    statuses,
    deephaven: deephavenOptions.parse(server.config),
    tables: true,
    secrets: new Set(['open-sesame']),
    log,
    stream: recordingOutput(),
    tickMs: 50,
  });
  running.push(telemetry);
  const rowsOf = async (table, pipeline) =>
    (await reader.rows(table)).filter((row) => row.Pipeline === pipeline);
  return { server, reader, telemetry, log, rowsOf };
}

test('bridge_status follows the pipelines, and keeps only a failure after a clean stop', async () => {
  const [pipeline, failed] = [uniqueName('live'), uniqueName('failed')];
  let changes = {};
  const { rowsOf } = await start(() => [
    statusOf({ pipeline, ...changes }),
    statusOf({ pipeline: failed, state: 'failed', reason: 'open-sesame\nwas refused' }),
  ]);
  const shows = (row) =>
    eventually(async () => expect(await rowsOf('bridge_status', pipeline)).toMatchObject([row]));
  await shows({ State: 'live', Replica: `${hostname()}:${process.pid}`, Messages: 0n, Progress: null });
  changes = {
    state: 'restoring',
    progress: 0.25,
    messages: 2 ** 40,
    lag: 7,
    heapBytes: 64,
    budgetShare: 0.5,
  };
  await shows({
    State: 'restoring',
    Progress: 0.25,
    Messages: 2n ** 40n,
    Lag: 7n,
    HeapBytes: 64n,
    BudgetShare: 0.5,
  });
  await running.pop().close();
  await eventually(async () => expect(await rowsOf('bridge_status', pipeline)).toEqual([]));
  expect(await rowsOf('bridge_status', failed)).toMatchObject([
    { State: 'failed', Reason: '***\\nwas refused' },
  ]);
});

test('a bridge_status that lacks the newer columns is still updated', async () => {
  const pipeline = uniqueName('older');
  let state = 'restoring';
  const { reader, rowsOf } = await start(() => [statusOf({ pipeline, state })]);
  await eventually(async () => expect(await rowsOf('bridge_status', pipeline)).toHaveLength(1));
  onTestFinished(() => reader.script('del bridge_status'));
  await reader.script(`from deephaven import input_table
bridge_status = input_table(bridge_status.drop_columns(['HeapBytes', 'BudgetShare']).definition, key_cols=['Pipeline', 'Replica'])`);
  state = 'live';
  await eventually(async () =>
    expect(await rowsOf('bridge_status', pipeline)).toMatchObject([{ State: 'live' }]),
  );
  expect((await rowsOf('bridge_status', pipeline))[0]).not.toHaveProperty('HeapBytes');
});

test('the rows of dead replicas are deleted, and those of a live one stay', async () => {
  const pipeline = uniqueName('replicas');
  const { reader, rowsOf } = await start(() => [statusOf({ pipeline })]);
  await eventually(async () => expect(await rowsOf('bridge_status', pipeline)).toHaveLength(1));
  const ended = `${hostname()}:${spawnSync(process.execPath, ['--version']).pid}`;
  for (const [replica, year] of [
    ['expired:1', 2001],
    [ended, 2200],
    ['alive:1', 2200],
  ]) {
    const copy = `bridge_status.where('Pipeline = \`${pipeline}\`').head(1).snapshot()`;
    const changes = `['Replica = \`${replica}\`', "Expires = '${year}-01-01T00:00:00Z'"]`;
    await reader.script(`from deephaven.table_factory import InputTable
InputTable(bridge_status.j_table).add_async(${copy}.update(${changes}))`);
  }
  await eventually(async () => {
    const replicas = (await rowsOf('bridge_status', pipeline)).map((row) => row.Replica);
    expect(new Set(replicas)).toEqual(new Set(['alive:1', `${hostname()}:${process.pid}`]));
  });
});

test('bridge_dead_letters holds the latest 500, and both tables come back after a restart', async () => {
  const pipeline = uniqueName('letters');
  const { server, telemetry, rowsOf } = await start(() => [statusOf({ pipeline })]);
  const now = Date.now();
  const reject = (from, length) =>
    telemetry.observer.rejected(
      Array.from({ length }, (_, index) => rejectionOf(from + index, { pipeline, time: now + from + index })),
    );
  const shows = (from, length = 500) =>
    eventually(async () => {
      const rows = (await rowsOf('bridge_dead_letters', pipeline)).sort((a, b) => Number(a.Time - b.Time));
      expect(rows.map((row) => row.Position)).toEqual(
        Array.from({ length }, (_, n) => `orders/0@${from + n}`),
      );
      expect(rows[0]).toMatchObject({ ColumnName: 'Price', Reason: 'is not a number' });
    });
  reject(0, 700);
  await shows(200);
  reject(690, 30);
  await shows(220);
  await server.restart();
  // Ten of the 500 that the bridge remembers were repeats.
  await shows(230, 490);
  expect(await rowsOf('bridge_status', pipeline)).toHaveLength(1);
});

test('a server that holds still does not hold up closing', async () => {
  const pipeline = uniqueName('paused');
  const { server, telemetry, rowsOf } = await start(() => [statusOf({ pipeline })]);
  await eventually(async () => expect(await rowsOf('bridge_status', pipeline)).toHaveLength(1));
  server.pause();
  try {
    const outcome = await Promise.race([telemetry.close(), sleep(15_000, 'held up', { ref: false })]);
    expect(outcome).toBeUndefined();
  } finally {
    server.resume();
  }
});
