import { expect, test } from 'vitest';
import { connectionHint, tlsHint } from '../../../src/core/connection-hints.ts';

const names = { address: 'x.url', tls: 'x.tls', turnOffTls: 'remove x.tls' };

test.each([
  ['ECONNREFUSED', 'connect ECONNREFUSED 127.0.0.1:1', /nothing listens.*x\.url/],
  ['ENOTFOUND', 'getaddrinfo ENOTFOUND broker', /host name is unknown.*x\.url/],
  ['ETIMEDOUT', 'connect ETIMEDOUT 127.0.0.1:1', /no answer.*firewall/],
  ['EPROTO', 'SSL routines:ssl3_get_record:wrong version number', /not speak TLS.*remove x\.tls/],
  ['ERR_SSL_TLSV13_ALERT_CERTIFICATE_REQUIRED', 'tlsv13 alert certificate required', /x\.tls\.cert_file/],
  ['ERR_TLS_CERT_ALTNAME_INVALID', "Hostname/IP does not match certificate's altnames", /server_name/],
  ['CERT_HAS_EXPIRED', 'certificate has expired', /expired; renew/],
  ['DEPTH_ZERO_SELF_SIGNED_CERT', 'self-signed certificate', /x\.tls\.ca_file/],
])('explains %s from an error and from its text alone', (code, message, hint) => {
  expect(connectionHint(Object.assign(new Error(message), { code }), names)).toMatch(hint);
  expect(connectionHint(`No connection established. Last error: ${message}`, names)).toMatch(hint);
});

test('gives no hint for what it does not know', () => {
  expect(connectionHint(new Error('read ECONNRESET'), names)).toBeUndefined();
  expect(tlsHint(new Error('connect ECONNREFUSED 127.0.0.1:1'), names)).toBeUndefined();
});
