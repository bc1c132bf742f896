import { randomBytes } from 'node:crypto';
import {
  copyFileSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { install, mavenDependency } from './install.ts';
import {
  KAFKA_USER,
  type Listener,
  listenerProperties,
  PROTOCOLS,
  SCRAM_MECHANISMS,
} from './kafka-listeners.ts';
import { freePort, LOOPBACK } from './ports.ts';
import { java } from './prerequisites.ts';
import { run, scratchFolder } from './process.ts';
import { Server } from './server.ts';

export { KAFKA_USER, unsecuredToken } from './kafka-listeners.ts';

export const KAFKA_VERSION = '4.4.0';

export interface KafkaOptions {
  /** Broker properties, over the defaults below. */
  properties?: Record<string, string | number | boolean>;
  /** Listeners beside the plain one. The handle's `listeners.sasl` and so on give their addresses. */
  listeners?: Listener[];
  /** For a single broker: the plain listener's port, and the port of a proxy that clients are sent to. */
  port?: number;
  advertisedPort?: number;
  heap?: string;
}

export type Kafka = Awaited<ReturnType<typeof startKafka>>;

/** Gives the classpath of the broker, its tools and the Java client. */
export async function installKafka(): Promise<string> {
  java();
  const folder = await install(`kafka-${KAFKA_VERSION}`, `Kafka ${KAFKA_VERSION}`, (target) => {
    mkdirSync(target, { recursive: true });
    copyFileSync(new URL('kafka.pom.xml', import.meta.url), join(target, 'pom.xml'));
    return mavenDependency('copy-dependencies', target, {
      'kafka.version': KAFKA_VERSION,
      outputDirectory: 'libs',
      excludeArtifactIds: 'log4j-slf4j-impl',
    });
  });
  return join(folder, 'libs', '*');
}

/** Runs a tool's main class, or a single .java file, on Kafka's classpath, and gives what it printed. */
export async function runKafkaJava(main: string, args: string[], input?: string | Uint8Array) {
  const quickStart = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC'];
  return run(java(), [...quickStart, ...(await javaOptions()), main, ...args], { input });
}

export async function startKafka(options: KafkaOptions = {}) {
  const [node] = await startNodes(1, options);
  return node;
}

/** Three brokers, each also a controller, so that any one of them may be stopped. */
export async function startKafkaCluster(options: KafkaOptions = {}) {
  const nodes = await startNodes(3, options);
  return {
    /** `nodes[i].nodeId` is `i + 1`. */
    nodes,
    brokers: nodes.flatMap((node) => node.brokers),
    // The last of a quorum cannot stop gracefully.
    stop: () => Promise.all(nodes.map((node) => node.stop('SIGKILL'))),
  };
}

/** Two brokers. The first is also the controller and has the groups, so the second may come and go. */
export async function startKafkaPair(options: KafkaOptions = {}) {
  const [steady, spare] = await startNodes(2, { heap: '384m', ...options }, 1);
  return {
    steady,
    spare,
    brokers: steady.brokers,
    stop: () => Promise.all([steady.stop('SIGKILL'), spare.stop('SIGKILL')]),
  };
}

export function partitionFolder(node: Kafka, topic: string, partition = 0): string {
  return join(node.folder, 'data', `${topic}-${partition}`);
}

/** Cuts a stopped broker's log of one segment at a batch's first offset, as an unclean election would. */
export function cutLog(node: Kafka, topic: string, offset: number, partition = 0): void {
  const folder = partitionFolder(node, topic, partition);
  const segment = join(folder, `${'0'.repeat(20)}.log`);
  const bytes = readFileSync(segment);
  let at = 0;
  while (bytes.readBigInt64BE(at) !== BigInt(offset)) at += 12 + bytes.readInt32BE(at + 8);
  truncateSync(segment, at);
  for (const name of readdirSync(folder)) if (/index$|snapshot$/.test(name)) rmSync(join(folder, name));
}

async function javaOptions(): Promise<string[]> {
  return ['-cp', await installKafka(), '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn'];
}

async function startNodes(count: number, options: KafkaOptions, controllers = count) {
  await installKafka();
  // Hexadecimal is valid base64url, and never starts with a dash.
  const clusterId = `${randomBytes(11).toString('hex').slice(1)}A`;
  const controllerPorts = await Promise.all(Array.from({ length: controllers }, freePort));
  return Promise.all(
    Array.from({ length: count }, (_, index) => startNode(index + 1, clusterId, controllerPorts, options)),
  );
}

async function startNode(nodeId: number, clusterId: string, controllers: number[], options: KafkaOptions) {
  const { listeners = [], heap = '768m' } = options;
  const folder = scratchFolder('kafka');
  const port = options.port ?? (await freePort());
  const controller = controllers[nodeId - 1];
  const ports = { plain: port, internal: await freePort(), ...(controller && { controller }) };
  for (const listener of listeners) ports[listener] = await freePort();
  const forEachListener = (describe: (name: string, port: number) => string, all = ports) =>
    Object.entries(all)
      .map(([name, port]) => `${name.toUpperCase()}:${describe(name, port)}`)
      .join(',');
  const address = (_: string, port: number) => `//${LOOPBACK}:${port}`;
  const replicas = controllers.length;

  const properties = {
    'process.roles': controller ? 'broker,controller' : 'broker',
    'node.id': nodeId,
    'controller.quorum.voters': controllers.map((port, i) => `${i + 1}@${LOOPBACK}:${port}`).join(','),
    'controller.listener.names': 'CONTROLLER',
    'inter.broker.listener.name': 'INTERNAL',
    listeners: forEachListener(address),
    'advertised.listeners': forEachListener(address, { ...ports, plain: options.advertisedPort ?? port }),
    'listener.security.protocol.map': forEachListener((name) => PROTOCOLS[name] ?? 'PLAINTEXT', {
      ...ports,
      controller,
    }),
    'log.dirs': join(folder, 'data'),
    'auto.create.topics.enable': false,
    'default.replication.factor': replicas,
    'offsets.topic.replication.factor': replicas,
    'offsets.topic.num.partitions': 1,
    'transaction.state.log.replication.factor': replicas,
    'transaction.state.log.min.isr': 1,
    'transaction.state.log.num.partitions': 1,
    'group.initial.rebalance.delay.ms': 0,
    'group.min.session.timeout.ms': 1000,
    'log.cleaner.backoff.ms': 250,
    'log.cleaner.dedupe.buffer.size': 16 * 2 ** 20,
    // A broker that was killed may register again only when its old session has run out.
    ...(replicas === 1 && { 'broker.heartbeat.interval.ms': 500, 'broker.session.timeout.ms': 4000 }),
    ...Object.assign({}, ...listeners.map((listener) => listenerProperties(listener, folder))),
    ...options.properties,
  };
  const file = join(folder, 'server.properties');
  const lines = Object.entries(properties).map(([key, value]) => `${key}=${value}\n`);
  writeFileSync(file, lines.join(''));

  const scramUsers = SCRAM_MECHANISMS.flatMap((mechanism) => [
    '--add-scram',
    `${mechanism}=[name=${KAFKA_USER.username},password=${KAFKA_USER.password}]`,
  ]);
  await runKafkaJava('kafka.tools.StorageTool', ['format', '-t', clusterId, '-c', file, ...scramUsers]);

  const server = new Server({
    name: `Kafka node ${nodeId}`,
    folder,
    command: java(),
    args: [
      `-Xmx${heap}`,
      `-Djava.io.tmpdir=${folder}`,
      ...(await javaOptions()),
      '-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info',
      'kafka.Kafka',
      file,
    ],
    ready: /Kafka Server started/,
  });
  return Object.assign(await server.start(), {
    nodeId,
    port,
    url: `kafka://${LOOPBACK}:${port}`,
    brokers: [`${LOOPBACK}:${port}`],
    /** `host:port` by listener. `internal` is plain, and never goes through a proxy. */
    listeners: Object.fromEntries(
      Object.entries(ports).map(([name, port]) => [name, `${LOOPBACK}:${port}`]),
    ) as Record<Listener | 'plain' | 'internal', string>,
  });
}
