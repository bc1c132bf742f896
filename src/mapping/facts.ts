// What paths can read without decoding: the topic, its captures, headers and metadata.
import type { Message } from '../core/message.ts';
import { Kind, type Meaning, type Slot } from '../core/slots.ts';
import { isUtf8Span } from '../formats/utf8.ts';

import { TextBuffer } from './convert/spelling.ts';
import { type Path, pathText } from './path.ts';
import { loosePlace, type Place } from './scope.ts';

const EPOCH_MILLISECONDS: Meaning = { is: 'instant', unit: 'ms' };

/** Keeps a copy of a header, since the message may reuse its bytes for the next one. */
export class HeaderReader {
  private readonly name: string;
  private bytes: Buffer = Buffer.allocUnsafeSlow(64);

  constructor(name: string) {
    this.name = name;
  }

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

/** A fact that arrives as a string. */
class TextFact {
  private readonly place: Place;
  private readonly buffer: TextBuffer = new TextBuffer();

  constructor(place: Place) {
    this.place = place;
    place.text = '';
  }

  /** A capture named like a member of Object.prototype may find a function there. */
  set(text: unknown): void {
    const { place } = this;
    if (typeof text !== 'string') {
      place.slot.kind = Kind.Absent;
    } else if (text !== place.text || place.slot.kind === Kind.Absent) {
      place.text = text;
      this.buffer.fill(text, place.slot);
    }
  }
}

function setInteger(slot: Slot, value: number | undefined): void {
  if (value === undefined) slot.kind = Kind.Absent;
  else slot.setNumber(Kind.Integer, value);
}

/** Fills, for each message, only the facts that a path has asked for. */
export class Facts {
  private readonly places: Map<string, Place> = new Map();
  private topic: TextFact | undefined = undefined;
  private partition: Slot | undefined = undefined;
  private offset: Slot | undefined = undefined;
  private timestamp: Slot | undefined = undefined;
  private received: Slot | undefined = undefined;
  private readonly captures: { readonly name: string; readonly fact: TextFact }[] = [];
  private readonly headers: { readonly reader: HeaderReader; readonly slot: Slot }[] = [];

  placeOf(path: Path): Place {
    const known = this.places.get(pathText(path));
    if (known) return known;
    const place = loosePlace();
    this.places.set(pathText(path), place);
    this.want(path, place);
    return place;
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
    for (const { name, fact } of this.captures) fact.set(message.captures[name]);
    for (const { reader, slot } of this.headers) reader.read(message, slot);
  }

  private want({ root, steps }: Path, place: Place): void {
    const { slot } = place;
    const name = String(steps[0]);
    if (root === 'headers') this.headers.push({ reader: new HeaderReader(name), slot });
    else if (root === 'topic' && steps.length === 0) this.topic = new TextFact(place);
    else if (root === 'topic') this.captures.push({ name, fact: new TextFact(place) });
    else if (name === 'partition' || name === 'offset') this[name] = slot;
    else if (name === 'timestamp' || name === 'received') {
      this[name] = slot;
      slot.meaning = EPOCH_MILLISECONDS;
    }
  }
}
