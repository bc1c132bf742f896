import { type Metadata, type StatusObject, status } from '@grpc/grpc-js';
import { type ConnectionSettingNames, connectionHint } from '../core/connection-hints.ts';
import { BridgeError } from '../core/errors.ts';

export interface RefusedRow {
  /** Counted from 0 within the upload. */
  readonly row: number;
  readonly column?: string;
  readonly reason: string;
}

/** The table refused a write because of its rows, and applied none of them. */
export class Refusal extends BridgeError {
  constructor(
    message: string,
    /** Empty when the server did not say which. */
    readonly rows: readonly RefusedRow[],
  ) {
    super('ROWS_REFUSED', message, { retry: true });
  }
}

/** The variable is gone or is no longer the input table that it was. Nothing was applied. */
export class Fenced extends BridgeError {
  constructor(variable: string, cause?: unknown) {
    super('FENCED', `${variable} is no longer the table that this pipeline was writing to`, {
      retry: true,
      cause,
    });
  }
}

/** A call that the server, or the way to it, ended with a gRPC status. */
export class CallError extends BridgeError {
  readonly status: status;
  readonly details: string;
  readonly trailers: Metadata;

  constructor(method: string, url: string, ended: StatusObject) {
    const [code, message] = explain(method, url, ended.code, oneLine(ended.details));
    super(code, message, { retry: true });
    this.status = ended.code;
    this.details = oneLine(ended.details);
    this.trailers = ended.metadata;
  }
}

export function hasStatus(error: unknown, ...codes: status[]): error is CallError {
  return error instanceof CallError && codes.includes(error.status);
}

export function disconnected(): BridgeError {
  return new BridgeError('DEEPHAVEN_DISCONNECTED', 'The connection to Deephaven is closed', { retry: true });
}

export function oneLine(text: string): string {
  return text.replace(/\s+/g, ' ').trim();
}

const SETTING_NAMES: ConnectionSettingNames = {
  address: 'deephaven.url',
  tls: 'deephaven.tls',
  turnOffTls: 'start deephaven.url with grpc://',
};

function connectionProblem(url: string, details: string): string {
  const hint = connectionHint(details, SETTING_NAMES);
  if (hint) return hint;
  const cause = /Last error: (.*?)(?: \(\d{4}-.*|\.? Resolution note.*)?$/.exec(details)?.[1];
  if (cause === undefined) return details;
  const other = /^grpcs:/i.test(url)
    ? 'use grpc:// if the server has no TLS'
    : 'use grpcs:// if the server has TLS';
  return `no gRPC connection came about (${cause}); check the port in deephaven.url, and ${other}`;
}

function explain(method: string, url: string, code: status, details: string): [string, string] {
  switch (code) {
    case status.UNAVAILABLE:
      return [
        'DEEPHAVEN_UNAVAILABLE',
        `Cannot reach Deephaven at ${url}: ${connectionProblem(url, details)}`,
      ];
    case status.UNAUTHENTICATED:
      return [
        'SESSION_ENDED',
        `The session with Deephaven at ${url} has expired, or the server has restarted`,
      ];
    case status.DEADLINE_EXCEEDED:
      return [
        'DEEPHAVEN_TIMEOUT',
        `Deephaven at ${url} did not answer ${method} in time; if it is only busy, raise deephaven.timeout`,
      ];
    case status.UNIMPLEMENTED:
      return [
        'NOT_DEEPHAVEN',
        `The server at ${url} does not know ${method}; check the port in deephaven.url, and any proxy's routes`,
      ];
    default:
      return ['DEEPHAVEN_ERROR', `Deephaven answered ${method} with ${status[code]}: ${details}`];
  }
}
