/** The extra listeners that a test Kafka can open, and the broker properties that each needs. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { certificates } from '../support/certificates.ts';

/** `sasl` and `sasl_tls` take PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and unsecured OAUTHBEARER. */
export const PROTOCOLS = { tls: 'SSL', mtls: 'SSL', sasl: 'SASL_PLAINTEXT', sasl_tls: 'SASL_SSL' };
export type Listener = keyof typeof PROTOCOLS;

export const KAFKA_USER = { username: 'bridge', password: 'bridge-secret' };
export const SCRAM_MECHANISMS = ['SCRAM-SHA-256', 'SCRAM-SHA-512'];

/** A token that the OAUTHBEARER listeners accept. */
export function unsecuredToken(subject = KAFKA_USER.username, lifetimeSeconds = 3600): string {
  const now = Math.floor(Date.now() / 1000);
  const encode = (value: object) => Buffer.from(JSON.stringify(value)).toString('base64url');
  return `${encode({ alg: 'none' })}.${encode({ sub: subject, iat: now, exp: now + lifetimeSeconds })}.`;
}

export function listenerProperties(listener: Listener, folder: string): Record<string, string> {
  const properties = {
    ...(listener !== 'sasl' && tlsProperties(folder)),
    ...(listener === 'mtls' && { 'ssl.client.auth': 'required' }),
    ...(listener.startsWith('sasl') && saslProperties()),
  };
  return Object.fromEntries(
    Object.entries(properties).map(([key, value]) => [`listener.name.${listener}.${key}`, value]),
  );
}

function tlsProperties(folder: string) {
  const { ca, server } = certificates();
  const keystore = join(folder, 'keystore.pem');
  writeFileSync(keystore, server.key + server.cert);
  return {
    'ssl.keystore.type': 'PEM',
    'ssl.keystore.location': keystore,
    'ssl.truststore.type': 'PEM',
    'ssl.truststore.location': ca.certFile,
  };
}

function saslProperties() {
  const login = (module: string, options = '') =>
    `org.apache.kafka.common.security.${module}LoginModule required ${options};`;
  return {
    'sasl.enabled.mechanisms': ['PLAIN', ...SCRAM_MECHANISMS, 'OAUTHBEARER'].join(','),
    'plain.sasl.jaas.config': login('plain.Plain', `user_${KAFKA_USER.username}="${KAFKA_USER.password}"`),
    'scram-sha-256.sasl.jaas.config': login('scram.Scram'),
    'scram-sha-512.sasl.jaas.config': login('scram.Scram'),
    'oauthbearer.sasl.jaas.config': login(
      'oauthbearer.OAuthBearer',
      'unsecuredLoginStringClaim_sub="broker"',
    ),
  };
}
