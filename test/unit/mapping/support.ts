import { expect, test } from 'vitest';
import { BadMessage } from '../../../src/core/errors.ts';
import { DEFAULT_LIMITS } from '../../../src/core/limits.ts';
import { PlainMessage } from '../../../src/core/message.ts';
import { builtInFormats } from '../../../src/formats/index.ts';
import { checkMapping } from '../../../src/mapping/check.ts';
import { MessageDecoder } from '../../../src/mapping/message-decoder.ts';
import { columnsOptions, conditionOptions, explodeOptions } from '../../../src/mapping/options.ts';
import { type MappingSpec, tableHeader } from '../../../src/mapping/spec.ts';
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

/** Maps messages into one batch, and gives what that batch does to its table. */
export function run(config: Config, messages: Sent[], spec = specOf(config)) {
  expect(checkMapping(spec)).toEqual([]);
  const header = tableHeader(spec);
  const decoder = new MessageDecoder([spec]);
  const batch = new Batch(header);
  const refused: string[] = [];
  for (const [position, sent] of messages.entries()) {
    try {
      decoder.load(messageOf(sent, position));
      decoder.mappers[0].map(batch);
    } catch (error) {
      if (!(error instanceof BadMessage)) throw error;
      refused.push(error.column === undefined ? error.reason : `${error.column}: ${error.reason}`);
    }
    expect(batch.columns.filter((column) => column.length !== batch.length)).toEqual([]);
  }
  const memory =
    header.kind === 'keyed' ? new KeyedState(header, { version: spec.table.version }) : undefined;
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
      expect(run(config, messages)).toEqual({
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
