/** How the bridge and its peers are launched. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { pythonWith } from '../test/services/install.ts';
import { isRunning, run, spawnOwned } from '../test/services/process.ts';
import { sharedRegistry } from '../test/services/shared.ts';
import { startBridge, writeConfig } from '../test/support/bridge.ts';
import { uniqueName } from '../test/support/names.ts';
import { sessionSettings } from '../test/support/reader.ts';
import {
  type Arena,
  type Contender,
  type Measurement,
  pythonJson,
  type TableKind,
  watchScript,
} from './arena.ts';
import type { Queue } from './queues.ts';
import { monotonicSeconds } from './usage.ts';
import { mappingOf, type Workload } from './workloads/workload.ts';

/** How many unacknowledged messages the peers let a broker send. */
const PEER_WINDOW = 20_000;

const peerFile = (name: string) => fileURLToPath(new URL(`peers/${name}`, import.meta.url));

export interface BridgeSetup {
  workload: Workload;
  kind: TableKind;
  /** One pipeline for each. */
  sources: object[];
  /** Over the defaults, in each pipeline. */
  settings?: object;
  /** In place of the server's own address. */
  url?: string;
}

/** Writes the config and gives its path. Whatever the job does not need stays at its default. */
export async function bridgeConfig(arena: Arena, { workload, kind, sources, settings, url }: BridgeSetup) {
  const format = workload.schema?.format;
  const value = format && { format, registry: { url: (await sharedRegistry()).url } };
  const pipelines = sources.map((source) => {
    const name = uniqueName();
    const table = {
      kind,
      ...(kind === 'keyed' && { keys: ['Id'] }),
      setup: watchScript(name),
      ...workload.table,
    };
    return [name, { source, value, table, ...mappingOf(workload), ...settings }];
  });
  const deephaven = { ...arena.deephaven.config, ...(url && { url }) };
  return writeConfig({ deephaven, pipelines: Object.fromEntries(pipelines) });
}

const commandOf = (checkout: string) =>
  join(checkout, JSON.parse(readFileSync(join(checkout, 'package.json'), 'utf8')).bin['dh-bridge']);

/** Runs this checkout's build, unless another is given. */
export function launchBridge(
  configFile: string,
  { profileFile, checkout }: { profileFile?: string; checkout?: string },
): Contender {
  const nodeArgs = profileFile
    ? ['--cpu-prof', `--cpu-prof-dir=${dirname(profileFile)}`, `--cpu-prof-name=${basename(profileFile)}`]
    : [];
  const main = checkout && commandOf(checkout);
  const launchedAt = monotonicSeconds();
  const bridge = startBridge(configFile, { nodeArgs, main });
  return {
    launchedAt,
    pid: bridge.pid,
    failure: () => (bridge.running ? undefined : 'The bridge exited.'),
    output: () => bridge.stdout + bridge.stderr,
    stop: bridge.stop,
  };
}

interface ConsumerSetup {
  workload: Workload;
  kind: TableKind;
  topic: string;
  properties: object;
  /** How often the server is asked to show new rows. */
  refreshMs?: number;
}

export async function launchConsumer(arena: Arena, setup: ConsumerSetup): Promise<Contender> {
  const { workload, kind, topic, properties, refreshMs = 100 } = setup;
  const { within, finish } = workload.peer ?? {};
  const columns = workload.columns.map(({ name, type, path = [name] }) => ({
    name,
    type,
    path: within ? [within, ...path] : path,
  }));
  const registry = workload.schema && { 'schema.registry.url': (await sharedRegistry()).url };
  const format = workload.schema?.format ?? 'json';
  const spec = {
    topic,
    kind,
    format,
    columns,
    finish,
    refreshMs,
    properties: { ...properties, ...registry },
  };
  const launchedAt = monotonicSeconds();
  await arena.reader.script(`deephaven_consumer.start(${pythonJson(spec)})`);
  return { launchedAt };
}

export const installPythonBridge = () => pythonWith('paho-mqtt==2.2.0', 'pika==1.5.2');

export async function launchPythonBridge(arena: Arena, queue: Queue, workload: Workload): Promise<Contender> {
  const table = uniqueName();
  const spec = {
    ...queue.address,
    window: PEER_WINDOW,
    session: sessionSettings(arena.deephaven),
    columns: workload.columns,
    table,
    setup: watchScript(table),
  };
  const python = await installPythonBridge();
  const launchedAt = monotonicSeconds();
  const child = spawnOwned(python, [peerFile('python_bridge.py'), JSON.stringify(spec)], {
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  const exited = once(child, 'exit');
  return {
    launchedAt,
    pid: child.pid,
    failure: () => (isRunning(child) ? undefined : 'The Python bridge exited.'),
    stop() {
      child.kill();
      return exited;
    },
  };
}

export async function drainWithNoSink(queue: Queue, messages: number): Promise<Measurement> {
  const spec = JSON.stringify({ ...queue.address, messages, window: PEER_WINDOW });
  const args = ['--import=jiti/register', peerFile('no-sink.ts'), spec];
  return { warm: { rate: messages / Number(await run(process.execPath, args, { timeout: 120_000 })) } };
}
