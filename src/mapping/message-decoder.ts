import { BadMessage } from '../core/errors.ts';
import type { Decoder } from '../core/format.ts';
import type { Limits } from '../core/limits.ts';
import { type Message, PlainMessage, type Span } from '../core/message.ts';
import { Frames, Projection } from '../core/slots.ts';
import { Change, type Envelope } from './envelopes/envelope.ts';
import { keyEnvelope, valueEnvelope } from './envelopes/index.ts';
import { MessageMetadata } from './metadata.ts';
import { checkSize, Payloads } from './payload.ts';
import type { MappingSpec } from './spec.ts';
import { TableMapper } from './table-mapper.ts';

const NO_RECORD: number = -1;

/**
 * Decodes one message at a time for all tables of a pipeline. Each part of it is read when the first table
 * asks, and the result, good or bad, serves the others.
 */
export class MessageDecoder {
  /** One for each spec, in their order. */
  readonly mappers: readonly TableMapper[];
  readonly metadata: MessageMetadata = new MessageMetadata();
  readonly envelope: Envelope;
  readonly keyEnvelope: Envelope;
  message: Message = new PlainMessage({ position: 0, topic: '', value: null });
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
    this.keyEnvelope = keyEnvelope(envelope, keyProjection);
    this.envelope = valueEnvelope(envelope, valueProjection, value);
    this.mappers = specs.map((spec) => new TableMapper(spec, this));
    // The mappers have now added their paths to the projections.
    this.keyDecoder = this.mappers.some(({ readsKey }) => readsKey) ? key.decoder(keyProjection) : undefined;
    this.keyFrames = new Frames(keyProjection);
    this.valueDecoder = value.decoder(valueProjection);
    this.records = new Frames(valueProjection);
  }

  /** Makes this the message that the mappers map. It must stay unchanged until they are done. */
  load(message: Message): void {
    this.message = message;
    this.hasMetadata = false;
    this.hasKey = false;
    this.hasValue = false;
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
      this.valueDecoder.decode(this.payloads.open(value, message), records, message);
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
