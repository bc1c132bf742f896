// The server's budget, on a heap so small that a few hundred rows fill it.
import { describe, expect, test, vi } from 'vitest';
import { Checkpoints } from '../../../src/coordination/checkpoints.ts';
import { StateDirectory } from '../../simulation/bridge.ts';
import { rowsOf, run, scenario } from '../../simulation/scenario.ts';
import { planFor, TABLE } from '../../simulation/setup.ts';

const HEAP = 64 * 2 ** 10;
const ROWS = { kind: 'row' } as const;

const onSmallHeap = (setup, script, options?) =>
  scenario({ heapBytes: HEAP, batchRows: 100, window: 100, ...setup }, script, options);

/** Gives each replica's status once nothing moves any more. */
async function rest(world) {
  const writes = () =>
    world.replicas.reduce((sum, { bridge }) => sum + bridge.status().messages, rowsOf(world).length);
  for (const replica of world.replicas) world.start(replica);
  for (let before = -1; before !== writes(); await world.scheduler.sleep(30_000)) before = writes();
  return world.replicas.map(({ bridge }) => bridge.status());
}

function expectFull(world, statuses) {
  const reason = expect.stringMatching(/table events cannot grow.*budget.*table.max_rows/);
  for (const status of statuses) expect(status).toMatchObject({ state: 'paused', ready: false, reason });
  expect(world.server.liveBytes() / HEAP).toBeGreaterThan(0.48);
  expect(world.server.liveBytes() / HEAP).toBeLessThan(0.6);
}

/** Another pipeline's table, which its bridge has left behind. */
async function leaveTable(world, bytes) {
  const client = world.server.client();
  await client.connect();
  await client.createTable({ name: 'ticks', kind: 'append', keys: [], columns: [] }, '_bridge_anchor_ticks');
  world.server.setOtherBytes(bytes);
  const sample = { rows: 1, bytes };
  const share = { epoch: 'e', table: 'ticks', anchor: '_bridge_anchor_ticks', revision: 1, bytes, sample };
  await new Checkpoints(client, 'ticks').write([
    { kind: 'share', ...share, deletedKeys: '', deletedKeyBytes: 0 },
  ]);
}

describe.each([
  { broker: 'log', kind: 'append', replicas: 2, partitions: 2 },
  { broker: 'log', kind: 'keyed', hasConsole: false },
  { broker: 'rabbitmq', kind: 'append' },
  { broker: 'mqtt', kind: 'keyed' },
] as const)('from $broker into $kind', (setup) => {
  test('a backlog pauses at half the heap through restarts of both sides, and a larger heap takes the rest', () =>
    onSmallHeap(
      setup,
      async (world) => {
        world.publish(2000, ROWS);
        expectFull(world, await rest(world));
        for (let restart = 0; restart < 3; restart++) {
          const { length } = rowsOf(world);
          for (const { bridge } of world.replicas) world.kill(bridge.process);
          await rest(world);
          if (restart > 0) expect(rowsOf(world)).toHaveLength(length);
        }
        world.restartServer();
        expectFull(world, await rest(world));
        world.server.heapBytes = 100 * HEAP;
        world.restartServer();
        expect(new Set(await run(world))).toEqual(new Set(['live']));
      },
      { seeds: 2 },
    ));

  test('it pauses for what others hold, and goes on once that is garbage', () =>
    onSmallHeap(setup, async (world) => {
      world.server.setOtherBytes(0.6 * HEAP);
      world.publish(setup.broker === 'log' && setup.kind === 'append' ? 280 : 1000, ROWS);
      const statuses = await rest(world);
      expect(statuses.map(({ reason }) => reason).join()).toMatch(/events cannot grow.*nearly full/);
      expect(world.server.liveBytes() / HEAP).toBeLessThan(setup.hasConsole === false ? 0.95 : 0.85);
      world.server.setOtherBytes(0);
      expect(new Set(await run(world))).toEqual(new Set(['live']));
    }));
});

