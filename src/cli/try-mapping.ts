import { systemClock } from '../core/clock.ts';
import { type BadMessage, NotReady } from '../core/errors.ts';
import type { Message } from '../core/message.ts';
import { MessageDecoder } from '../mapping/message-decoder.ts';
import { type MappingSpec, scopesOf, tableHeader } from '../mapping/spec.ts';
import { Batch } from '../table/batch.ts';
import { DeletedVersions } from '../table/keyed/deleted-versions.ts';
import { KeyedState } from '../table/keyed/state.ts';
import { type PlainRow, rowsToObjects } from '../table/rows.ts';

/** What one message would do to its table. */
export interface Outcome {
  readonly message: Message;
  readonly adds: readonly PlainRow[];
  readonly deletes: readonly PlainRow[];
  /** The scopes whose earlier rows go, each as its columns' values. */
  readonly replaces: readonly PlainRow[];
  readonly rejection?: BadMessage;
}

/** Maps messages in order as if into an empty table, and writes nothing. */
export async function tryMapping(spec: MappingSpec, messages: readonly Message[]): Promise<Outcome[]> {
  const header = tableHeader(spec);
  const decoder = new MessageDecoder([spec]);
  const [mapper] = decoder.mappers;
  const batch = new Batch(header);
  const scopes = scopesOf(spec);
  const deletedVersions = new DeletedVersions(systemClock);
  const options = { version: spec.table.version, scopes, deletedVersions };
  const state = header.kind === 'keyed' ? new KeyedState(header, options) : undefined;
  const outcomeOf = async (message: Message): Promise<Outcome> => {
    batch.clear();
    try {
      decoder.readChunk([message], 0, 1);
    } catch (error) {
      if (error instanceof NotReady) return error.ready.then(() => outcomeOf(message));
      throw error;
    }
    mapper.write(batch);
    const [rejection] = mapper.refusals;
    if (rejection) return { message, adds: [], deletes: [], replaces: [], rejection };
    const { adds, deletes } = batch.reduce(state);
    deletedVersions.settleBatch();
    const replaces = [...scopes].flatMap(([deletion, scope]) =>
      batch
        .scopeRows(deletion)
        .map((row) => Object.fromEntries(scope.map((name) => [name, batch.rows.column(name)?.get(row)]))),
    );
    return { message, adds: rowsToObjects(adds), deletes: rowsToObjects(deletes), replaces };
  };
  const outcomes: Outcome[] = [];
  for (const message of messages) outcomes.push(await outcomeOf(message));
  return outcomes;
}
