// The server lets one stream send only 512 KiB for each round trip, and has no setting for that.
// So a large upload to a distant server travels as several tables side by side, which the server then joins.
import { MessageHeader } from 'apache-arrow/fb/message-header';
import { type IpcMessage, openMessage } from '../table/arrow/message.ts';
import type { Rows } from '../table/rows.ts';
import { doPut } from './flight.ts';
import type { DeephavenSession, Export } from './session.ts';

const STREAM_WINDOW_BYTES = 512 * 2 ** 10;
/** Below this, one stream carries as much as the server can take. */
const DISTANT_MS = 4;
const MAX_STRIPES = 4;

export function needsStripes(session: DeephavenSession, rows: Rows): boolean {
  return session.roundTripMs >= DISTANT_MS && rows.byteLength > STREAM_WINDOW_BYTES;
}

/** Consecutive runs of record batches, each after the schema and all the dictionaries before it. */
export function splitIntoStripes(messages: readonly IpcMessage[]): IpcMessage[][] {
  const isBatch = ({ header }: IpcMessage): boolean =>
    openMessage(header).headerType() === MessageHeader.RecordBatch;
  const batches = new Set(messages.filter(isBatch));
  const ends = [...batches].map((batch) => messages.indexOf(batch) + 1);
  const count = Math.min(MAX_STRIPES, ends.length);
  const cuts = Array.from(
    { length: count },
    (_, index) => ends[Math.floor(((index + 1) * ends.length) / count) - 1],
  );
  return cuts.map((end, index) => {
    const start = cuts[index - 1] ?? 0;
    return messages.slice(0, end).filter((message, at) => at >= start || !batches.has(message));
  });
}

export async function putInStripes(
  session: DeephavenSession,
  messages: Iterable<IpcMessage>,
): Promise<Export> {
  const puts = splitIntoStripes([...messages]).map((stripe) =>
    session.export((target) => session.uploadChannels.use((channel) => doPut(target, stripe, channel))),
  );
  if (puts.length === 1) return puts[0];
  // Even after one has failed, the others go on reading the caller's rows.
  const outcomes = await Promise.allSettled(puts);
  try {
    const sources = (await Promise.all(puts)).map(({ ticket }) => ({ ticket }));
    return await session.export(({ ticket }) => session.call('MergeTables', { result: ticket, sources }));
  } finally {
    for (const outcome of outcomes) if (outcome.status === 'fulfilled') void outcome.value.release();
  }
}
