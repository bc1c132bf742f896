import { describeError } from './errors.ts';

/** How a client's settings are spelled in the config, so that a hint can name the one to change. */
export interface ConnectionSettingNames {
  /** The setting with the host and port: `deephaven.url`. */
  readonly address: string;
  /** The TLS section: `deephaven.tls`. */
  readonly tls: string;
  /** How to connect without TLS: `start deephaven.url with grpc://`. */
  readonly turnOffTls: string;
}

/**
 * The cause and the fix of a well-known network or TLS failure, as one clause.
 * It matches words as well as codes, because grpc-js reports only text.
 */
export function connectionHint(error: unknown, names: ConnectionSettingNames): string | undefined {
  const clues = cluesOf(error);
  if (/ECONNREFUSED/.test(clues)) {
    return `nothing listens there; start the server, or correct the port in ${names.address}`;
  }
  if (/ENOTFOUND|EAI_AGAIN|Name resolution failed/.test(clues)) {
    return `the host name is unknown; correct it in ${names.address}`;
  }
  if (/ETIMEDOUT|E(HOST|NET)UNREACH/.test(clues)) {
    return `no answer came; check the host and port in ${names.address}, and any firewall`;
  }
  return tlsHint(error, names);
}

/** The part of `connectionHint` that is about TLS. */
export function tlsHint(error: unknown, names: ConnectionSettingNames): string | undefined {
  const { address, tls, turnOffTls } = names;
  const clues = cluesOf(error);
  if (/wrong version number|packet length too long|before secure TLS/.test(clues)) {
    return `that port does not speak TLS; use the server's TLS port, or ${turnOffTls}`;
  }
  if (/alert (.*certificate|unknown ca|handshake failure)|certificate required|bad certificate/.test(clues)) {
    return `it wants a client certificate that it trusts; set ${tls}.cert_file and key_file`;
  }
  if (/does not match certificate/.test(clues)) {
    return `its certificate is for another name; use that name in ${address}, or set ${tls}.server_name`;
  }
  if (/certificate has expired/.test(clues)) return 'its certificate has expired; renew it';
  if (/certificate is not yet valid/.test(clues)) return 'its certificate is not yet valid; check the clocks';
  if (/self.signed|unable to (verify|get)|CERT_|_CERT\b/.test(clues)) {
    return `its certificate is not trusted; set ${tls}.ca_file to the issuer's certificate`;
  }
  return undefined;
}

function cluesOf(error: unknown): string {
  return `${(error as NodeJS.ErrnoException | undefined)?.code} ${describeError(error)}`;
}
