import { BridgeError, connectionHint, describeError } from '../../src/plugin.ts';
import type { Address } from './address.ts';

export interface Protocol {
  /** As in "the MQTT broker". */
  readonly name: string;
  /** Which scheme goes with which port. */
  readonly usualPorts: string;
}

export const CONNECT_TIMEOUT_MS = 10_000;

/** Why a connection could not be made. It is retried, since the fix may be made at the broker. */
export function connectError(error: unknown, address: Address, protocol: Protocol): BridgeError {
  const message = `Cannot connect to the ${protocol.name} broker at ${address.label}: ${explain(error, address, protocol)}`;
  return new BridgeError('BROKER_UNREACHABLE', message, { retry: true, cause: error });
}

function explain(error: unknown, address: Address, { name, usualPorts }: Protocol): string {
  const hint = connectionHint(error, { address: 'url', tls: 'tls', turnOffTls: 'a url without TLS' });
  if (hint) return /port/.test(hint) ? `${hint} (${usualPorts}).` : `${hint}.`;
  const detail = describeError(error).trim().split('\n')[0];
  if (/timeout/.test(detail)) return `no answer came in time; check url (${usualPorts}), and any firewall.`;
  const suspect = address.secure ? 'may not use TLS, may want a client certificate' : 'may expect TLS';
  return `the handshake failed (${detail}). The port ${suspect} or may not speak ${name}; check url (${usualPorts}).`;
}
