import { onTestFinished } from 'vitest';
import { takeOver } from '../../../src/coordination/fencing.ts';
import { openTable } from '../../../src/coordination/open-table.ts';
import { systemClock } from '../../../src/core/clock.ts';
import { Deephaven } from '../../../src/deephaven/client.ts';
import { deephavenOptions } from '../../../src/deephaven/options.ts';
import { rowsFromObjects, rowsToObjects } from '../../../src/table/rows.ts';
import { recordingLog } from '../../support/log.ts';
import { uniqueName } from '../../support/names.ts';

const column = (name, type) => ({ name, type: { name: type } });
export const COLUMNS = [column('Id', 'int'), column('Text', 'string')];
export const WITH_POSITION = [
  ...COLUMNS,
  column('KafkaTopic', 'string'),
  column('KafkaPartition', 'int'),
  column('KafkaOffset', 'long'),
];

/** A client that is closed when the test ends. */
export function newClient(config, exportsPerSession?) {
  const client = new Deephaven(deephavenOptions.parse(config), recordingLog(), exportsPerSession);
  onTestFinished(() => client.close());
  return client;
}

export async function connected(config, exportsPerSession?) {
  const client = newClient(config, exportsPerSession);
  await client.connect();
  return client;
}

export function newHeader(kind, columns = COLUMNS) {
  return { name: uniqueName(kind), kind, keys: kind === 'keyed' ? ['Id'] : [], columns };
}

export function open(client, header, request = {}, signal = new AbortController().signal) {
  return openTable(
    client,
    systemClock,
    { name: header.name, header: () => header, create: true, onWait() {}, ...request },
    signal,
  );
}

/** Takes a scope over, as a writer does that is sure to own it. */
export function takeScope(table, scope = ['all'], confirm = async () => {}) {
  return takeOver(table, { scope, confirm, onWait() {} }, new AbortController().signal);
}

export const newAlias = async (table, scope?) => (await takeScope(table, scope)).variable;

export function numbered(ids: number[]) {
  return rowsFromObjects(
    COLUMNS,
    ids.map((Id) => ({ Id, Text: `row ${Id}` })),
  );
}

export const range = (length: number, from = 0) => Array.from({ length }, (_, index) => from + index);

export async function readAll(client, variable, columns = COLUMNS) {
  const objects = [];
  for await (const rows of client.read(variable, columns)) objects.push(...rowsToObjects(rows));
  return objects;
}

export const failureOf = (promise) =>
  promise.then(
    () => Promise.reject(new Error('It did not fail')),
    (error) => error,
  );

/** Python that puts the table under a validator, which takes an Id from 0 to 10. */
export const validating = (name) => `
import jpy
from deephaven.table import Table
validator = jpy.get_type("io.deephaven.server.table.inputtables.RangeValidatingInputTable")
${name} = Table(validator.make(${name}.j_table, "Id", 0, 10))`;

/** Python that binds the name to a new, empty table with COLUMNS. */
export const redefining = ({ name, kind }) => `
from deephaven import dtypes, input_table
${name} = input_table({"Id": dtypes.int32, "Text": dtypes.string}${kind === 'keyed' ? ', key_cols="Id"' : ''})`;
