import { status } from '@grpc/grpc-js';
import type { Log } from '../core/log.ts';
import { BATCH_BYTES, encodeRows } from '../table/arrow/index.ts';
import type { Encoding } from '../table/header.ts';
import { type Rows, rowsFromObjects } from '../table/rows.ts';
import { hasStatus } from './errors.ts';
import { doPut } from './flight.ts';
import type { DeephavenSession, Export } from './session.ts';
import { needsStripes, putInStripes } from './stripes.ts';

/** Rows that wait on the server for their Add or Delete. */
export interface UploadedRows extends Export {
  readonly length: number;
}

/** What a server accepts beside plain columns. */
export interface Encodings {
  readonly dictionary: boolean;
  readonly runEnd: boolean;
}

/** Told that an upload's row keys have no gaps, the server finds its rows through an array and not a hash table. */
const FLAT_TABLE: ReadonlyMap<string, string> = new Map([
  ['deephaven:attribute.IsFlat', 'true'],
  ['deephaven:attribute_type.IsFlat', 'java.lang.Boolean'],
]);
const LEAST_BATCH_BYTES = 256 * 2 ** 10;

/** Counts those of all clients. An upload holds two copies of the record batch that it is sending, so many at once send smaller ones. */
let uploadsUnderWay = 0;

export async function upload(
  session: DeephavenSession,
  rows: Rows,
  accepted: Encodings,
  log?: Log,
): Promise<UploadedRows> {
  const { length } = rows;
  uploadsUnderWay++;
  const batchBytes = Math.max(LEAST_BATCH_BYTES, BATCH_BYTES / uploadsUnderWay);
  try {
    const messages = encodeRows(rows, { ...accepted, log, metadata: FLAT_TABLE, batchBytes });
    const exported = needsStripes(session, rows)
      ? await putInStripes(session, messages)
      : await session.export((target) => doPut(target, messages));
    return { ...exported, length };
  } finally {
    uploadsUnderWay--;
  }
}

/** Tries each encoding, because the version does not tell. */
export async function probeEncodings(session: DeephavenSession): Promise<Encodings> {
  const accepts = async (encoding: Encoding): Promise<boolean> => {
    const column = { name: 'Probe', type: { name: 'string' }, encoding } as const;
    const rows = rowsFromObjects([column], [{ Probe: 'a' }, { Probe: 'a' }]);
    try {
      const accepted = { dictionary: encoding.name === 'dictionary', runEnd: encoding.name === 'run_end' };
      void (await upload(session, rows, accepted)).release();
      return true;
    } catch (error) {
      const { INVALID_ARGUMENT, FAILED_PRECONDITION, UNIMPLEMENTED, INTERNAL, UNKNOWN } = status;
      if (hasStatus(error, INVALID_ARGUMENT, FAILED_PRECONDITION, UNIMPLEMENTED, INTERNAL, UNKNOWN))
        return false;
      throw error;
    }
  };
  const [dictionary, runEnd] = await Promise.all([
    accepts({ name: 'dictionary' }),
    accepts({ name: 'run_end' }),
  ]);
  return { dictionary, runEnd };
}
