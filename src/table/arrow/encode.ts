import type { Log } from '../../core/log.ts';
import type { ColumnHeader } from '../header.ts';
import type { Rows } from '../rows.ts';
import { BodyWriter } from './body-writer.ts';
import { type Accepted, type Choice, chooseEncoder } from './choose.ts';
import type { Encoder } from './encoder.ts';
import { plainField } from './fields.ts';
import type { IpcMessage } from './message.ts';
import { type Metadata, writeSchema } from './write-schema.ts';

export interface EncodeOptions extends Accepted {
  /** Hears what was chosen and why, whenever that changes. */
  readonly log?: Log;
  /** Sent with the schema. */
  readonly metadata?: Metadata;
  /** A record batch is no larger, unless one row is. */
  readonly batchBytes?: number;
}

/** The server's cost for each row is lowest from about 16,000 to 64,000 rows. */
const BATCH_ROWS: number = 32_768;
export const BATCH_BYTES: number = 4 * 2 ** 20;

/** Most uploads repeat the last one's schema, which is costly to write for a wide table. */
const lastSchemas: WeakMap<
  readonly ColumnHeader[],
  { labels: readonly string[]; metadata?: Metadata; message: IpcMessage }
> = new WeakMap();

function schemaOf(
  headers: readonly ColumnHeader[],
  choices: readonly Choice[],
  { log, metadata }: EncodeOptions,
): IpcMessage {
  const labels = choices.map(({ encoder }) => encoder.label);
  const last = lastSchemas.get(headers);
  if (last && last.metadata === metadata && last.labels.every((label, index) => label === labels[index]))
    return last.message;
  const fields = headers.map(({ name, type }, index) => choices[index].encoder.field(plainField(name, type)));
  const message = { header: writeSchema(fields, metadata), body: [] };
  lastSchemas.set(headers, { labels, metadata, message });
  const described = headers.map(({ name }, index) => [name, `${labels[index]} (${choices[index].reason})`]);
  log?.debug('Chose encodings for uploads', { encodings: Object.fromEntries(described) });
  return message;
}

/** The end of the longest record batch from `start` that is small enough and overflows no column. */
function batchEnd(encoders: readonly Encoder[], start: number, furthest: number, maxBytes: number): number {
  let end = encoders.reduce((reach, encoder) => encoder.reach(start, reach), furthest);
  while (end - start > 1) {
    const size = encoders.reduce((sum, encoder) => sum + encoder.size(start, end), 0);
    if (size <= maxBytes) break;
    end = start + Math.max(1, Math.floor(((end - start) * 0.9 * maxBytes) / size));
  }
  return end;
}

/** The schema, then dictionaries and record batches. Their pieces stay valid until the rows are cleared. */
export function* encodeRows(rows: Rows, options: EncodeOptions): Generator<IpcMessage> {
  const choices = rows.headers.map((header, index) =>
    chooseEncoder(header, rows.columns[index], index, options),
  );
  const encoders = choices.map(({ encoder }) => encoder);
  yield schemaOf(rows.headers, choices, options);
  let stride = BATCH_ROWS;
  for (let start = 0; start < rows.length; ) {
    const end = batchEnd(
      encoders,
      start,
      Math.min(rows.length, start + stride),
      options.batchBytes ?? BATCH_BYTES,
    );
    const body = new BodyWriter();
    for (const encoder of encoders) {
      const dictionary = encoder.write(body, start, end);
      if (dictionary) yield dictionary;
    }
    yield body.toRecordBatch(end - start);
    // Looking only a little further than last time keeps the search linear when batches are short.
    stride = Math.min(BATCH_ROWS, 2 * (end - start));
    start = end;
  }
}
