import { status } from '@grpc/grpc-js';
import { BridgeError } from '../core/errors.ts';
import type { TableHeader } from '../table/header.ts';
import { rowsFromObjects, rowsToObjects } from '../table/rows.ts';
import type { Deephaven } from './client.ts';
import { Fenced, hasStatus } from './errors.ts';

export interface Checkpoint {
  readonly stream: string;
  readonly incarnation: string;
  readonly position: number;
  readonly note: string;
}

const FORMAT_VERSION = 1;
/** A blink table's aggregation is current only after three cycles. */
const BARRIER_WRITES = 3;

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

/** The bridge uses this second name, so that a script which deletes or redefines the first loses nothing. */
export const CHECKPOINTS_ANCHOR = '_bridge_anchor';

/** Where the bridge's records about the server as a whole are filed. No table can have this name. */
export const SERVER_RECORDS = '#';

export function otherFormat(): BridgeError {
  const fix = 'run the version that wrote it, or restart Deephaven';
  const message = `${CHECKPOINTS.name} was written by another version of deephaven-bridge; ${fix}`;
  return new BridgeError('CHECKPOINT_VERSION', message, { retry: false });
}

/** Positions that live on the server, and so are lost together with the rows. */
export class Checkpoints {
  private readonly client: Deephaven;

  constructor(client: Deephaven) {
    this.client = client;
  }

  /** By stream. A write is sure to show only after the barrier. */
  async read(table: string): Promise<Map<string, Checkpoint>> {
    const found = new Map<string, Checkpoint>();
    try {
      for await (const rows of this.client.read(CHECKPOINTS_ANCHOR, CHECKPOINTS.columns)) {
        for (const row of rowsToObjects(rows)) {
          if (row.TableName !== table) continue;
          if (row.FormatVersion !== FORMAT_VERSION) throw otherFormat();
          const stream = String(row.Stream);
          const incarnation = String(row.Incarnation);
          found.set(stream, { stream, incarnation, position: Number(row.Position), note: String(row.Note) });
        }
      }
    } catch (error) {
      rethrow(error);
    }
    return found;
  }

  /** Waits for an update cycle, which also flushes a blink table. */
  async write(table: string, checkpoints: readonly Checkpoint[]): Promise<void> {
    const objects = checkpoints.map(({ stream, incarnation, position, note }) => ({
      TableName: table,
      Stream: stream,
      Incarnation: incarnation,
      Position: position,
      Note: note,
      FormatVersion: FORMAT_VERSION,
    }));
    const rows = rowsFromObjects(CHECKPOINTS.columns, objects);
    await this.client.add(CHECKPOINTS_ANCHOR, rows).catch(rethrow);
  }

  async delete(table: string, streams: Iterable<string>): Promise<void> {
    const objects = [...streams].map((stream) => ({ TableName: table, Stream: stream }));
    if (objects.length === 0) return;
    const keys = rowsFromObjects(CHECKPOINTS.columns.slice(0, CHECKPOINTS.keys.length), objects);
    await this.client.delete(CHECKPOINTS_ANCHOR, keys).catch(rethrow);
  }

  /** Afterwards, reads show every write that had reached the table's queue before. */
  async barrier(table: string): Promise<void> {
    const mark = { stream: `#barrier ${table}`, incarnation: '', position: 0, note: '' };
    for (let count = 0; count < BARRIER_WRITES; count++) await this.write(SERVER_RECORDS, [mark]);
  }
}

/** A pipeline must not take the loss of this table for the fencing of its own. */
function rethrow(cause: unknown): never {
  if (!(cause instanceof Fenced || hasStatus(cause, status.NOT_FOUND))) throw cause;
  throw new BridgeError('CHECKPOINTS_LOST', `${CHECKPOINTS.name} is gone, and will be created again`, {
    retry: true,
    cause,
  });
}
