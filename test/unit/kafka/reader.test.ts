import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Batches } from '../../../connectors/kafka/records/batches.ts';
import { BatchReader } from '../../../connectors/kafka/records/reader.ts';
import { offerAll } from '../../support/log-stream.ts';
import { COMPRESSIONS, writeBatch, writeRecord } from './batch-writer.ts';

const SEEDED = { seed: 20240305, numRuns: 200 };
const HEADER_NAMES = ['a', 'ab', 'b', 'größe', ''];
const log = { topic: 'orders', partition: 3 };
const hex = (span) => (span ? span.bytes.toString('hex', span.start, span.end) : span);
const hexOf = (bytes) => bytes && Buffer.from(bytes).toString('hex');

/** Refuses once before each call that `refuses` picks. */
function read(bytes, { from = 0, aborted = [], maxBytes = 2 ** 24, refuses = (_call) => false } = {}) {
  const seen = [];
  const rejected = [];
  let calls = 0;
  let refused = false;
  const takes = () => {
    refused = !refused && refuses(calls++);
    return !refused;
  };
  const stream = {
    next: from,
    offer(message) {
      if (!takes()) return false;
      const { position, timestamp } = message;
      const headers = HEADER_NAMES.map((name) => hex(message.header(name)));
      const names = message.headerNames();
      seen.push({ position, timestamp, key: hex(message.key), value: hex(message.value), headers, names });
      stream.next = position + 1;
      return true;
    },
    offerAll,
    reject(message, reason) {
      if (!takes()) return false;
      rejected.push({ position: message.position, value: message.value.bytes, reason });
      stream.next = message.position + 1;
      return true;
    },
    advance(next) {
      if (!takes()) return false;
      stream.next = next;
      return true;
    },
  };
  const reader = new BatchReader(maxBytes);
  const batches = new Batches(Buffer.from(bytes));
  reader.begin({ log, from, batches, aborted, received: 0 });
  while (reader.read(stream) !== 'done');
  return {
    seen,
    next: stream.next,
    defect: batches.defect,
    rejected: rejected.length > 0 ? rejected : undefined,
  };
}

const payload = fc.option(fc.uint8Array({ maxLength: 200, size: 'max' }));
const anyRecord = fc.record({
  gap: fc.constantFrom(0, 0, 1, 70, 20_000),
  timeDelta: fc.oneof(fc.integer({ min: -200, max: 200 }), fc.integer({ min: -(2 ** 40), max: 2 ** 42 })),
  key: payload,
  value: payload,
  headers: fc.array(fc.tuple(fc.constantFrom(...HEADER_NAMES), payload), { maxLength: 4 }),
});
const anyBatch = fc.record({
  records: fc.array(anyRecord, { maxLength: 5 }),
  compactedTail: fc.nat(3),
  compression: fc.constantFrom(...Object.keys(COMPRESSIONS)),
  appendTime: fc.option(fc.constant(1_800_000_000_000), { nil: undefined, freq: 2 }),
  producerId: fc.constantFrom(-1, 0, 1, 2 ** 33),
  ends: fc.constantFrom(undefined, 'commit', 'abort'),
});
const anyLog = fc
  .tuple(
    fc.constantFrom(0, 2 ** 31 - 3, 2 ** 32 - 3, 2 ** 52),
    fc.array(anyBatch, { minLength: 1, maxLength: 8 }),
  )
  .map(([first, batches]) => layOut(first, batches));

