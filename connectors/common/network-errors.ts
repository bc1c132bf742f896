import { BridgeError, describeError } from '../../src/plugin.ts';
import type { Address } from './address.ts';

export interface Protocol {
  /** As in "the MQTT broker". */
  readonly name: string;
  /** Which scheme goes with which port. */
  readonly usualPorts: string;
}

export const CONNECT_TIMEOUT_MS = 10_000;

/** Why a connection could not be made. It is retried, since the mending may happen at the broker. */
export function connectError(error: unknown, address: Address, protocol: Protocol): BridgeError {
  const message = `Cannot connect to the ${protocol.name} broker at ${address.label}: ${explain(error, address, protocol)}`;
  return new BridgeError('BROKER_UNREACHABLE', message, { retry: true, cause: error });
}

function explain(error: unknown, address: Address, { name, usualPorts }: Protocol): string {
  const detail = describeError(error).trim().split('\n')[0];
  const clues = `${(error as NodeJS.ErrnoException).code} ${detail}`;
  if (/ECONNREFUSED/.test(clues)) {
    return `nothing listens there. Start the broker, or correct the port in url (${usualPorts}).`;
  }
  if (/ENOTFOUND|EAI_AGAIN/.test(clues)) return 'the host name is unknown. Correct it in url.';
  if (/ALTNAME/.test(clues)) {
    return 'its certificate is for another name. Use that name in url, or set tls.server_name.';
  }
  if (/alert (.*certificate|unknown ca|handshake failure)/.test(clues)) {
    return 'it wants a client certificate that it trusts. Set tls.cert_file and tls.key_file.';
  }
  if (/CERT|UNABLE_TO_VERIFY/.test(clues)) {
    return `its certificate is not trusted (${detail}). Set tls.ca_file to the authority that signed it.`;
  }
  if (/WRONG_VERSION|PACKET_LENGTH_TOO_LONG|before secure TLS/.test(clues)) {
    return `the port does not answer with TLS. Use its TLS port, or a url without TLS (${usualPorts}).`;
  }
  if (/TIMEDOUT|timeout|UNREACH/.test(clues)) {
    return `no answer came. Check the host and port in url (${usualPorts}), and any firewall.`;
  }
  const suspect = address.secure ? 'may not use TLS, may want a client certificate' : 'may expect TLS';
  return `the handshake failed (${detail}). The port ${suspect} or may not speak ${name}; check url (${usualPorts}).`;
}
