// What paths can read without decoding: the topic, its captures, headers and metadata.
import type { Message } from '../core/message.ts';
import { Kind, type LogicalType, type Slot } from '../core/slots.ts';
import { isUtf8Span } from '../formats/utf8.ts';

import { TextBuffer } from './convert/spelling.ts';
import { type Path, pathText } from './path.ts';
import { looseRef, type SlotRef } from './scope.ts';

const EPOCH_MILLISECONDS: LogicalType = { is: 'instant', unit: 'ms' };

/** Keeps a copy of a header, since the message may reuse its bytes for the next one. */
export class HeaderReader {
  private bytes: Buffer = Buffer.allocUnsafeSlow(64);

  constructor(private readonly name: string) {}

  read(message: Message, slot: Slot): void {
    const header = message.header(this.name);
    if (header === undefined) {
      slot.kind = Kind.Absent;
      return;
    }
    const length = header.end - header.start;
    if (length > this.bytes.length) this.bytes = Buffer.allocUnsafeSlow(2 * length);
    header.bytes.copy(this.bytes, 0, header.start, header.end);
    slot.setSpan(isUtf8Span(this.bytes, 0, length) ? Kind.Text : Kind.Bytes, this.bytes, 0, length);
  }
}

/** The topic or a capture, which arrives as a string. */
class TextValue {
  private readonly buffer: TextBuffer = new TextBuffer();

  constructor(private readonly ref: SlotRef) {
    ref.text = '';
  }

  /** A capture named like a member of Object.prototype may find a function there. */
  set(text: unknown): void {
    const { ref } = this;
    if (typeof text !== 'string') {
      ref.slot.kind = Kind.Absent;
    } else if (text !== ref.text || ref.slot.kind === Kind.Absent) {
      ref.text = text;
      this.buffer.fill(text, ref.slot);
    }
  }
}

function setInteger(slot: Slot, value: number | undefined): void {
  if (value === undefined) slot.kind = Kind.Absent;
  else slot.setNumber(Kind.Integer, value);
}

/** Fills, for each message, only the slots that a path has asked for. */
export class MessageMetadata {
  private readonly refs: Map<string, SlotRef> = new Map();
  private topic: TextValue | undefined = undefined;
  private partition: Slot | undefined = undefined;
  private offset: Slot | undefined = undefined;
  private timestamp: Slot | undefined = undefined;
  private received: Slot | undefined = undefined;
  private readonly captures: { readonly name: string; readonly text: TextValue }[] = [];
  private readonly headers: { readonly reader: HeaderReader; readonly slot: Slot }[] = [];

  refOf(path: Path): SlotRef {
    const known = this.refs.get(pathText(path));
    if (known) return known;
    const ref = looseRef();
    this.refs.set(pathText(path), ref);
    this.register(path, ref);
    return ref;
  }

  read(message: Message): void {
    this.topic?.set(message.topic);
    if (this.partition !== undefined) setInteger(this.partition, message.partition);
    if (this.offset !== undefined) setInteger(this.offset, message.position);
    if (this.timestamp !== undefined) setInteger(this.timestamp, message.timestamp);
    if (this.received !== undefined) setInteger(this.received, message.received);
    if (this.captures.length + this.headers.length > 0) this.readNamed(message);
  }

  private readNamed(message: Message): void {
    for (const { name, text } of this.captures) text.set(message.captures[name]);
    for (const { reader, slot } of this.headers) reader.read(message, slot);
  }

  private register({ root, steps }: Path, ref: SlotRef): void {
    const { slot } = ref;
    const name = String(steps[0]);
    if (root === 'headers') this.headers.push({ reader: new HeaderReader(name), slot });
    else if (root === 'topic' && steps.length === 0) this.topic = new TextValue(ref);
    else if (root === 'topic') this.captures.push({ name, text: new TextValue(ref) });
    else if (name === 'partition' || name === 'offset') this[name] = slot;
    else if (name === 'timestamp' || name === 'received') {
      this[name] = slot;
      slot.logicalType = EPOCH_MILLISECONDS;
    }
  }
}