/** Gives the batches' bytes, and what a reader of committed records should see in each. */
function layOut(first, plans) {
  const baseTime = 1_709_640_000_000;
  const batches = [];
  const aborted = [];
  const open = new Map();
  let offset = first;
  const add = (fields, messages) => {
    const batch = { bytes: writeBatch({ ...fields, baseOffset: offset }), messages, baseOffset: offset };
    offset += fields.lastOffsetDelta + 1;
    batches.push(Object.assign(batch, { next: offset }));
    return batch;
  };
  for (const plan of plans) {
    const { producerId, appendTime } = plan;
    let offsetDelta = -1;
    const records = plan.records.map((record) => {
      offsetDelta += record.gap + 1;
      return { ...record, offsetDelta };
    });
    const messages = records.map(({ offsetDelta, timeDelta, key, value, headers }) => ({
      position: offset + offsetDelta,
      timestamp: appendTime ?? baseTime + timeDelta,
      key: hexOf(key),
      value: hexOf(value),
      headers: HEADER_NAMES.map((name) => hexOf(new Map(headers).get(name) ?? undefined)),
      names: [...new Map(headers).keys()],
    }));
    const lastOffsetDelta = Math.max(0, offsetDelta) + plan.compactedTail;
    const batch = add({ ...plan, records, baseTime, lastOffsetDelta }, messages);
    if (producerId < 0) continue;
    open.set(producerId, [...(open.get(producerId) ?? []), batch]);
    if (!plan.ends) continue;
    if (plan.ends === 'abort') {
      aborted.push({ producerId, firstOffset: open.get(producerId)[0].baseOffset, lastOffset: offset });
      for (const undone of open.get(producerId)) undone.messages = [];
    }
    open.delete(producerId);
    const marker = { key: [0, 0, 0, plan.ends === 'abort' ? 0 : 1], value: [0, 0, 0, 0, 0, 0] };
    const bytes = { key: Buffer.from(marker.key), value: Buffer.from(marker.value) };
    add({ producerId, isMarker: true, records: [bytes], lastOffsetDelta: 0 }, []);
  }
  return { batches, aborted };
}

const bytesOf = (batches) => Buffer.concat(batches.map(({ bytes }) => bytes));

