// Every kind of row in `_bridge_checkpoints`, and how it is stored.
import { z } from 'zod';
import { BridgeError } from '../core/errors.ts';
import type { TableHeader } from '../table/header.ts';
import type { PlainRow } from '../table/rows.ts';
import { fromCommit, logProgressSchema } from './log-progress.ts';

/** Anyone who can write to the server can write a checkpoint, so the bridge unbinds only names of its own. */
const ownVariable = z.string().regex(/^_bridge_[\w$]+$/);

/** What was in use just after a bridge had the server collect its garbage, and the estimate for all tables then. */
const collectionSchema = z.object({
  usedBytes: z.number(),
  tablesBytes: z.number(),
  /** Until then, in epoch milliseconds, no bridge asks again unless the tables have changed. */
  until: z.number(),
});

/** What a table takes of the server's heap, as its last writer has estimated it. Every bridge reads all of these. */
const shareSchema = z.object({
  kind: z.literal('share'),
  epoch: z.string(),
  table: z.string(),
  anchor: ownVariable,
  revision: z.number(),
  bytes: z.number(),
  /** The rows that writers have measured. */
  sample: z.object({ rows: z.number(), bytes: z.number() }),
  /** A serialized KeyCounter, and what each of its keys takes. */
  deletedKeys: z.string(),
  deletedKeyBytes: z.number(),
  collection: collectionSchema.optional(),
});

/** The last reset, which ended `epoch`, or replay, which added to it. `at` is in epoch milliseconds. */
export const revisionSchema = z.object({
  kind: z.literal('revision'),
  epoch: z.string(),
  at: z.number(),
  isReset: z.boolean(),
});

/** `epoch` is the table epoch for which the checkpoint holds. */
const checkpointSchema = z.discriminatedUnion('kind', [
  /** One run of the server. `since` is in epoch milliseconds, by the clock of its first bridge. */
  z.object({ kind: z.literal('server'), epoch: z.string(), since: z.number() }),
  /** Written only to wait for an update cycle. */
  z.object({ kind: z.literal('barrier'), epoch: z.string() }),
  /** The table's present epoch, which lasts from the end of its setup until its rows may be gone. */
  z.object({
    kind: z.literal('table'),
    epoch: z.string(),
    /** A variable that stays bound to this very table, whatever a script does to its name. */
    anchor: ownVariable,
    startedEmpty: z.boolean(),
    /** A blink table's running summaries, by the prefix of their position columns. */
    offsets: z.array(z.object({ prefix: z.string(), variable: ownVariable })),
  }),
  /** A writer's variable for the table, and what it may write. */
  z.object({
    kind: z.literal('alias'),
    epoch: z.string(),
    variable: ownVariable,
    anchor: z.string(),
    /** Version 1 had no scope, and so conflicts with every other. */
    scope: z.union([z.array(z.string()), z.literal('exclusive')]).optional(),
    /** The consumer group for which it reads. */
    group: z.string().optional(),
  }),
  /** The consumer group that copies a topic into the table. */
  z.object({ kind: z.literal('reader'), epoch: z.string(), topic: z.string(), group: z.string() }),
  z.object({
    kind: z.literal('position'),
    epoch: z.string(),
    stream: z.string(),
    progress: logProgressSchema,
  }),
  /** A snapshot is being loaded into the table, or has been. Reading begins where `logs` stood when it was taken. */
  z.object({
    kind: z.literal('snapshot'),
    epoch: z.string(),
    loaded: z.boolean(),
    logs: z.array(
      z.object({ stream: z.string(), group: z.string().optional(), progress: logProgressSchema }),
    ),
  }),
  revisionSchema,
  /** How much of one replica's journal the table has. */
  z.object({
    kind: z.literal('journal'),
    epoch: z.string(),
    id: z.string(),
    restored: z.boolean(),
    /** The last entry that is known to be in the table. 0 for a journal that has no rows. */
    sequence: z.number(),
    /** The write that a restore was about to make: its last entry, and the table's size after it. */
    pending: z.object({ sequence: z.number(), size: z.number() }).optional(),
  }),
  /** A journal that some replica knows to have rows. The others learn of it here, if it does not come back. */
  z.object({ kind: z.literal('awaited'), epoch: z.string(), id: z.string() }),
  /** An awaited journal that a reset has given up, so that the resets of the other replicas do the same. */
  z.object({ kind: z.literal('abandoned'), epoch: z.string(), id: z.string() }),
  /** The one consumer that writes a keyed table from a queue. */
  z.object({
    kind: z.literal('writer'),
    epoch: z.string(),
    consumer: z.string().optional(),
    /** The journal that holds all of the table's rows, and its version vector. */
    journal: z.string().optional(),
    versions: z.record(z.string(), z.number()).default({}),
  }),
  /** A queue or session that has fed the table. */
  z.object({ kind: z.literal('subscription'), epoch: z.string(), name: z.string() }),
  /** One that a replica has created, not knowing of an earlier one. Another replica may know better. */
  z.object({ kind: z.literal('creation'), epoch: z.string(), name: z.string() }),
  /** Why the table lacks rows, for all replicas to show. */
  z.object({ kind: z.literal('loss'), epoch: z.string(), reason: z.string() }),
  shareSchema,
]);

