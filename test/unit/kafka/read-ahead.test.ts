import { describe, expect, it, vi } from 'vitest';
import { Batches } from '../../../connectors/kafka/records/batches.ts';
import { expandRecords } from '../../../connectors/kafka/records/compression.ts';
import { BatchReader } from '../../../connectors/kafka/records/reader.ts';
import { offerAll } from '../../support/log-stream.ts';
import { COMPRESSIONS, writeBatch, writeRecord } from './batch-writer.ts';

vi.mock('../../../connectors/kafka/records/compression.ts', { spy: true });

const RECORDS = 10;
const textOf = (position, numbers) =>
  Array.from({ length: numbers }, (_, index) => ((position + 1) * (index + 7) ** 3) % 1_000_003).join();
const recordsOf = (batch, numbers = 200) =>
  Array.from({ length: RECORDS }, (_, offsetDelta) => ({
    offsetDelta,
    value: Buffer.from(textOf(batch * RECORDS + offsetDelta, numbers)),
  }));
const batchOf = (compression, batch, fields = {}) =>
  writeBatch({ compression, baseOffset: batch * RECORDS, records: recordsOf(batch), ...fields });

/** A reader that never waits finds nothing ready, and so expands every batch itself. */
async function read(batches, { waits }) {
  const seen = [];
  const take = (position, text) => {
    stream.next = position + 1;
    return seen.push([position, text]) > 0;
  };
  const stream = {
    next: 0,
    offer: ({ position, value }) => take(position, value.bytes.toString('utf8', value.start, value.end)),
    offerAll,
    reject: ({ position }, reason) => take(position, reason),
  };
  const reader = new BatchReader(30_000);
  const log = { topic: 'orders', partition: 0 };
  vi.mocked(expandRecords).mockClear();
  reader.begin({ log, from: 0, batches: new Batches(Buffer.concat(batches)), aborted: [], received: 0 });
  while (reader.read(stream) !== 'done') if (waits) await reader.expanding;
  await reader.idle();
  return { seen, expandedInline: vi.mocked(expandRecords).mock.calls.length };
}

describe.each(['gzip', 'lz4'])('%s batches', (compression) => {
  it('are expanded on the thread pool after the first, and read in order', async () => {
    const batches = Array.from({ length: 50 }, (_, batch) => batchOf(compression, batch));
    const seen = Array.from({ length: 50 * RECORDS }, (_, position) => [position, textOf(position, 200)]);
    expect(await read(batches, { waits: true })).toEqual({ seen, expandedInline: 1 });
  });

  it('give the same records and the same reasons as without the pool', async () => {
    const cutOff = COMPRESSIONS[compression][1](Buffer.concat(recordsOf(3).map(writeRecord))).subarray(0, -9);
    const batches = [
      batchOf(compression, 0),
      batchOf(compression, 1, { records: recordsOf(1, 600) }),
      batchOf('none', 2),
      batchOf(compression, 3, { body: cutOff }),
      batchOf('zstd', 4),
      batchOf(compression, 5, { records: recordsOf(5, 1) }),
      batchOf(compression, 6),
    ];
    const [pooled, inline] = [await read(batches, { waits: true }), await read(batches, { waits: false })];
    expect(pooled.seen).toEqual(inline.seen);
    expect([pooled.expandedInline, inline.expandedInline]).toEqual([5, 6]);
    expect(pooled.seen.filter(([, text]) => text.startsWith('offsets'))).toEqual([
      [19, expect.stringContaining('source.max_batch_bytes')],
      [39, expect.stringContaining('data is corrupt')],
    ]);
  });
});
