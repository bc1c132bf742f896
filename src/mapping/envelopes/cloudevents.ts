import { type Cells, type Frame, Frames } from '../../core/cells.ts';
import { BadMessage } from '../../core/errors.ts';
import type { Decoder, Format } from '../../core/format.ts';
import type { Message, Span } from '../../core/message.ts';
import { Kind, Projection, Slot } from '../../core/slots.ts';
import { decodeBase64 } from '../convert/bytes.ts';
import { readHeader } from '../metadata.ts';
import { PathScope, type SlotRef } from '../scope.ts';
import { Change, type Envelope } from './envelope.ts';

/** How attributes are named in headers: on Kafka, on AMQP (two ways), from HTTP gateways and on MQTT 5. */
const PREFIXES: readonly string[] = ['ce_', 'cloudEvents_', 'cloudEvents:', 'ce-', ''];

const Layout = { Structured: 0, Binary: 1, Base64: 2 } as const;

/** The attributes that paths want, as one broker spells them. */
interface Spelling {
  readonly marker: string;
  readonly attributes: readonly { readonly slot: number; readonly header: string }[];
}

/** A CloudEvent is a JSON envelope around `data` (structured), or the data with attributes in headers (binary). */
export class CloudEventsEnvelope implements Envelope {
  readonly value: PathScope;
  readonly outer: PathScope;
  private readonly specversion: Projection;
  private readonly base64: Projection;
  private readonly fromHeaders: Projection = new Projection();
  private readonly fromBase64: Projection = new Projection();
  private readonly base64Frames: Frames;
  private readonly data: Slot = new Slot();
  private readonly contentType: SlotRef;
  private spellings: readonly Spelling[] | undefined = undefined;
  private dataDecoder: Decoder | undefined = undefined;

  constructor(
    private readonly cells: Cells,
    root: Projection,
    private readonly format: Format,
  ) {
    this.base64Frames = new Frames(this.fromBase64, cells);
    this.specversion = root.child('specversion');
    this.base64 = root.child('data_base64');
    this.outer = new PathScope(cells, [root, this.fromHeaders]);
    this.value = new PathScope(cells, [root.child('data'), root, this.fromBase64]);
    this.contentType = this.outer.root.at('datacontenttype');
  }

  open(frame: Frame, message: Message): Change {
    this.spellings ??= PREFIXES.map((prefix) => this.spell(prefix));
    const isEnveloped = this.cells.kindOf(frame + this.specversion.slot) > Kind.Null;
    // Some producers repeat the attributes of a structured event in headers.
    const spelling =
      isEnveloped && isStructured(message.header('content-type')) ? undefined : this.findSpelling(message);
    if (spelling) {
      this.readHeaders(spelling, message);
      this.value.bind(frame, Layout.Binary);
    } else if (isEnveloped) {
      this.outer.bind(frame, Layout.Structured);
      const base64 = frame + this.base64.slot;
      if (this.cells.kindOf(base64) > Kind.Null)
        this.value.bind(this.readBase64(this.cells.load(base64), message), Layout.Base64);
      else this.value.bind(frame, Layout.Structured);
    } else {
      throw new BadMessage(
        'the message is not a CloudEvent: neither its value nor its headers have a specversion',
      );
    }
    return Change.Row;
  }

  private spell(prefix: string): Spelling {
    const attributes = [...this.fromHeaders.fields].map(([name, { slot }]) => ({
      slot,
      header: name === 'datacontenttype' ? 'content-type' : prefix + name,
    }));
    return { marker: `${prefix}specversion`, attributes };
  }

  private findSpelling(message: Message): Spelling | undefined {
    for (const spelling of this.spellings ?? []) if (message.header(spelling.marker)) return spelling;
    return undefined;
  }

  private readHeaders({ attributes }: Spelling, message: Message): void {
    const frame = this.cells.addFrame(this.fromHeaders);
    for (const { slot, header } of attributes) readHeader(message, header, this.cells, frame + slot);
    this.outer.bind(frame, Layout.Binary);
  }

  /** Data that is not JSON stays bytes. */
  private readBase64(base64: Slot, message: Message): Frame {
    const { data, base64Frames } = this;
    if (base64.kind !== Kind.Text || !decodeBase64(base64, data))
      throw new BadMessage('data_base64 is not base64');
    base64Frames.reset();
    const type = this.contentType.load();
    if (type.kind === Kind.Text ? /json/i.test(type.text()) : this.fromBase64.fields.size > 0) {
      this.dataDecoder ??= this.format.decoder(this.fromBase64);
      this.dataDecoder.decode(data, base64Frames, message);
      if (base64Frames.count !== 1) throw new BadMessage('data_base64 does not hold exactly one record');
    } else {
      this.cells.setSpan(
        base64Frames.add() + this.fromBase64.slot,
        Kind.Bytes,
        data.bytes,
        data.start,
        data.end,
      );
    }
    return base64Frames.at(0);
  }
}

function isStructured(contentType: Span | undefined): boolean {
  if (contentType === undefined) return false;
  return /^application\/cloudevents/i.test(
    contentType.bytes.toString('latin1', contentType.start, contentType.end),
  );
}
