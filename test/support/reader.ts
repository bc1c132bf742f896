/**
 * Reads tables back through pydeephaven, a client that we did not write:
 *
 *     const reader = await readerOf(deephaven);
 *     await eventually(async () => expect(await reader.rows('orders')).toEqual([{ Id: 1n }]));
 *
 * Values are exact. long: bigint; instant, time and duration: bigint nanoseconds; date: days; decimal: a
 * string (the server strips trailing zeros as it sends); char: a string; bytes: Buffer; list: array; map: Map;
 * union: its member's value.
 * A reader survives restarts of its server, and needs no closing.
 */
import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { DEEPHAVEN_VERSION, type Deephaven } from '../services/deephaven.ts';
import { pythonWith } from '../services/install.ts';
import { isRunning, spawnOwned } from '../services/process.ts';
import { certificates } from './certificates.ts';

export interface TableSchema {
  metadata: Record<string, string>;
  /** `type` is the Java type. */
  columns: { name: string; type: string; arrowType: string; metadata: Record<string, string> }[];
}

export type Reader = Awaited<ReturnType<typeof startReader>>;

const REVIVERS = {
  bigint: BigInt,
  number: Number,
  bytes: (text: string) => Buffer.from(text, 'base64'),
  map: (entries: [unknown, unknown][]) => new Map(entries),
};

const readers = new WeakMap<Deephaven, Promise<Reader>>();

export function installReader(): Promise<string> {
  return pythonWith(`pydeephaven==${DEEPHAVEN_VERSION}`);
}

/** The one reader of this server. It answers in order. */
export function readerOf(deephaven: Deephaven): Promise<Reader> {
  if (!readers.has(deephaven)) readers.set(deephaven, startReader(deephaven));
  return readers.get(deephaven);
}

/** A further reader, for calls that must not wait for each other. */
export async function startReader(deephaven: Deephaven) {
  const child = spawnOwned(await installReader(), [fileURLToPath(new URL('reader.py', import.meta.url))]);
  const waiting: ((answer: { result?: unknown; error?: string }) => void)[] = [];
  let complaints = '';
  // Only an unanswered call keeps this process alive.
  const keepAlive = () => {
    for (const handle of [child, child.stdout as Socket]) waiting.length > 0 ? handle.ref() : handle.unref();
  };
  (child.stdin as Socket).unref().on('error', () => {});
  (child.stderr as Socket).unref().on('data', (chunk) => {
    complaints = `${complaints}${chunk}`.slice(-4000);
  });
  createInterface({ input: child.stdout }).on('line', (line) => {
    waiting.shift()(JSON.parse(line, (_, value) => REVIVERS[value?.$]?.(value.value) ?? value));
    keepAlive();
  });
  child.once('close', () => {
    for (const answer of waiting.splice(0)) answer({ error: `The reader ended:\n${complaints}` });
  });
  const send = (value: unknown) => child.stdin.write(`${JSON.stringify(value)}\n`);
  send(sessionSettings(deephaven));
  keepAlive();

  function call<T>(...request: string[]): Promise<T> {
    return new Promise((resolve, reject) => {
      if (!isRunning(child)) throw new Error(`The reader ended:\n${complaints}`);
      waiting.push(({ result, error }) =>
        error === undefined ? resolve(result as T) : reject(new Error(error)),
      );
      keepAlive();
      send(request);
    });
  }

  const columns = (table: string) => call<Record<string, unknown[]>>('columns', table);
  return {
    columns,
    async rows(table: string): Promise<Record<string, unknown>[]> {
      const entries = Object.entries(await columns(table));
      const rowAt = (row: number) => Object.fromEntries(entries.map(([name, values]) => [name, values[row]]));
      return entries[0]?.[1].map((_, row) => rowAt(row)) ?? [];
    },
    schema: (table: string) => call<TableSchema>('schema', table),
    size: (table: string) => call<number>('size', table),
    tables: () => call<string[]>('tables'),
    /** Runs Python in the server's console. A script error rejects. */
    script: (code: string) => call<null>('script', code),
    /** The value of a Python expression in the server's console, by way of JSON. */
    evaluate: <T = unknown>(expression: string) => call<T>('evaluate', expression),
    close: () => child.kill('SIGKILL'),
  };
}

/** The arguments of pydeephaven's `Session`. */
export function sessionSettings({ host, port, psk, tls }: Deephaven) {
  return {
    host,
    port,
    ...(psk && { auth_type: 'io.deephaven.authentication.psk.PskAuthenticationHandler', auth_token: psk }),
    ...(tls && { use_tls: true, tls_root_certs: certificates().ca.cert }),
    ...(tls === 'mutual' && {
      client_cert_chain: certificates().client.cert,
      client_private_key: certificates().client.key,
    }),
  };
}
