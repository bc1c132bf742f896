/** A failure with a stable code. Its message names the cause and, where there is one, the fix. */
export class BridgeError extends Error {
  readonly code: string;
  /** False when only a person can mend it, so the pipeline stops. */
  readonly retry: boolean;

  constructor(code: string, message: string, options: { retry: boolean; cause?: unknown }) {
    super(message, { cause: options.cause });
    this.code = code;
    this.retry = options.retry;
  }
}

/**
 * Thrown for a message that can never become rows; it alone becomes a dead letter.
 * Not an Error, because a stack trace costs more than decoding a hundred messages.
 */
export class BadMessage {
  readonly reason: string;
  readonly column: string | undefined;

  constructor(reason: string, column?: string) {
    this.reason = reason;
    this.column = column;
  }
}

/** Thrown by a decoder that is fetching a schema. The message is tried again once `ready` settles. */
export class NotReady {
  /** Rejects on an outage, which is retried and never makes a dead letter. */
  readonly ready: Promise<void>;

  constructor(ready: Promise<void>) {
    this.ready = ready;
  }
}

/** Unknown errors are retried, since most of them are outages. */
export function isFatal(error: unknown): error is BridgeError {
  return error instanceof BridgeError && !error.retry;
}

export function hasCode(error: unknown, code: string): error is BridgeError {
  return error instanceof BridgeError && error.code === code;
}

export function describeError(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return error.errors.map(describeError).join('; ');
  return error instanceof Error ? error.message : String(error);
}
