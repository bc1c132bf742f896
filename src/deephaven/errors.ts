import { type Metadata, type StatusObject, status } from '@grpc/grpc-js';
import { BridgeError } from '../core/errors.ts';

export interface RefusedRow {
  /** Counted from 0 within the upload. */
  readonly row: number;
  readonly column?: string;
  readonly reason: string;
}

/** The table refused a write because of its rows, and applied none of them. */
export class Refusal extends BridgeError {
  /** Empty when the server did not say which. */
  readonly rows: readonly RefusedRow[];

  constructor(message: string, rows: readonly RefusedRow[]) {
    super('ROWS_REFUSED', message, { retry: true });
    this.rows = rows;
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

/** grpc-js reports why it could not connect only as text. The first match wins. */
const CONNECTION_PROBLEMS: readonly (readonly [RegExp, string])[] = [
  [/ECONNREFUSED/, 'nothing listens there; start the server, or correct the port in deephaven.url'],
  [/Name resolution failed/, 'the host name is unknown; correct it in deephaven.url'],
  [
    /wrong version number|packet length too long/,
    'that port does not speak TLS; start deephaven.url with grpc://',
  ],
  [
    /certificate required|bad certificate|alert (unknown ca|certificate unknown)/,
    'it wants a client certificate that it trusts; set deephaven.tls.cert_file and key_file',
  ],
  [
    /self.signed|unable to (verify|get)/,
    "its certificate is not trusted; set deephaven.tls.ca_file to the issuer's certificate",
  ],
  [
    /does not match certificate/,
    'its certificate is for another name; use that name in deephaven.url or deephaven.tls.server_name',
  ],
  [/certificate has expired/, 'its certificate has expired; renew it'],
];

function connectionProblem(url: string, details: string): string {
  const known = CONNECTION_PROBLEMS.find(([pattern]) => pattern.test(details));
  if (known) return known[1];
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
