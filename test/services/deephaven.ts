import { fileURLToPath } from 'node:url';
import { certificates } from '../support/certificates.ts';
import { pythonWith } from './install.ts';
import { freePort, LOOPBACK } from './ports.ts';
import { javaHome } from './prerequisites.ts';
import { scratchFolder } from './process.ts';
import { Server } from './server.ts';

export const DEEPHAVEN_VERSION = '42.7';

export interface DeephavenOptions {
  port?: number;
  /** The pre-shared key; `test-key` unless the server is anonymous. */
  psk?: string;
  anonymous?: boolean;
  /** As for -Xmx. */
  heap?: string;
  jvmArgs?: string[];
  /** Serves `certificates().server`; `mutual` also demands a client certificate. */
  tls?: boolean | 'mutual';
  /** `false` disables the script console. */
  console?: boolean;
}

export type Deephaven = Awaited<ReturnType<typeof startDeephaven>>;

export async function installDeephaven(): Promise<string> {
  javaHome();
  return pythonWith(`deephaven-server==${DEEPHAVEN_VERSION}`);
}

export async function startDeephaven(options: DeephavenOptions = {}) {
  const { anonymous = false, heap = '2g', jvmArgs = [], tls = false } = options;
  const psk = anonymous ? undefined : (options.psk ?? 'test-key');
  const command = await installDeephaven();
  const port = options.port ?? (await freePort());
  const folder = scratchFolder('deephaven');
  const properties = {
    'deephaven.dataDir': `${folder}/data`,
    'deephaven.cacheDir': `${folder}/cache`,
    'deephaven.configDir': `${folder}/config`,
    'deephaven.console.disable': options.console === false,
    'java.io.tmpdir': folder,
    ...(anonymous
      ? { AuthHandlers: 'io.deephaven.auth.AnonymousAuthenticationHandler' }
      : { 'authentication.psk': psk }),
    ...(tls && tlsProperties(tls === 'mutual')),
  };
  const server = new Server({
    name: 'Deephaven',
    folder,
    command,
    args: [
      fileURLToPath(new URL('deephaven_main.py', import.meta.url)),
      String(port),
      `-Xmx${heap}`,
      ...Object.entries(properties).map(([key, value]) => `-D${key}=${value}`),
      ...jvmArgs,
    ],
    env: { JAVA_HOME: javaHome() },
    ready: /Deephaven is ready/,
  });
  // TLS clients send no server name for an address, and the server insists on one.
  const host = tls ? 'localhost' : LOOPBACK;
  const url = `${tls ? 'grpcs' : 'grpc'}://${host}:${port}`;
  return Object.assign(await server.start(), {
    host,
    port,
    url,
    psk,
    tls,
    webUrl: `${url.replace('grpc', 'http')}/ide/${psk ? `?psk=${encodeURIComponent(psk)}` : ''}`,
    /** The `deephaven` block of a config that reaches this server. */
    config: {
      url,
      ...(psk && { auth: { psk } }),
      ...(tls && { tls: tls === 'mutual' ? certificates().mutualTlsConfig : certificates().tlsConfig }),
    },
  });
}

function tlsProperties(mutual: boolean) {
  const { ca, server } = certificates();
  return {
    'ssl.identity.type': 'privatekey',
    'ssl.identity.certChainPath': server.certFile,
    'ssl.identity.privateKeyPath': server.keyFile,
    ...(mutual && {
      'ssl.trust.type': 'certs',
      'ssl.trust.path': ca.certFile,
      'ssl.clientAuthentication': 'NEEDED',
    }),
  };
}
