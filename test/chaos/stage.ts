/** Two replicas that fill a keyed table, an order book, an append and a blink table from one broker, through a proxy. */
import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { runCommand, startBridge, writeConfig } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import { uniqueName } from '../support/names.ts';
import { startProxy } from '../support/proxy.ts';
import { readerOf } from '../support/reader.ts';
import { brokers, KEYED_KINDS, KINDS } from './brokers.ts';

export async function setStage(brokerName: string, deephaven, { careless = false } = {}) {
  const name = uniqueName('chaos');
  const [broker, proxy, reader] = await Promise.all([
    brokers[brokerName](name),
    startProxy(deephaven.port),
    readerOf(deephaven),
  ]);
  const tables = {
    keyed: { kind: 'keyed', keys: ['key'] },
    book: { kind: 'keyed', keys: ['symbol', 'key'] },
    append: { kind: 'append' },
    blink: {
      kind: 'blink',
      setup: `from deephaven.stream import blink_to_append_only\n${name}_seen = blink_to_append_only(${name}_blink)`,
    },
  };
  const pipeline = (kind, replica) => ({
    source: { ...broker.source(kind, replica), ...(careless && { type: `careless_${brokerName}` }) },
    table: { name: `${name}_${kind}`, ...tables[kind] },
    columns: { n: 'int', key: 'int', op: 'string', check: 'int', ...(kind === 'book' && { symbol: 'int' }) },
    ...(KEYED_KINDS.includes(kind) && { delete_when: { 'value.op': 'delete' } }),
    ...(kind === 'book' && { replace: { when: { 'value.op': 'snapshot' }, scope: ['symbol'] } }),
  });
  const files = [0, 1].map((replica) =>
    writeConfig({
      deephaven: { ...deephaven.config, url: `grpc://${proxy.address}` },
      ...(careless && { plugins: [fileURLToPath(new URL('careless-plugin.js', import.meta.url))] }),
      pipelines: Object.fromEntries(KINDS.map((kind) => [kind, pipeline(kind, replica)])),
    }),
  );
  // A keyed table from a queue has one journal, which its standby shares.
  const states = files.map((file) => join(dirname(file), 'state'));
  mkdirSync(states[1]);
  for (const kind of KEYED_KINDS) {
    mkdirSync(join(states[0], kind), { recursive: true });
    if (brokerName !== 'kafka') symlinkSync(join(states[0], kind), join(states[1], kind));
  }

  const replicas = files.map((file) => startBridge(file));
  const everStarted = [...replicas];

  /** Rows whose columns do not belong together count as invented. */
  async function read(table: string) {
    await reader.script(
      `${name}_whole = ${table}.snapshot().view(["key", "n = check == (n * 31L + key) % 1000003 ? n : -1"])`,
    );
    return reader.columns(`${name}_whole`) as Promise<{ key: number[]; n: number[] }>;
  }

  return {
    name,
    broker,
    proxy,
    reader,
    replicas,
    everStarted,
    startAgain(index: number) {
      replicas[index] = startBridge(files[index]);
      everStarted.push(replicas[index]);
    },
    sharedAgain(since: number) {
      const isShared = (kind) =>
        everStarted.some(({ logs }) =>
          logs.some(
            ({ time, message }) =>
              message.includes(`Subscribed to $share/${kind}`) && Date.parse(time as string) > since,
          ),
        );
      return eventually(() => isShared('append') && isShared('blink'));
    },
    keyed: () => read(`${name}_keyed`),
    book: () => read(`${name}_book`),
    append: () => read(`${name}_append`),
    blink: () => read(`${name}_seen`),
    async deadLetters() {
      const lists = await Promise.all(
        files.map((file) => runCommand(['dead-letters', 'list', file, 'append', '--json'])),
      );
      const lines = lists.flatMap(({ stdout }) => stdout.split('\n').filter(Boolean));
      return lines.map((line) => Number(/"n":(\d+)/.exec(JSON.parse(line).value)[1]));
    },
    async close() {
      await Promise.all(replicas.map((replica) => replica.stop('SIGKILL')));
      await proxy.close();
    },
  };
}
