import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { openssl } from '../services/prerequisites.ts';
import { scratchFolder } from '../services/process.ts';

/** The common name in the client certificate. */
export const CLIENT_NAME = 'bridge';

/** A throw-away authority, a server certificate for localhost and 127.0.0.1, and a client certificate. */
export function newCertificates() {
  const folder = scratchFolder('certificates');
  const issue = (name: string, commonName: string, ...args: string[]) => {
    const certFile = join(folder, `${name}.crt`);
    const keyFile = join(folder, `${name}.key`);
    const request = ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-days', '2'];
    const files = ['-out', certFile, '-keyout', keyFile];
    execFileSync(openssl(), [...request, '-subj', `/CN=${commonName}`, ...files, ...args], { stdio: 'pipe' });
    return { certFile, keyFile, cert: readFileSync(certFile, 'utf8'), key: readFileSync(keyFile, 'utf8') };
  };
  const ca = issue('ca', 'Test authority', '-addext', 'keyUsage=keyCertSign');
  const signed = ['-CA', ca.certFile, '-CAkey', ca.keyFile, '-addext', 'basicConstraints=CA:FALSE'];
  const names = ['-addext', 'subjectAltName=DNS:localhost,IP:127.0.0.1'];
  const server = issue('server', 'localhost', ...signed, ...names);
  const client = issue('client', CLIENT_NAME, ...signed);
  return {
    ca,
    server,
    client,
    /** `tls` blocks for a config. */
    tlsConfig: { ca_file: ca.certFile },
    mutualTlsConfig: { ca_file: ca.certFile, cert_file: client.certFile, key_file: client.keyFile },
  };
}

let trusted: ReturnType<typeof newCertificates> | undefined;

/** The set that every test service uses. `newCertificates` makes one that none of them trusts. */
export function certificates() {
  trusted ??= newCertificates();
  return trusted;
}
