/** A bare Kafka producer. Client libraries would take several times longer to fill the topics. */
import { once } from 'node:events';
import { connect } from 'node:net';
import { crc32c } from '@node-rs/crc32';
import { LOOPBACK } from '../../test/services/ports.ts';

const BATCH_HEADER_BYTES = 61;
const PRODUCE_VERSION = 7;
const PARTITION_ANSWER_BYTES = 30;
const REQUESTS_IN_FLIGHT = 64;

const varintLength = (value: number) => Math.max(1, Math.ceil((32 - Math.clz32(value * 2)) / 7));

/** Builds record batches of message format 2, one after another. */
export class BatchBuilder {
  readonly #buffer = Buffer.allocUnsafe(2 ** 20);
  count = 0;
  length = BATCH_HEADER_BYTES;

  add(key: string, value: string | Uint8Array): void {
    const valueLength = Buffer.byteLength(value);
    const varints = varintLength(this.count) + varintLength(key.length) + varintLength(valueLength);
    this.#varint(3 + varints + key.length + valueLength);
    this.#varint(0); // attributes
    this.#varint(0); // timestamp delta
    this.#varint(this.count++);
    this.#varint(key.length);
    this.length += this.#buffer.write(key, this.length, 'latin1');
    this.#varint(valueLength);
    if (typeof value === 'string') this.#buffer.write(value, this.length);
    else this.#buffer.set(value, this.length);
    this.length += valueLength;
    this.#varint(0); // headers
  }

  finish(): Buffer {
    const batch = Buffer.from(this.#buffer.subarray(0, this.length)).fill(0, 0, BATCH_HEADER_BYTES);
    const now = BigInt(Date.now());
    batch.writeInt32BE(batch.length - 12, 8);
    batch[16] = 2; // magic
    batch.writeInt32BE(this.count - 1, 23);
    batch.writeBigInt64BE(now, 27);
    batch.writeBigInt64BE(now, 35);
    batch.fill(0xff, 43, 57); // no producer id, epoch or sequence
    batch.writeInt32BE(this.count, 57);
    batch.writeUInt32BE(crc32c(batch.subarray(21)), 17);
    this.count = 0;
    this.length = BATCH_HEADER_BYTES;
    return batch;
  }

  #varint(value: number): void {
    let zigzag = value * 2;
    for (; zigzag > 0x7f; zigzag >>>= 7) this.#buffer[this.length++] = (zigzag & 0x7f) | 0x80;
    this.#buffer[this.length++] = zigzag;
  }
}

function integers(bytes: 2 | 4, ...values: number[]): Buffer {
  const buffer = Buffer.allocUnsafe(bytes * values.length);
  for (const [index, value] of values.entries()) buffer.writeIntBE(value, index * bytes, bytes);
  return buffer;
}

/** One topic's part of a request: a batch from each builder that has records. A builder's index is its partition. */
export function takeBatches(builders: BatchBuilder[]): Buffer {
  const batches = builders.flatMap((builder, partition) => {
    if (builder.count === 0) return [];
    const batch = builder.finish();
    return [integers(4, partition, batch.length), batch];
  });
  return Buffer.concat([integers(4, batches.length / 2), ...batches]);
}

export function produceRequest(topic: string, batches: Buffer): Buffer {
  const request = Buffer.concat([
    integers(4, 0), // size
    integers(2, 0, PRODUCE_VERSION),
    integers(4, 0), // correlation id
    integers(2, -1, -1, 1), // no client id, no transaction, acks from the leader
    integers(4, 60_000, 1), // timeout, one topic
    integers(2, topic.length),
    Buffer.from(topic),
    batches,
  ]);
  request.writeInt32BE(request.length - 4);
  return request;
}

function throwIfRefused(answer: Buffer): void {
  const partitionsAt = 14 + answer.readInt16BE(12);
  for (let index = 0; index < answer.readInt32BE(partitionsAt); index++) {
    const code = answer.readInt16BE(partitionsAt + 8 + index * PARTITION_ANSWER_BYTES);
    if (code !== 0) throw new Error(`Kafka refused a batch with error code ${code}.`);
  }
}

export async function connectProducer(port: number) {
  const socket = connect({ port, host: LOOPBACK, noDelay: true });
  await once(socket, 'connect');
  const chunks = socket[Symbol.asyncIterator]();
  let unread = Buffer.alloc(0);
  let inFlight = 0;

  async function awaitAnswers(leaving: number) {
    for (; inFlight > leaving; inFlight--) {
      while (unread.length < 4 || unread.length < 4 + unread.readInt32BE()) {
        const { value, done } = await chunks.next();
        if (done) throw new Error('Kafka closed the connection.');
        unread = Buffer.concat([unread, value]);
      }
      throwIfRefused(unread);
      unread = unread.subarray(4 + unread.readInt32BE());
    }
  }

  return {
    async send(request: Buffer) {
      socket.write(request);
      inFlight++;
      await awaitAnswers(REQUESTS_IN_FLIGHT);
    },
    /** Resolves when the broker has confirmed everything. */
    async close() {
      await awaitAnswers(0);
      socket.destroy();
    },
  };
}
