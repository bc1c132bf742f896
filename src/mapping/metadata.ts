// What paths can read without decoding: the topic, its captures, headers and metadata.
import type { Cell, Cells } from '../core/cells.ts';
import type { Message } from '../core/message.ts';
import { Kind, type LogicalType } from '../core/slots.ts';
import { isUtf8Span } from '../formats/utf8.ts';
import { type Path, pathText } from './path.ts';
import { PathScope, type SlotRef } from './scope.ts';

const EPOCH_MILLISECONDS: LogicalType = { is: 'instant', unit: 'ms' };

/** Keeps a copy of a header, since the message may reuse its bytes for the next one. */
export function readHeader(message: Message, name: string, cells: Cells, cell: Cell): void {
  const header = message.header(name);
  if (header === undefined) return;
  const { bytes, start, end } = header;
  cells.setCopy(cell, isUtf8Span(bytes, start, end) ? Kind.Text : Kind.Bytes, bytes, start, end);
}

/** Fills, for each message, only the cells that a path has asked for. */
export class MessageMetadata {
  /** Messages of one topic and partition share a frame, so that their columns can be filled as runs. */
  private readonly shared: PathScope;
  private readonly own: PathScope;
  /** The first message of the run that `shared` is bound to. */
  private first: Message | undefined = undefined;
  private topic: SlotRef | undefined = undefined;
  private partition: SlotRef | undefined = undefined;
  private offset: SlotRef | undefined = undefined;
  private timestamp: SlotRef | undefined = undefined;
  private received: SlotRef | undefined = undefined;
  private readonly captures: { readonly name: string; readonly ref: SlotRef }[] = [];
  private readonly headers: { readonly name: string; readonly ref: SlotRef }[] = [];
  private readsShared: boolean = false;
  private readsOwn: boolean = false;

  constructor(private readonly cells: Cells) {
    this.shared = new PathScope(cells);
    this.own = new PathScope(cells);
  }

  refOf(path: Path): SlotRef {
    const { root, steps } = path;
    const name = String(steps[0]);
    const isShared = root === 'topic' || (root === 'meta' && name === 'partition');
    const parent = (isShared ? this.shared : this.own).root;
    const isKnown = parent.members.has(pathText(path));
    const ref = parent.at(pathText(path));
    if (isKnown) return ref;
    this[isShared ? 'readsShared' : 'readsOwn'] = true;
    if (root === 'headers') this.headers.push({ name, ref });
    else if (root === 'topic' && steps.length === 0) this.topic = ref;
    else if (root === 'topic') this.captures.push({ name, ref });
    else this[name as 'partition' | 'offset' | 'timestamp' | 'received'] = ref;
    return ref;
  }

  beginChunk(): void {
    this.first = undefined;
  }

  read(message: Message): void {
    if (this.readsShared && !this.continuesRun(message)) this.readShared(message);
    if (!this.readsOwn) return;
    const { headers } = this;
    this.own.bindNew();
    if (this.offset !== undefined) this.setInteger(this.offset, message.position);
    if (this.timestamp !== undefined) this.setInteger(this.timestamp, message.timestamp, EPOCH_MILLISECONDS);
    if (this.received !== undefined) this.setInteger(this.received, message.received, EPOCH_MILLISECONDS);
    for (let index = 0; index < headers.length; index++)
      readHeader(message, headers[index].name, this.cells, headers[index].ref.cell);
  }

  private continuesRun({ topic, partition, captures }: Message): boolean {
    const { first } = this;
    return (
      first !== undefined &&
      topic === first.topic &&
      partition === first.partition &&
      captures === first.captures
    );
  }

  private readShared(message: Message): void {
    this.first = message;
    this.shared.bindNew();
    if (this.topic !== undefined) this.cells.setText(this.topic.cell, message.topic);
    if (this.partition !== undefined) this.setInteger(this.partition, message.partition);
    for (const { name, ref } of this.captures) {
      // A capture named like a member of Object.prototype may find a function there.
      const text: unknown = message.captures[name];
      if (typeof text === 'string') this.cells.setText(ref.cell, text);
    }
  }

  private setInteger({ cell }: SlotRef, value: number | undefined, logicalType?: LogicalType): void {
    if (value === undefined) return;
    this.cells.setNumber(cell, Kind.Integer, value);
    this.cells.setLogicalType(cell, logicalType);
  }
}
