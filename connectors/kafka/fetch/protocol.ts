// Fetch version 10: the first that carries zstd, and one that Kafka 2.1 to 4 all take.
import type { LogId, Position } from '../../../src/plugin.ts';
import type { PinnedLog } from '../client/cluster.ts';
import { type RawRequest, READ_COMMITTED } from '../client/requests.ts';
import { WireReader, WireWriter } from '../client/wire.ts';
import type { AbortedTransaction } from '../records/transactions.ts';

const NONE = -1;

export interface FetchPosition {
  readonly log: PinnedLog;
  readonly from: Position;
}

export interface PartitionData extends LogId {
  readonly errorCode: number;
  /** The end as a reader of committed records sees it. */
  readonly stableEnd: Position;
  readonly aborted: readonly AbortedTransaction[];
  readonly records: Buffer;
}

export interface FetchResponse {
  readonly throttleMs: number;
  readonly errorCode: number;
  readonly answers: readonly PartitionData[];
}

/** The broker fills the response in the order of `asks`, and sends the first batch even if it is too large. */
export function fetchRequest(
  positions: readonly FetchPosition[],
  maxBytes: number,
  waitMs: number,
): RawRequest {
  const minBytes = 1;
  const writer = new WireWriter().int32(NONE).int32(waitMs).int32(minBytes).int32(maxBytes);
  writer.int8(READ_COMMITTED).int32(0).int32(NONE); // no fetch session
  const runs = runsOfOneTopic(positions);
  writer.int32(runs.length);
  for (const run of runs) {
    writer.string(run[0].log.topic).int32(run.length);
    for (const { log, from } of run)
      writer.int32(log.partition).int32(log.leaderEpoch).int64(from).int64(NONE).int32(maxBytes);
  }
  writer.int32(0); // no forgotten topics
  return { apiKey: 1, apiVersion: 10, body: writer.finish() };
}

/** A generous guess at how much of a response is not records. */
export function responseOverhead(positions: readonly FetchPosition[]): number {
  return positions.reduce((bytes, { log }) => bytes + 64 + log.topic.length, 4096);
}

export function readFetchResponse(bytes: Buffer): FetchResponse {
  const reader = new WireReader(bytes);
  const throttleMs = reader.int32();
  const errorCode = reader.int16();
  reader.int32(); // session
  const answers: PartitionData[] = [];
  reader.repeat(reader.int32(), () => {
    const topic = reader.text(reader.int16());
    reader.repeat(reader.int32(), () => {
      const partition = reader.int32();
      const errorCode = reader.int16();
      reader.int64(); // high watermark
      const stableEnd = reader.int64();
      reader.int64(); // log start
      const aborted = reader.repeat(reader.int32(), () => ({
        producerId: reader.int64(),
        firstOffset: reader.int64(),
      }));
      const start = reader.skip(Math.max(0, reader.int32()));
      answers.push({
        topic,
        partition,
        errorCode,
        stableEnd,
        aborted,
        records: bytes.subarray(start, reader.at),
      });
    });
  });
  return { throttleMs, errorCode, answers };
}

function runsOfOneTopic(positions: readonly FetchPosition[]): FetchPosition[][] {
  const runs: FetchPosition[][] = [];
  for (const position of positions) {
    const run = runs.at(-1);
    if (run?.[0].log.topic === position.log.topic) run.push(position);
    else runs.push([position]);
  }
  return runs;
}
