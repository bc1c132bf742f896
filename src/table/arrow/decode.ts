import { DictionaryBatch } from 'apache-arrow/fb/dictionary-batch';
import { MessageHeader } from 'apache-arrow/fb/message-header';
import { RecordBatch } from 'apache-arrow/fb/record-batch';
import { BridgeError } from '../../core/errors.ts';
import { holdsType, typeText } from '../../core/types.ts';
import type { ColumnHeader } from '../header.ts';
import { Rows } from '../rows.ts';
import { BodyReader } from './body-reader.ts';
import { describeField, type WireField } from './fields.ts';
import { openMessage, type ReceivedMessage } from './message.ts';
import { ColumnReaders, type ReadColumn } from './read-column.ts';
import { readFields } from './read-schema.ts';

interface Source {
  readonly field: WireField;
  /** Absent for a field that no column wants. */
  readonly target?: { readonly index: number; readonly read: ReadColumn };
}

/** What a record batch states about the entries of its first column, a map. Undefined for any other message. */
export function mapEntriesIn(header: Uint8Array): { length: number; nullCount: number } | undefined {
  const message = header.length > 0 ? openMessage(header) : undefined;
  if (message?.headerType() !== MessageHeader.RecordBatch) return undefined;
  const batch: RecordBatch = message.header(new RecordBatch());
  const node = batch.nodesLength() > 1 ? batch.nodes(1) : null;
  return node ? { length: Number(node.length()), nullCount: Number(node.nullCount()) } : undefined;
}

/** Reads Arrow messages into rows, matching columns by name. A column that the stream lacks is null. */
export class RowsDecoder {
  private readers: ColumnReaders = new ColumnReaders();
  private sources: readonly Source[] = [];
  private schema: Uint8Array = new Uint8Array(0);

  constructor(private readonly headers: readonly ColumnHeader[]) {}

  /** Gives the rows of a record batch, which own their memory. With `into`, they are appended to those. */
  push({ header, body }: ReceivedMessage, into?: Rows): Rows | undefined {
    if (header.length === 0) return undefined;
    const message = openMessage(header);
    switch (message.headerType()) {
      case MessageHeader.Schema:
        if (Buffer.compare(header, this.schema) !== 0) this.bind(readFields(message));
        this.schema = new Uint8Array(header);
        return undefined;
      case MessageHeader.DictionaryBatch: {
        const batch: DictionaryBatch = message.header(new DictionaryBatch());
        this.readers.readDictionary(
          Number(batch.id()),
          batch.isDelta(),
          new BodyReader(batch.data() as RecordBatch, body),
        );
        return undefined;
      }
      case MessageHeader.RecordBatch:
        return this.readBatch(message.header(new RecordBatch()), body, into ?? new Rows(this.headers));
      default:
        return undefined;
    }
  }

  private bind(fields: readonly WireField[]): void {
    const indexOf = new Map(this.headers.map(({ name }, index) => [name, index]));
    this.readers = new ColumnReaders();
    this.sources = fields.map((field) => {
      const index = indexOf.get(field.name);
      if (index === undefined) return { field };
      const { name, type } = this.headers[index];
      const read = this.readers.compile(field, type);
      if (read) return { field, target: { index, read } };
      const isNested = holdsType(type, 'map') || holdsType(type, 'union');
      throw new BridgeError(
        'COLUMN_UNREADABLE',
        `Column ${name} is ${typeText(type)}, but Deephaven sends it as ${describeField(field)}` +
          (isNested
            ? '; maps and unions can be read back only through a BarrageSchema attribute, which needs a Python console'
            : ''),
        { retry: false },
      );
    });
  }

  private readBatch(batch: RecordBatch, bytes: Uint8Array, rows: Rows): Rows {
    const length = rows.length + Number(batch.length());
    const body = new BodyReader(batch, bytes);
    for (const { field, target } of this.sources) {
      if (target) target.read(body, rows.columns[target.index]);
      else body.skip(field);
    }
    for (const column of rows.columns) while (column.length < length) column.appendNull();
    return rows;
  }
}
