import { writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { CLIENT_NAME, certificates } from '../support/certificates.ts';
import { condaWith } from './install.ts';
import { freePort, LOOPBACK } from './ports.ts';
import { findOnPath, isAtLeast, outputOf } from './prerequisites.ts';
import { run, scratchFolder } from './process.ts';
import { Server } from './server.ts';

export interface RabbitMqOptions {
  port?: number;
  /** Runs 3.13, the last series before 4.0 changed what a delivery limit means. */
  old?: boolean;
  /** Entries of rabbitmq.conf. Give a plug-in's listener a `127.0.0.1:` address from `freePort`. */
  config?: Record<string, string | number | boolean>;
  /** The text of advanced.config. */
  advancedConfig?: string;
  plugins?: string[];
  /** Opens `tlsUrl` too. `external` demands a client certificate there, and logs its name in by EXTERNAL. */
  tls?: boolean | 'external';
}

export type RabbitMq = Awaited<ReturnType<typeof startRabbitMq>>;

/** Gives the folder of its programs. */
export async function installRabbitMq(): Promise<string> {
  const onPath = findOnPath('rabbitmq-server');
  if (onPath && isAtLeast(outputOf('rabbitmqctl', 'version').match(/^\d+\.\d+/m)?.[0], '4.0')) {
    return dirname(onPath);
  }
  return join(await condaWith('rabbitmq-server=4.2.5'), 'bin');
}

export async function installOldRabbitMq(): Promise<string> {
  return join(await condaWith('rabbitmq-server=3.13.7', 'rabbitmq-3.13'), 'bin');
}

/** The user is `guest`, with the password `guest`. */
export async function startRabbitMq(options: RabbitMqOptions = {}) {
  const programs = await (options.old ? installOldRabbitMq() : installRabbitMq());
  const folder = scratchFolder('rabbitmq');
  const port = options.port ?? (await freePort());
  const tlsPort = options.tls ? await freePort() : undefined;
  const external = options.tls === 'external';
  const config = {
    'listeners.tcp.default': `${LOOPBACK}:${port}`,
    'distribution.listener.interface': LOOPBACK,
    'log.console': true,
    'log.file': false,
    ...(tlsPort && tlsConfig(tlsPort, external)),
    ...options.config,
  };
  const plugins = [...(options.plugins ?? []), ...(external ? ['rabbitmq_auth_mechanism_ssl'] : [])];
  const write = (name: string, text: string) => {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
  const lines = Object.entries(config).map(([key, value]) => `${key} = ${value}\n`);
  const env = {
    PATH: `${programs}${delimiter}${process.env.PATH}`,
    HOME: folder,
    RABBITMQ_CONF_ENV_FILE: join(folder, 'none'),
    RABBITMQ_CONFIG_FILE: write('rabbitmq.conf', lines.join('')),
    RABBITMQ_ADVANCED_CONFIG_FILE: write('advanced.config', options.advancedConfig ?? '[].'),
    RABBITMQ_ENABLED_PLUGINS_FILE: write('enabled_plugins', `[${plugins}].`),
    RABBITMQ_MNESIA_BASE: join(folder, 'data'),
    RABBITMQ_LOG_BASE: join(folder, 'log'),
    RABBITMQ_NODENAME: `rabbit${port}@localhost`,
    RABBITMQ_DIST_PORT: String(await freePort()),
    ERL_CRASH_DUMP_SECONDS: '0',
    ERL_EPMD_ADDRESS: LOOPBACK,
    ERL_EPMD_PORT: String(await freePort()),
    // The tools are Erlang nodes too, and listen. Idle schedulers would spin on the cores that others need.
    ERL_FLAGS: '-kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none',
  };
  const server = new Server({
    name: 'RabbitMQ',
    folder,
    // Left to itself, Erlang starts epmd as a daemon that outlives it.
    command: 'sh',
    args: ['-c', 'epmd & exec rabbitmq-server'],
    env,
    ready: /Server startup complete/,
  });

  /** Runs rabbitmqctl, which takes about a second, and gives what it printed. */
  async function ctl(...args: string[]): Promise<string> {
    if (!server.running) throw new Error('RabbitMQ is stopped.');
    return run(join(programs, 'rabbitmqctl'), ['--quiet', ...args], { env });
  }

  await server.start();
  if (external) {
    await ctl('add_user', CLIENT_NAME, 'unused');
    await ctl('set_permissions', CLIENT_NAME, '.*', '.*', '.*');
  }
  return Object.assign(server, {
    port,
    url: `amqp://${LOOPBACK}:${port}`,
    tlsPort,
    tlsUrl: tlsPort && `amqps://localhost:${tlsPort}`,
    ctl,
  });
}

function tlsConfig(port: number, external: boolean) {
  const { ca, server } = certificates();
  return {
    'listeners.ssl.default': `${LOOPBACK}:${port}`,
    'ssl_options.cacertfile': ca.certFile,
    'ssl_options.certfile': server.certFile,
    'ssl_options.keyfile': server.keyFile,
    'ssl_options.verify': external ? 'verify_peer' : 'verify_none',
    'ssl_options.fail_if_no_peer_cert': external,
    ...(external && {
      'auth_mechanisms.1': 'PLAIN',
      'auth_mechanisms.2': 'EXTERNAL',
      ssl_cert_login_from: 'common_name',
    }),
  };
}
