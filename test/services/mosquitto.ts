import { writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { certificates } from '../support/certificates.ts';
import { condaWith } from './install.ts';
import { freePort, LOOPBACK } from './ports.ts';
import { findOnPath, isAtLeast, outputOf } from './prerequisites.ts';
import { run, scratchFolder } from './process.ts';
import { Server } from './server.ts';
import { startWebSocketGateway } from './websocket-gateway.ts';

export interface MosquittoOptions {
  port?: number;
  /** Entries of mosquitto.conf, over the defaults below. Listener settings apply to the plain listener. */
  config?: Record<string, string | number | boolean>;
  /** Sessions and queued messages survive a graceful stop, unless this is `false`. */
  persistence?: boolean;
  /** Passwords by user name. With them, anonymous clients are refused. */
  passwords?: Record<string, string>;
  /** Opens `tlsUrl` too; `mutual` demands a client certificate there. */
  tls?: boolean | 'mutual';
  /** Opens `wsUrl` too, and `wssUrl` if `tls` is set. */
  websocket?: boolean;
}

export type Mosquitto = Awaited<ReturnType<typeof startMosquitto>>;

export async function installMosquitto() {
  // Older versions overrun the client's receive window.
  if (isAtLeast(outputOf('mosquitto', '-h').match(/version (\S+)/)?.[1], '2.0.20')) {
    return { broker: findOnPath('mosquitto'), passwordTool: 'mosquitto_passwd' };
  }
  const prefix = await condaWith('mosquitto=2.0.20');
  return { broker: join(prefix, 'sbin/mosquitto'), passwordTool: join(prefix, 'bin/mosquitto_passwd') };
}

export async function startMosquitto(options: MosquittoOptions = {}) {
  const { broker, passwordTool } = await installMosquitto();
  const folder = scratchFolder('mosquitto');
  const port = options.port ?? (await freePort());
  const tlsPort = options.tls ? await freePort() : undefined;

  const passwordFile = join(folder, 'passwords');
  if (options.passwords) {
    writeFileSync(passwordFile, '', { mode: 0o600 });
    for (const entry of Object.entries(options.passwords)) {
      await run(passwordTool, ['-b', passwordFile, ...entry]);
    }
  }
  const plain = {
    // Started as root, it would change to a user who cannot read the scratch folder.
    user: userInfo().username,
    listener: `${port} ${LOOPBACK}`,
    allow_anonymous: !options.passwords,
    ...(options.passwords && { password_file: passwordFile }),
    persistence: options.persistence ?? true,
    persistence_location: `${folder}/`,
    max_queued_messages: 0,
    set_tcp_nodelay: true,
    ...options.config,
  };
  const secure = tlsPort && {
    listener: `${tlsPort} ${LOOPBACK}`,
    cafile: certificates().ca.certFile,
    certfile: certificates().server.certFile,
    keyfile: certificates().server.keyFile,
    require_certificate: options.tls === 'mutual',
  };
  const file = join(folder, 'mosquitto.conf');
  const entries = [...Object.entries(plain), ...Object.entries(secure ?? {})];
  writeFileSync(file, entries.map(([key, value]) => `${key} ${value}\n`).join(''));

  const server = new Server({
    name: 'Mosquitto',
    folder,
    command: broker,
    args: ['-c', file],
    ready: /mosquitto version \S+ running/,
  });
  return Object.assign(await server.start(), {
    port,
    url: `mqtt://${LOOPBACK}:${port}`,
    tlsPort,
    tlsUrl: tlsPort && `mqtts://localhost:${tlsPort}`,
    wsUrl: options.websocket ? await startWebSocketGateway(port, false) : undefined,
    wssUrl: options.websocket && options.tls ? await startWebSocketGateway(port, options.tls) : undefined,
  });
}
