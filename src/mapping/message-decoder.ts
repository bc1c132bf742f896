import { Cells, Frames } from '../core/cells.ts';
import { BadMessage, NotReady } from '../core/errors.ts';
import type { Decoder } from '../core/format.ts';
import type { Limits } from '../core/limits.ts';
import { lengthOf, type Message, PlainMessage, type Span } from '../core/message.ts';
import { Projection } from '../core/slots.ts';
import { addStandIns } from './convert/selection.ts';
import { Change, type Envelope } from './envelopes/envelope.ts';
import { keyEnvelope, valueEnvelope } from './envelopes/index.ts';
import { MessageMetadata } from './metadata.ts';
import { checkSize, Payloads } from './payload.ts';
import { CHUNK_MESSAGES, RowWord } from './row-plan.ts';
import type { MappingSpec } from './spec.ts';
import { TableMapper } from './table-mapper.ts';

const NO_RECORD: number = -1;

// A chunk ends at CHUNK_MESSAGES or the first of these, so that its cells and bytes are still in the cache when they
// are converted.
const CHUNK_CELLS: number = 2 ** 15;
const CHUNK_BYTES: number = 2 ** 20;
const CHUNK_ROWS = 4096;
/** A row can copy its whole message, so a chunk also ends where its rows could take this much. */
const CHUNK_ROW_BYTES: number = 2 ** 22;

/** Where one table's rows will go. */
export interface ChunkTarget {
  /** Called for each message in order. False skips it, and a BadMessage refuses it unread. */
  wants(message: Message): boolean | BadMessage;
  /** Whether this much more would leave no room. The bytes are a rough upper bound. */
  isFilledBy(messages: number, rows: number, bytes: number): boolean;
}

/**
 * Decodes a chunk of messages for all tables of a pipeline, and has each table plan its rows. Each part of a message
 * is read when the first table asks, and the result, good or bad, serves the others.
 */
export class MessageDecoder {
  /** One for each spec, in their order. */
  readonly mappers: readonly TableMapper[];
  readonly cells: Cells = new Cells();
  readonly metadata: MessageMetadata = new MessageMetadata(this.cells);
  readonly envelope: Envelope;
  readonly keyEnvelope: Envelope;
  /** The message that is being read or, after an exception, the one that caused it. */
  message: Message = new PlainMessage({ position: 0, topic: '', value: null });
  /** The size of the chunk's messages, and of all that was decompressed from them. */
  chunkBytes: number = 0;
  private messages: readonly Message[] = [];
  private first: number = 0;
  private readonly limits: Limits;
  private readonly payloads: Payloads;
  private readonly keyDecoder: Decoder | undefined;
  private readonly keyFrames: Frames;
  private readonly valueDecoder: Decoder;
  /** The value's records, once `readValue` has succeeded. */
  readonly records: Frames;
  private hasMetadata: boolean = false;
  private hasKey: boolean = false;
  private hasValue: boolean = false;
  private keyRefusal: BadMessage | undefined = undefined;
  private valueRefusal: BadMessage | undefined = undefined;
  private openIndex: number = NO_RECORD;
  private openChange: Change = Change.None;

  /** The specs have passed `checkMapping`, and share their formats, envelope, captures and limits. */
  constructor(specs: readonly MappingSpec[]) {
    const [{ key, value, envelope, limits }] = specs;
    const keyProjection = new Projection();
    const valueProjection = new Projection();
    this.limits = limits;
    this.payloads = new Payloads(limits);
    this.keyEnvelope = keyEnvelope(envelope, this.cells, keyProjection);
    this.envelope = valueEnvelope(envelope, this.cells, valueProjection, value);
    this.mappers = specs.map((spec) => new TableMapper(spec, this));
    // The mappers have now added their paths to the projections.
    this.keyDecoder = this.mappers.some(({ readsKey }) => readsKey) ? key.decoder(keyProjection) : undefined;
    this.keyFrames = new Frames(keyProjection, this.cells);
    this.valueDecoder = value.decoder(valueProjection);
    this.records = new Frames(valueProjection, this.cells);
  }

