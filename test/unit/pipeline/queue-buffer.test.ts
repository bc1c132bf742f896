import { expect, test } from 'vitest';
import { tableHeader } from '../../../src/mapping/spec.ts';
import { Batcher } from '../../../src/pipeline/batcher.ts';
import { createContext } from '../../../src/pipeline/context.ts';
import { QueueBuffer } from '../../../src/pipeline/queue-buffer.ts';
import { Refusals } from '../../../src/pipeline/refusals.ts';
import { rowsToObjects } from '../../../src/table/rows.ts';
import { messageOf, specOf } from '../mapping/support.ts';

test('a slow table gets each message once when a faster one attaches again while it has no room', async () => {
  const clock = { now: () => 0, monotonic: () => 0, schedule: () => () => {} };
  const memory = { poolBytes: 2 ** 22, reserveBytes: 2 ** 20, maxHeldBytes: 2 ** 20 };
  const plan = { source: {}, memory, batch: { maxRows: 1, maxBytes: 2 ** 20, intervalMs: 100 } };
  const context = createContext(plan, { clock });
  const mapping = specOf({ columns: { X: { type: 'int', from: 'value' } } });
  const [slow, fast] = [{ next: 0 }, { next: 0 }];
  const connection = new AbortController();
  const buffer = new QueueBuffer(context, [slow, fast], connection, { acknowledge() {} });
  const attach = (store) => {
    const cursors = [{ name: 'queue', next: store.next }];
    const batcher = new Batcher(context, tableHeader(mapping), cursors, new Refusals());
    buffer.attach(store, batcher, mapping);
    return batcher;
  };
  const write = async (store, batcher) => {
    const { rows, ends } = await batcher.next(connection.signal);
    const written = rowsToObjects(rows.rows);
    store.next = ends[0];
    await buffer.acknowledge();
    batcher.recycle();
    buffer.resume();
    return written;
  };

  const [slowBatcher, firstBatcher] = [attach(slow), attach(fast)];
  for (const position of [0, 1, 2, 3]) buffer.push(messageOf(`${position}`, position));
  buffer.flush();
  await write(fast, firstBatcher);
  buffer.detach(fast);
  attach(fast);

  for (const X of [0, 1, 2, 3]) expect(await write(slow, slowBatcher)).toEqual([{ X }]);
});

test('a queue has a backlog while the broker holds more than half a window, less what has come since', () => {
  const clock = { now: () => 0, monotonic: () => 0, schedule: () => () => {} };
  const memory = { poolBytes: 2 ** 22, reserveBytes: 2 ** 20, maxHeldBytes: 2 ** 20 };
  const plan = { source: {}, memory, batch: { maxRows: 1000, maxBytes: 2 ** 20, intervalMs: 100 } };
  const context = createContext(plan, { clock });
  const mapping = specOf({ columns: { X: { type: 'int', from: 'value' } } });
  const store = { next: 0 };
  const buffer = new QueueBuffer(context, [store], new AbortController(), { window: 20, acknowledge() {} });
  const batcher = new Batcher(context, tableHeader(mapping), [{ name: 'queue', next: 0 }], new Refusals());
  buffer.attach(store, batcher, mapping);
  buffer.reportBacklog(11);
  expect(batcher.hasBacklog(1000)).toBe(true);
  buffer.push(messageOf('0', 0));
  expect([batcher.hasBacklog(1000), buffer.backlog().lag]).toEqual([false, 11]);
});
