import { expect, test } from 'vitest';
import { DEFAULT_LIMITS } from '../../../src/core/limits.ts';
import { PlainMessage } from '../../../src/core/message.ts';
import { builtInFormats } from '../../../src/formats/index.ts';
import { checkMapping } from '../../../src/mapping/check.ts';
import { MessageDecoder } from '../../../src/mapping/message-decoder.ts';
import {
  columnsOptions,
  conditionOptions,
  explodeOptions,
  replaceOptions,
} from '../../../src/mapping/options.ts';
import { type MappingSpec, scopesOf, tableHeader } from '../../../src/mapping/spec.ts';
import { Batch } from '../../../src/table/batch.ts';
import { KeyedState } from '../../../src/table/keyed/state.ts';
import { rowsToObjects } from '../../../src/table/rows.ts';

import { recordingLog } from '../../support/log.ts';

/** A pipeline's block as users write it, with `format`, `key`, `envelope` and the table's settings at the top. */
export type Config = Record<string, unknown>;

/** A payload, or the parts of a message. */
export type Sent = string | Buffer | Record<string, unknown>;

function formatOf(given, role: 'key' | 'value', limits) {
  if (given.decoder) return given;
  const { format, ...options } = typeof given === 'string' ? { format: given } : given;
  const type = builtInFormats.find((candidate) => candidate.format === format);
  return type.create(type.options.parse(options), { role, limits, log: recordingLog() });
}

export function specOf(config: Config): MappingSpec {
  const limits = { ...DEFAULT_LIMITS, ...config.limits };
  return {
    table: {
      name: 'test',
      kind: config.kind ?? (config.keys ? 'keyed' : 'append'),
      keys: config.keys ?? [],
      update: config.update ?? 'replace',
      version: config.version,
    },
    columns: config.columns ? columnsOptions.parse(config.columns) : [],
    explode: config.explode && explodeOptions.parse(config.explode),
    where: config.where && conditionOptions.parse(config.where),
    deleteWhen: config.delete_when && conditionOptions.parse(config.delete_when),
    replace: config.replace && replaceOptions.parse(config.replace),
    partitionCounts: config.partitions && new Map(Object.entries(config.partitions)),
    envelope: config.envelope,
    key: formatOf(config.key ?? 'text', 'key', limits),
    value: formatOf(config.format ?? 'json', 'value', limits),
    captures: config.captures ?? [],
    limits,
  };
}

export function messageOf(sent: Sent, position = 0) {
  const parts = typeof sent === 'string' || Buffer.isBuffer(sent) ? { value: sent } : sent;
  const bytes = (part) => (part === undefined || part === null ? null : Buffer.from(part));
  const headers = new Map<string, string>(Object.entries(parts.headers ?? {}));
  return new PlainMessage({
    position,
    topic: 'test',
    ...parts,
    headers,
    key: bytes(parts.key),
    value: bytes(parts.value),
  });
}

/** Maps messages in chunks of up to `size`, and gives each table's dead letters as "column: reason". */
export function mapAll(decoder: MessageDecoder, batches: Batch[], sent: Sent[], size = sent.length) {
  const messages = sent.map(messageOf);
  const refused = batches.map((): string[] => []);
  for (let first = 0, end = 0; first < messages.length; first = end) {
    end = decoder.readChunk(messages, first, Math.min(first + size, messages.length));
    for (const [table, batch] of batches.entries()) {
      const mapper = decoder.mappers[table];
      const start = batch.length;
      mapper.write(batch);
      expect(batch.columns.filter((column) => column.length !== batch.length)).toEqual([]);
      expect(mapper.rowCounts.slice(0, end - first).reduce((sum, rows) => sum + rows, start)).toBe(
        batch.length,
      );
      for (const { column, reason } of mapper.refusals.slice(0, end - first).filter(Boolean))
        refused[table].push(column === undefined ? reason : `${column}: ${reason}`);
    }
  }
  return refused;
}

/** Maps messages into one batch, and gives what that batch does to its table. */
export function run(config: Config, messages: Sent[], spec = specOf(config), chunkSize = messages.length) {
  expect(checkMapping(spec)).toEqual([]);
  const header = tableHeader(spec);
  const decoder = new MessageDecoder([spec]);
  const batch = new Batch(header);
  const [refused] = mapAll(decoder, [batch], messages, chunkSize);
  const memory =
    header.kind === 'keyed'
      ? new KeyedState(header, { version: spec.table.version, scopes: scopesOf(spec) })
      : undefined;
  const { adds, deletes } = batch.reduce(memory);
  return { rows: rowsToObjects(adds), deletes: rowsToObjects(deletes), refused };
}

export interface Case {
  config: Config;
  messages: Sent[];
  rows?: object[];
  deletes?: object[];
  /** For each dead letter, a pattern for "column: reason". */
  refused?: RegExp[];
}

export function testCases(cases: Record<string, Case>) {
  test.each(Object.entries(cases))(
    '%s',
    (_name, { config, messages, rows = [], deletes = [], refused = [] }) => {
      const outcome = run(config, messages);
      // Where chunks end must not matter.
      expect(run(config, messages, undefined, 1)).toEqual(outcome);
      expect(outcome).toEqual({
        rows,
        deletes,
        refused: refused.map((reason) => expect.stringMatching(reason)),
      });
    },
  );
}

/** Nanoseconds since 1970, for an ISO time with up to three fraction digits. */
export function nanos(iso: string, extra = 0n) {
  return BigInt(Date.parse(iso)) * 1_000_000n + extra;
}