test("another table's share counts for as long as that table exists", () =>
  onSmallHeap({}, async (world) => {
    await run(world);
    await leaveTable(world, 0.4 * HEAP);
    await world.stop(world.replicas[0]);
    world.publish(250, ROWS);
    const [status] = await rest(world);
    expectFull(world, [status]);
    expect(status.reason).toContain('ticks takes the most');
    expect(status.budgetShare).toBeCloseTo(status.heapBytes / (HEAP / 2));
    expect(status.heapBytes / (world.server.liveBytes() - 0.4 * HEAP)).toBeCloseTo(1, 0);
    world.server.deleteVariable('_bridge_anchor_ticks');
    world.server.setOtherBytes(0);
    expect(await run(world)).toEqual(['live']);
  }));

test('a share that is far too high, and a heap full of garbage, pause nothing', () =>
  onSmallHeap({}, async (world) => {
    await run(world);
    await leaveTable(world, 0.9 * HEAP);
    world.server.setOtherBytes(0);
    await world.stop(world.replicas[0]);
    world.publish(250, ROWS);
    const { status } = world.start(world.replicas[0]);
    world.watchers.add(() => void expect(status().reason).not.toContain('cannot grow'));
    expect(await run(world)).toEqual(['live']);
  }));

test('a keyed table that only updates goes on when others have filled the budget', () =>
  onSmallHeap({ kind: 'keyed' }, async (world) => {
    await run(world);
    await leaveTable(world, 0.505 * HEAP);
    for (let round = 0; round < 100; round++) {
      world.publish(5, { ...ROWS, key: round % 3 });
      await world.scheduler.sleep(200);
    }
    expect(await run(world)).toEqual(['live']);
  }));

test('max_rows lets a table pass the budget, but not exhaust the server', () =>
  onSmallHeap({}, async (world) => {
    const { original } = world.plans;
    world.publish(1000, ROWS);
    world.start(world.replicas[0], { plan: { ...original, table: { ...original.table, maxRows: 1000 } } });
    const [status] = await rest(world);
    expect(status.reason).toContain('nearly full');
    expect(world.server.liveBytes() / HEAP).toBeCloseTo(0.85, 1);
  }));

test('a server that stays full is asked for a collection only now and then', () =>
  onSmallHeap({ replicas: 3, partitions: 3 }, async (world) => {
    world.server.setOtherBytes(0.8 * HEAP);
    world.publish(100, ROWS);
    await rest(world);
    const calls = vi.fn();
    world.watchers.add((_, name) => (name === 'collectGarbage' ? void calls() : undefined));
    await world.scheduler.sleep(100_000);
    expect(calls.mock.calls.length).toBeGreaterThan(0);
    expect(calls.mock.calls.length).toBeLessThan(15);
  }));

test("a reset takes the table's share away", () =>
  onSmallHeap({}, async (world) => {
    world.publish(100, ROWS);
    await rest(world);
    const shares = () =>
      world.server.rows('_bridge_checkpoints').filter(({ Stream }) => Stream === `#share/${TABLE}`);
    // Earlier versions read all the rows about the server, and stop at any in another format.
    expect(shares()).toMatchObject([{ TableName: '#', FormatVersion: 1 }]);
    await world.stop(world.replicas[0]);
    await world.reset(world.replicas[0]);
    expect(shares()).toEqual([]);
  }));

test('sixteen tables that start together under backlogs stop near the budget', () =>
  onSmallHeap({ heapBytes: 4 * HEAP }, async (world) => {
    world.publish(2000, ROWS);
    const plans = await Promise.all(
      Array.from({ length: 16 }, (_, index) => planFor(world.setup, false, `t${index}`)),
    );
    const bridges = plans.map((plan, index) => {
      const name = `t${index}`;
      return world.start({ name, host: name, directory: new StateDirectory() }, { plan, group: name });
    });
    await world.scheduler.sleep(30_000);
    for (const { status } of bridges) expect(status().reason).toContain('filled their budget');
    expect(world.server.liveBytes() / (4 * HEAP)).toBeLessThan(0.65);
  }));