  /**
   * Reads the chunk that starts at `first`, and gives the index after it, which is at most `end`. The messages must
   * stay unchanged until each mapper has written. Throws NotReady only if that holds up the very first message.
   */
  readChunk(
    messages: readonly Message[],
    first: number,
    end: number,
    targets?: readonly ChunkTarget[],
  ): number {
    const { cells, mappers } = this;
    this.messages = messages;
    this.first = first;
    this.chunkBytes = 0;
    cells.reset();
    addStandIns(cells);
    this.metadata.beginChunk();
    for (const mapper of mappers) mapper.beginChunk();
    const most = Math.min(end - first, CHUNK_MESSAGES);
    let count = 0;
    try {
      let messageBytes = 0;
      let rowBytes = 0;
      for (let isFull = false; count < most && !isFull; count++) {
        const message = messages[first + count];
        this.message = message;
        this.hasMetadata = this.hasKey = this.hasValue = false;
        messageBytes += lengthOf(message.key) + lengthOf(message.value);
        for (let table = 0; table < mappers.length; table++) {
          const mapper = mappers[table];
          const target = targets?.[table];
          const rows = mapper.planMessage(count, target === undefined || target.wants(message));
          rowBytes += rows * (messageBytes + cells.heldBytes - this.chunkBytes);
          const { length } = mapper.plan;
          isFull ||= length >= CHUNK_ROWS || target?.isFilledBy(count + 1, length, rowBytes) === true;
        }
        this.chunkBytes = messageBytes + cells.heldBytes;
        isFull ||= cells.used >= CHUNK_CELLS || this.chunkBytes >= CHUNK_BYTES || rowBytes >= CHUNK_ROW_BYTES;
      }
    } catch (error) {
      if (!(error instanceof NotReady) || count === 0) throw error;
      // The message that waits will begin the next chunk, also for the tables that could already plan it.
      for (const { plan } of mappers) plan.filter((row) => plan.get(row, RowWord.Message) < count);
    }
    return first + count;
  }

  pointAt(index: number): void {
    this.message = this.messages[this.first + index];
  }

  readMetadata(): void {
    if (this.hasMetadata) return;
    this.metadata.read(this.message);
    this.hasMetadata = true;
  }

  /** Binds the paths under `key`. They are all absent in a message that has none. */
  readKey(): BadMessage | undefined {
    if (this.hasKey) return this.keyRefusal;
    try {
      this.decodeKey(this.message);
      this.keyRefusal = undefined;
    } catch (error) {
      if (!(error instanceof BadMessage)) throw error;
      this.keyRefusal = error;
    }
    this.hasKey = true;
    return this.keyRefusal;
  }

  readValue(value: Span): BadMessage | undefined {
    if (this.hasValue) return this.valueRefusal;
    const { message, records } = this;
    this.openIndex = NO_RECORD;
    records.reset();
    try {
      const payload = this.payloads.open(value, message);
      if (payload !== value) this.cells.heldBytes += lengthOf(payload);
      this.valueDecoder.decode(payload, records, message);
      this.valueRefusal = undefined;
    } catch (error) {
      if (!(error instanceof BadMessage)) throw error;
      this.valueRefusal = error;
    }
    this.hasValue = true;
    return this.valueRefusal;
  }

  /** Binds the paths under `value` and `envelope` to one of `records`. May throw BadMessage. */
  openRecord(index: number): Change {
    if (index === this.openIndex) return this.openChange;
    // An envelope that throws leaves its paths half bound.
    this.openIndex = NO_RECORD;
    this.openChange = this.envelope.open(this.records.at(index), this.message);
    this.openIndex = index;
    return this.openChange;
  }

  private decodeKey(message: Message): void {
    const { keyFrames } = this;
    keyFrames.reset();
    if (message.key !== null) {
      checkSize(message, this.limits);
      try {
        this.keyDecoder?.decode(message.key, keyFrames, message);
      } catch (error) {
        if (!(error instanceof BadMessage)) throw error;
        throw new BadMessage(`in the key (key.format): ${error.reason}`);
      }
    }
    if (keyFrames.count > 1) throw new BadMessage('the key holds more than one record');
    this.keyEnvelope.open(keyFrames.count === 0 ? keyFrames.add() : keyFrames.at(0), message);
  }
}
