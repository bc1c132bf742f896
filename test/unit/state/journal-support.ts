import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { systemHost } from '../../../src/state/disk.ts';
import { Journal } from '../../../src/state/journal.ts';
import { rowsFromObjects, rowsToObjects } from '../../../src/table/rows.ts';
import { recordingLog } from '../../support/log.ts';
import { headersOf } from '../table/samples.ts';

export function tableOf(types, keys: string[] = []) {
  return { name: 't', kind: keys.length > 0 ? 'keyed' : 'append', keys, columns: headersOf(types) };
}

export const EVENTS = tableOf({ N: 'int' });
export const DEVICES = tableOf({ Id: 'int', Text: 'string' }, ['Id']);

export function newDirectory() {
  const parent = mkdtempSync(join(tmpdir(), 'journal-'));
  onTestFinished(() => rmSync(parent, { recursive: true, force: true }));
  return join(parent, 'journal');
}

export function changesOf(header, adds, deletes = []) {
  const keys = header.columns.filter(({ name }) => header.keys.includes(name));
  return { adds: rowsFromObjects(header.columns, adds), deletes: rowsFromObjects(keys, deletes) };
}

/** A journal with two shortcuts: `write` takes objects, and `restored` gives what a table would hold. */
export async function openJournal(
  directory,
  header,
  { host = systemHost, leaveOpen = false, ...options } = {},
) {
  const log = recordingLog();
  const journal = await Journal.open(host, directory, { header, retentionMs: Infinity, log, ...options });
  if (!leaveOpen) onTestFinished(() => journal.close());
  const keyOf = (row) => (header.keys.length > 0 ? header.keys.map((key) => row[key]).join() : row);
  return Object.assign(journal, {
    log,
    write: (adds, deletes?) => journal.append(changesOf(header, adds, deletes)),
    async restored(after = 0) {
      const table = new Map();
      for await (const { adds, deletes } of journal.read(after)) {
        for (const row of rowsToObjects(adds)) table.set(keyOf(row), row);
        for (const row of rowsToObjects(deletes)) table.delete(keyOf(row));
      }
      return [...table.values()];
    },
  });
}

export function filesOf(directory, suffix = '.segment') {
  const paths = readdirSync(directory, { recursive: true }).map((path) => join(directory, path));
  return paths.filter((path) => path.endsWith(suffix)).sort();
}

export const numbers = (...values: number[]) => values.map((N) => ({ N }));
