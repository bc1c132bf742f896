import { expect, test } from 'vitest';
import { tableHeader } from '../../../src/mapping/spec.ts';
import { Batcher } from '../../../src/pipeline/batcher.ts';
import { createContext } from '../../../src/pipeline/context.ts';
import { MemoryPool } from '../../../src/pipeline/memory-pool.ts';
import { footprintOf } from '../../../src/pipeline/pending-batch.ts';
import { QueueBuffer } from '../../../src/pipeline/queue-buffer.ts';
import { Refusals } from '../../../src/pipeline/refusals.ts';
import { Random } from '../../simulation/random.ts';
import { messageOf, specOf } from '../mapping/support.ts';

const POOL = 1_500_000;
const MAX_BATCH = 100_000;
const ROW = 1000;
const mapping = specOf({ columns: { X: { type: 'string', from: 'value' } } });
const messageAt = (position) => messageOf(`"${String(position).padEnd(ROW, 'x')}"`, position);

/** Pipelines on one pool, whose sources, writes and timers move only when the test says so. */
function processOf(count, source) {
  const timers = new Set<() => void>();
  const schedule = (_, callback) => timers.add(callback) && (() => timers.delete(callback));
  const clock = { now: () => 0, monotonic: () => 0, schedule };
  const pool = new MemoryPool(POOL);
  const reserve = Math.floor(POOL / 3 / count);
  const plan = {
    source: source === 'log' ? { positionColumnPrefix: 'Log' } : {},
    memory: { reserveBytes: reserve, maxHeldBytes: POOL / 3 },
    batch: { maxRows: 1e6, maxBytes: MAX_BATCH, intervalMs: 100 },
  };
  const pipelines = Array.from({ length: count }, () => pipelineOn(createContext(plan, { clock }, pool)));
  const passTime = () => {
    for (const callback of [...timers]) if (timers.delete(callback)) callback();
  };
  return { pool, reserve, pipelines, passTime };
}

function pipelineOn(context) {
  const store = { next: 0 };
  const buffer = new QueueBuffer(context, [store], new AbortController(), { acknowledge() {} });
  const batcher = new Batcher(context, tableHeader(mapping), [{ name: 's', next: 0 }], new Refusals());
  buffer.attach(store, batcher, mapping);
  let sent = 0;
  const isLog = context.memory.held === undefined;
  return {
    /** As a source with a backlog does. A log keeps nothing, so it stops as soon as the batcher does. */
    fill() {
      while (isLog ? batcher.hasRoom : buffer.hasRoom) {
        if (isLog) buffer.distribute(0, [messageAt(sent++)], 0, 1);
        else buffer.push(messageAt(sent++));
      }
    },
    /** Gives the number of rows. */
    async write() {
      buffer.flush();
      if (batcher.isIdle) return 0;
      const { rows, ends } = await batcher.next(buffer.closed);
      const { length } = rows;
      expect(ends[0] - store.next).toBe(length);
      store.next = ends[0];
      await buffer.acknowledge();
      batcher.recycle();
      buffer.resume();
      return length;
    },
    get bytes() {
      const inBatches = [...batcher.sealed, batcher.batch].reduce((sum, batch) => sum + batch.byteLength, 0);
      return inBatches + buffer.held.reduce((sum, message) => sum + footprintOf(message), 0);
    },
    async close() {
      batcher.stop();
      await buffer.close('lost');
    },
  };
}

async function roundOf(pipelines) {
  for (const pipeline of pipelines) pipeline.fill();
  return Promise.all(pipelines.map((pipeline) => pipeline.write()));
}

test.each([
  ['log', MAX_BATCH * 0.95],
  ['queue', MAX_BATCH / 3],
])('one busy %s of twenty uses what the idle ones do not', async (source, least) => {
  const { pipelines } = processOf(20, source);
  await roundOf([pipelines[0]]);
  const [rows] = await roundOf([pipelines[0]]);
  expect(rows * ROW).toBeGreaterThan(least);
});

test('pipelines that become busy one after another end with about even parts, each as one batch', async () => {
  const { pipelines } = processOf(20, 'log');
  for (let round = 0; round < 8; round++) await roundOf(pipelines);
  for (const rows of [...(await roundOf(pipelines)), ...(await roundOf(pipelines))])
    expect(rows * ROW).toBeGreaterThan((0.25 * POOL) / 20);
});

test.each(['log', 'queue'])('a %s keeps its reserve while all the others are stuck', async (source) => {
  const { pipelines, reserve, pool } = processOf(10, source);
  const [healthy, ...stuck] = pipelines;
  for (const pipeline of stuck) pipeline.fill();
  expect(pool.unlent).toBeLessThan(2 * ROW);
  for (let round = 0; round < 5; round++) {
    const [rows] = await roundOf([healthy]);
    expect(rows * ROW).toBeGreaterThan(reserve / 5);
  }
});

test.each(['log', 'queue'])('a %s pays back when it falls idle, and when it closes', async (source) => {
  const { pipelines, pool, passTime } = processOf(10, source);
  const whole = pool.unlent;
  const [idle, closed] = pipelines;
  idle.fill();
  closed.fill();
  expect(pool.unlent).toBeLessThan(whole / 2);
  await closed.close();
  while ((await idle.write()) > 0);
  passTime();
  expect(pool.unlent).toBe(whole);
});

test.each(['log', 'queue'])(
  'in any order of events, each %s moves and the total is bounded',
  async (source) => {
    for (let seed = 1; seed <= 5; seed++) {
      const random = new Random(seed);
      const { pipelines, passTime } = processOf(random.between(1, 12), source);
      // Each of three batches, and the held messages, may go over by the message that fills them.
      const bound = POOL + pipelines.length * 4 * 2 * ROW;
      for (let step = 0; step < 150; step++) {
        const pipeline = random.pick(pipelines);
        if (random.chance(0.1)) passTime();
        else if (random.chance(0.4)) await pipeline.write();
        else if (random.chance(0.5)) pipeline.fill();
        else expect((await roundOf([pipeline]))[0], `seed ${seed}`).toBeGreaterThan(0);
        expect(
          pipelines.reduce((sum, { bytes }) => sum + bytes, 0),
          `seed ${seed}`,
        ).toBeLessThan(bound);
      }
    }
  },
);

test.each(['log', 'queue'])('whenever each %s closes, the pool gets all its memory back', async (source) => {
  for (let seed = 1; seed <= 5; seed++) {
    const random = new Random(seed);
    const { pipelines, pool, passTime } = processOf(12, source);
    const whole = pool.unlent;
    while (pipelines.length > 0) {
      const pipeline = random.pick(pipelines);
      if (random.chance(0.1)) await pipelines.splice(pipelines.indexOf(pipeline), 1)[0].close();
      else if (random.chance(0.15)) passTime();
      else if (random.chance(0.4)) await pipeline.write();
      else pipeline.fill();
    }
    passTime();
    expect([pool.unlent, pool.busy], `seed ${seed}`).toEqual([whole, 0]);
  }
});
