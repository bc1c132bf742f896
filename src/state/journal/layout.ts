import { BridgeError } from '../../core/errors.ts';
import { typeText } from '../../core/types.ts';
import {
  encodeRows,
  type IpcMessage,
  joinStream,
  RowsDecoder,
  splitStream,
} from '../../table/arrow/index.ts';
import type { ColumnHeader, TableHeader } from '../../table/header.ts';
import { Rows } from '../../table/rows.ts';
import { canWiden } from '../../table/widen.ts';

export interface RowChanges {
  readonly adds: Rows;
  /** Key columns only. */
  readonly deletes: Rows;
}

const SIZE_BYTES: number = 8;

/** Rows of fixed columns as an Arrow IPC stream. The plain schema is left out, or it would dwarf a small entry. */
class StreamCodec {
  private readonly names: readonly string[];
  private plainSchema: IpcMessage | undefined = undefined;

  constructor(private readonly columns: readonly ColumnHeader[]) {
    this.names = columns.map(({ name }) => name);
  }

  encode(rows: Rows): Uint8Array[] {
    if (rows.length === 0) return [];
    const [schema, ...rest] = this.messagesOf(new Rows(this.columns, rows.select(this.names).columns));
    const isPlain = Buffer.compare(schema.header, this.schema().header) === 0;
    return [...joinStream(isPlain ? rest : [schema, ...rest])];
  }

  /** Makes a function that decodes a stream into rows, which it reuses. */
  decoder(): (stream: Buffer) => Rows {
    const decoder = new RowsDecoder(this.columns);
    const rows = new Rows(this.columns);
    const plain = { header: this.schema().header, body: new Uint8Array(0) };
    return (stream): Rows => {
      if (rows.length > 0) rows.clear();
      if (stream.length > 0)
        for (const message of [plain, ...splitStream(stream)]) decoder.push(message, rows);
      return rows;
    };
  }

  private schema(): IpcMessage {
    this.plainSchema ??= this.messagesOf(new Rows(this.columns))[0];
    return this.plainSchema;
  }

  private messagesOf(rows: Rows): IpcMessage[] {
    return [...encodeRows(rows, { dictionary: true, runEnd: true, nullMarkers: false })];
  }
}

/** The columns and keys that a segment was written with, and the form of its entries. */
export class Layout {
  readonly columns: readonly ColumnHeader[];
  readonly keys: readonly string[];
  readonly keyColumns: readonly ColumnHeader[];
  /** JSON, as a segment stores it. Equal for equal layouts. */
  readonly text: string;
  private readonly adds: StreamCodec;
  private readonly deletes: StreamCodec;

  constructor({ columns, keys }: Pick<TableHeader, 'columns' | 'keys'>) {
    this.columns = columns.map(({ name, type }) => ({ name, type }));
    this.keys = keys;
    this.keyColumns = this.columns.filter(({ name }) => keys.includes(name));
    this.text = JSON.stringify({ keys, columns: this.columns });
    this.adds = new StreamCodec(this.columns);
    this.deletes = new StreamCodec(this.keyColumns);
  }

  static parse(text: string): Layout {
    return new Layout(JSON.parse(text));
  }

  /** The size of the adds, the adds, then the deletes. */
  encode({ adds, deletes }: RowChanges): Buffer {
    const addPieces = this.adds.encode(adds);
    const size = Buffer.alloc(SIZE_BYTES);
    size.writeUInt32LE(addPieces.reduce((sum, piece) => sum + piece.length, 0));
    return Buffer.concat([size, ...addPieces, ...this.deletes.encode(deletes)]);
  }

  /** Makes a function that decodes entries. Each result is valid until the next. */
  decoder(): (payload: Buffer) => RowChanges {
    const decodeAdds = this.adds.decoder();
    const decodeDeletes = this.deletes.decoder();
    return (payload): RowChanges => {
      const split = SIZE_BYTES + payload.readUInt32LE(0);
      return {
        adds: decodeAdds(payload.subarray(SIZE_BYTES, split)),
        deletes: decodeDeletes(payload.subarray(split)),
      };
    };
  }

  /** Throws unless rows of this layout can be restored into a table that has the other. */
  checkRestorable(table: Layout, directory: string): void {
    const problem = this.misfit(table);
    if (problem === undefined) return;
    const message = `The journal cannot be restored, because ${problem}, or move ${directory} away to start without its rows`;
    throw new BridgeError('JOURNAL_MISMATCH', message, { retry: false });
  }

  /** Why rows of this layout cannot be restored into the table, and what would help. */
  misfit(table: Pick<TableHeader, 'columns' | 'keys'>): string | undefined {
    return this.keysProblem(table) ?? this.typesProblem(table);
  }

  private keysProblem(table: Pick<TableHeader, 'keys'>): string | undefined {
    const missing = table.keys.find((key) => !this.columns.some(({ name }) => name === key));
    if (missing !== undefined) return `its rows lack the key ${missing}; change the keys back`;
    const isSame =
      this.keys.length === table.keys.length && this.keys.every((key) => table.keys.includes(key));
    if (isSame || this.keys.length === 0) return undefined;
    return `its rows were replaced and deleted by the keys ${this.keys.join(', ')}; change the keys back`;
  }

  private typesProblem(table: Pick<TableHeader, 'columns'>): string | undefined {
    const newTypes = new Map(table.columns.map(({ name, type }) => [name, type]));
    for (const { name, type } of this.columns) {
      const newType = newTypes.get(name);
      if (newType && !canWiden(type, newType)) {
        return `it holds ${name} as ${typeText(type)}, which does not fit ${typeText(newType)}; change the type back, rename the column`;
      }
    }
    return undefined;
  }
}