describe('the record reader', () => {
  it('gives the committed records from any offset, however often it is refused', () => {
    const property = fc.property(
      anyLog,
      fc.nat(),
      fc.nat(),
      fc.nat(4),
      ({ batches, aborted }, pick, skip, every) => {
        const fetched = batches.slice(pick % batches.length);
        const from = fetched[0].baseOffset + (skip % (fetched[0].next - fetched[0].baseOffset));
        const { seen, next } = read(bytesOf(fetched), {
          from,
          aborted: aborted.filter(({ lastOffset }) => lastOffset >= from),
          refuses: (call) => call % every === 0,
        });
        expect(seen).toEqual(
          fetched.flatMap(({ messages }) => messages).filter(({ position }) => position >= from),
        );
        expect(next).toBe(batches.at(-1).next);
      },
    );
    fc.assert(property, SEEDED);
  });

  it('leaves a batch that is cut short for the next fetch', () => {
    const property = fc.property(anyLog, fc.nat(), ({ batches, aborted }, cut) => {
      const from = batches[0].baseOffset;
      const bytes = bytesOf(batches).subarray(0, -1 - (cut % batches.at(-1).bytes.length));
      const whole = batches.slice(0, -1);
      expect(read(bytes, { from, aborted })).toEqual({
        seen: whole.flatMap(({ messages }) => messages),
        next: whole.at(-1)?.next ?? from,
        defect: undefined,
      });
    });
    fc.assert(property, SEEDED);
  });

  it('stops at a damaged batch, and names it when it is fetched first', () => {
    const CHECKSUM_AT = 17;
    const flip = fc.integer({ min: 1, max: 255 });
    const property = fc.property(
      anyLog,
      fc.nat(),
      fc.nat(),
      flip,
      ({ batches, aborted }, pick, place, bits) => {
        const index = pick % batches.length;
        const { bytes, baseOffset } = batches[index];
        bytes[CHECKSUM_AT + (place % (bytes.length - CHECKSUM_AT))] ^= bits;
        expect(() => read(bytesOf(batches.slice(index)), { from: baseOffset })).toThrow(
          `offset ${baseOffset} of Kafka partition orders/3 fails its checksum`,
        );
        if (index === 0) return;
        expect(read(bytesOf(batches), { from: batches[0].baseOffset, aborted })).toEqual({
          seen: batches.slice(0, index).flatMap(({ messages }) => messages),
          next: batches[index - 1].next,
          defect: 'damaged',
        });
      },
    );
    fc.assert(property, SEEDED);
  });

  it('passes a batch, as records or as a dead letter, with wrong bytes under a right checksum', () => {
    const changes = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 3 });
    const compressions = fc.constantFrom('none', 'none', 'none', ...Object.keys(COMPRESSIONS));
    const records = fc.array(anyRecord, { minLength: 1, maxLength: 4 });
    const property = fc.property(records, compressions, changes, (records, compression, changes) => {
      const plain = records.map((record, offsetDelta) => writeRecord({ ...record, offsetDelta }));
      const body = Buffer.from(COMPRESSIONS[compression][1](Buffer.concat(plain)));
      for (const [place, byte] of changes) body[place % body.length] = byte;
      const count = records.length;
      expect(read(writeBatch({ body, compression, count, lastOffsetDelta: count - 1 })).next).toBe(count);
    });
    fc.assert(property, { ...SEEDED, numRuns: 1000, endOnFailure: true });
  });

  it.each(Object.keys(COMPRESSIONS).slice(1))(
    'sets aside a %s batch that expands past the limit, and reads on',
    (compression) => {
      const records = [{ value: Buffer.alloc(100_000) }, { offsetDelta: 1 }];
      const batch = writeBatch({ baseOffset: 9, compression, records });
      const neighbour = (baseOffset) => writeBatch({ baseOffset, records: [{}] });
      const bytes = Buffer.concat([neighbour(8), batch, neighbour(11)]);
      expect(read(bytes, { maxBytes: 100_100 }).seen).toHaveLength(4);
      const { seen, rejected } = read(bytes, { maxBytes: 99_000, refuses: () => true });
      expect(seen.map(({ position }) => position)).toEqual([8, 11]);
      const leaderEpochAt = 12;
      batch.writeInt32BE(-1, leaderEpochAt);
      const reason = expect.stringMatching(
        /^offsets 9 to 10 of Kafka partition orders\/3 .* source.max_batch_bytes/,
      );
      expect(rejected).toEqual([{ position: 10, value: batch, reason }]);
    },
  );

  it('reads a batch that takes several turns', () => {
    const records = Array.from({ length: 20_000 }, (_, offsetDelta) => ({ offsetDelta }));
    expect(read(writeBatch({ records, compression: 'lz4' })).seen).toHaveLength(20_000);
  });

  it('keeps no bytes of an earlier fetch that had more records', () => {
    const reader = new BatchReader(2 ** 24);
    const views = new Set();
    const stream = { next: 0, offer: (view) => views.add(view), offerAll, advance: () => true };
    const earlier = [4, 3, 2, 1].map((length) => {
      const records = Array.from({ length }, (_, offsetDelta) => ({ offsetDelta }));
      const batches = new Batches(writeBatch({ records }));
      reader.begin({ log, from: 0, batches, aborted: [], received: 0 });
      while (reader.read(stream) !== 'done');
      return [batches.bytes, batches.view];
    });
    const stale = new Set(earlier.slice(0, -1).flat());
    expect([...views].flatMap(Object.values).filter((part) => stale.has(part))).toEqual([]);
  });

  it('names a count that does not match, and the formats of old', () => {
    for (const batch of [
      writeBatch({ records: [{}, { offsetDelta: 1 }], count: 1 }),
      writeBatch({ records: [{}], count: 2, lastOffsetDelta: 1 }),
    ]) {
      const reason = expect.stringMatching(/^offsets 1 to 1 .* is damaged/);
      expect(read(batch)).toMatchObject({
        seen: [{ position: 0 }],
        rejected: [{ position: 1, reason }],
        next: 2,
      });
    }
    expect(() => read(writeBatch({ records: [{}], magic: 1 }))).toThrow('Kafka 0.10 or older');
  });

  it('has no timestamp where the producer gave none', () => {
    expect(read(writeBatch({ records: [{}], baseTime: -1 })).seen[0].timestamp).toBeUndefined();
  });
});
