import { status } from '@grpc/grpc-js';
import { BridgeError } from '../core/errors.ts';
import { CallError, Fenced, oneLine, Refusal, type RefusedRow } from './errors.ts';
import { decodeMessage, scopeTicket } from './protocol.ts';
import type { UploadedRows } from './upload.ts';

export type WriteMethod = 'AddTableToInputTable' | 'DeleteTableFromInputTable';

const VALIDATION_FAILED = /^(Input Table validation error|\d+ validation errors occurred)/i;
const OTHER_TABLE = /can't be used as an input table|columns are not compatible|does not support delete/;
/** All that the server says about an exception that it did not expect. */
const UNEXPLAINED = /^Details Logged/;
/** A proxy's rate limit has the same status, and says nothing about the rows. */
const ANSWER_TOO_LARGE = /(metadata|header|trailer).*(size|large)/i;

/** Applies an upload to an input table, and releases it without making the caller wait. */
export async function write(name: WriteMethod, variable: string, upload: UploadedRows): Promise<void> {
  const inputTable = scopeTicket(variable);
  try {
    await upload.session.call(name, { inputTable, rows: upload.ticket });
  } catch (error) {
    if (!(error instanceof CallError)) throw error;
    // That is also the answer for a variable that holds no table, such as a number.
    if (UNEXPLAINED.test(error.details) && typeof (await upload.session.lookUp(inputTable)) === 'string') {
      throw new Fenced(variable, error);
    }
    throw writeError(error, variable, upload.length);
  } finally {
    void upload.release();
  }
}

/** Says that nothing was applied only where that is certain. */
export function writeError(error: CallError, variable: string, length: number): BridgeError {
  switch (error.status) {
    case status.NOT_FOUND:
      return new Fenced(variable, error);
    case status.INVALID_ARGUMENT: {
      const rows = refusedRows(error, length);
      if (rows.length > 0 || VALIDATION_FAILED.test(error.details)) return new Refusal(error.details, rows);
      return OTHER_TABLE.test(error.details) ? new Fenced(variable, error) : error;
    }
    case status.RESOURCE_EXHAUSTED:
      if (ANSWER_TOO_LARGE.test(error.details))
        return new Refusal('too many rows are invalid to list them', []);
      return error;
    case status.CANCELLED:
      return cancelled(error);
    default:
      return error;
  }
}

function cancelled(cause: CallError): BridgeError {
  const why = 'as it does when it stops, or when it refuses more rows than it can list';
  return new BridgeError('WRITE_CANCELLED', `Deephaven broke off a write (${cause.details}), ${why}`, {
    retry: true,
    cause,
  });
}

function refusedRows({ trailers }: CallError, length: number): RefusedRow[] {
  const [packed] = trailers.get('grpc-status-details-bin');
  if (!(packed instanceof Uint8Array)) return [];
  type Details = { details: { typeUrl: string; value: Uint8Array }[] };
  type Entries = { entries: { reason: string; row?: number; column?: string }[] };
  return decodeMessage<Details>('StatusDetails', packed)
    .details.filter(({ typeUrl }) => typeUrl.endsWith('.InputTableValidationErrorList'))
    .flatMap(({ value }) => decodeMessage<Entries>('InputTableValidationErrorList', value).entries)
    .flatMap(({ row = -1, column, reason }) =>
      row >= 0 && row < length ? [{ row, column: column || undefined, reason: oneLine(reason) }] : [],
    );
}
