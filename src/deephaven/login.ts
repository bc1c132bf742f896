import { status } from '@grpc/grpc-js';
import { BridgeError } from '../core/errors.ts';
import { hasStatus } from './errors.ts';
import type { DeephavenOptions } from './options.ts';

/** The `authorization` header that opens a session. */
export function credentials({ auth }: DeephavenOptions): string {
  if (auth?.psk) return `io.deephaven.authentication.psk.PskAuthenticationHandler ${auth.psk}`;
  if (auth?.username) return `Basic ${Buffer.from(`${auth.username}:${auth.password}`).toString('base64')}`;
  if (auth?.type) return auth.token ? `${auth.type} ${auth.token}` : auth.type;
  return 'Anonymous';
}

function advice({ auth }: DeephavenOptions): string {
  if (auth?.psk) return "the key; set deephaven.auth.psk to the server's authentication.psk";
  if (auth?.username) return 'the user or password; check deephaven.auth.username and password';
  if (auth?.type) return "the token; check deephaven.auth.token, and type against the server's AuthHandlers";
  return 'an anonymous login; set deephaven.auth, such as { psk: KEY }';
}

/** Only at login does UNAUTHENTICATED mean that trying again cannot help. */
export function loginError(error: unknown, options: DeephavenOptions): unknown {
  if (!hasStatus(error, status.UNAUTHENTICATED)) return error;
  const message = `Deephaven at ${options.url} refused ${advice(options)}`;
  return new BridgeError('LOGIN_REFUSED', message, { retry: false });
}