export type Checkpoint = z.output<typeof checkpointSchema>;
export type CheckpointOf<Kind extends Checkpoint['kind']> = Extract<Checkpoint, { kind: Kind }>;
export type Share = z.output<typeof shareSchema>;
export type Collection = z.output<typeof collectionSchema>;

export const CHECKPOINTS: TableHeader = {
  name: '_bridge_checkpoints',
  kind: 'keyed',
  keys: ['TableName', 'Stream'],
  columns: [
    { name: 'TableName', type: { name: 'string' } },
    { name: 'Stream', type: { name: 'string' } },
    { name: 'Incarnation', type: { name: 'string' } },
    { name: 'Position', type: { name: 'long' } },
    { name: 'Note', type: { name: 'string' } },
    { name: 'FormatVersion', type: { name: 'int' } },
  ],
};

/** The `TableName` of the rows about the server as a whole. No table can have this name. */
export const SERVER_ROWS = '#';
const SHARE_PREFIX = '#share/';
const FORMAT_VERSION = 2;

export function otherFormat(): BridgeError {
  const fix = 'run the version that wrote it, or restart Deephaven';
  const message = `${CHECKPOINTS.name} was written by another version of deephaven-bridge; ${fix}`;
  return new BridgeError('CHECKPOINT_VERSION', message, { retry: false });
}

/** A later checkpoint with the same key replaces an earlier one. */
export function keyOf(table: string, checkpoint: Checkpoint): { TableName: string; Stream: string } {
  switch (checkpoint.kind) {
    case 'server':
      return { TableName: SERVER_ROWS, Stream: '#server' };
    case 'barrier':
      return { TableName: SERVER_ROWS, Stream: `#barrier ${table}` };
    case 'share':
      return { TableName: SERVER_ROWS, Stream: SHARE_PREFIX + checkpoint.table };
    case 'table':
      return { TableName: `#${table}`, Stream: '#incarnation' };
    case 'alias':
      return { TableName: `#${table}`, Stream: checkpoint.variable };
    case 'position':
      return { TableName: table, Stream: checkpoint.stream };
    case 'reader':
      return { TableName: table, Stream: `#reader/${checkpoint.topic}` };
    case 'journal':
      return { TableName: table, Stream: `#journal/${checkpoint.id}` };
    case 'awaited':
      return { TableName: table, Stream: `#awaited/${checkpoint.id}` };
    case 'abandoned':
      return { TableName: table, Stream: `#abandoned/${checkpoint.id}` };
    case 'writer':
    case 'snapshot':
    case 'revision':
      return { TableName: table, Stream: `#${checkpoint.kind}` };
    case 'subscription':
    case 'creation':
      return { TableName: table, Stream: `#${checkpoint.kind}/${checkpoint.name}` };
    case 'loss':
      return { TableName: table, Stream: `#loss/${checkpoint.epoch}` };
  }
}

export function toRow(table: string, checkpoint: Checkpoint): PlainRow {
  const key = keyOf(table, checkpoint);
  const since = checkpoint.kind === 'server' ? checkpoint.since : 0;
  return {
    ...key,
    Incarnation: checkpoint.epoch,
    Position: checkpoint.kind === 'position' ? checkpoint.progress.next : since,
    Note: JSON.stringify(checkpoint),
    // Bridges of any version share the server's rows, so those keep the first format.
    FormatVersion: key.TableName === SERVER_ROWS ? 1 : FORMAT_VERSION,
  };
}

export function fromRow(row: PlainRow): Checkpoint {
  if (row.FormatVersion !== 1 && row.FormatVersion !== FORMAT_VERSION) throw otherFormat();
  return checkpointSchema.parse(row.FormatVersion === 1 ? fromVersion1(row) : JSON.parse(String(row.Note)));
}

/** Leaves out any that this version cannot read, since another table's record must not stop this one. */
export function sharesIn(rows: readonly PlainRow[]): Share[] {
  return rows
    .filter(({ TableName, Stream }) => TableName === SERVER_ROWS && String(Stream).startsWith(SHARE_PREFIX))
    .flatMap(({ Note }) => {
      try {
        return [shareSchema.parse(JSON.parse(String(Note)))];
      } catch {
        return [];
      }
    });
}

/** Version 1 told the kinds apart by their keys, and spread their fields over the columns. */
function fromVersion1(row: PlainRow): object {
  const [stream, epoch, note] = [row.Stream, row.Incarnation, row.Note].map(String);
  const position = Number(row.Position);
  if (row.TableName === SERVER_ROWS)
    return { kind: stream === '#server' ? 'server' : 'barrier', epoch, since: position };
  if (stream === '#incarnation') return { ...JSON.parse(note), kind: 'table', epoch };
  if (String(row.TableName).startsWith('#')) return { kind: 'alias', epoch, variable: stream, anchor: note };
  if (!stream.startsWith('#'))
    return { kind: 'position', epoch, stream, progress: fromCommit({ next: position, note }) };
  const { journal, restored, next: pending } = JSON.parse(note);
  if (stream === '#writer') return { kind: 'writer', epoch, journal };
  return {
    kind: 'journal',
    epoch,
    id: stream.slice('#journal/'.length),
    restored,
    sequence: position,
    pending,
  };
}
