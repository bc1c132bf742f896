import { BadMessage } from '../../core/errors.ts';
import type { FormatContext } from '../../core/format.ts';
import type { Message, Span } from '../../core/message.ts';
import { Malformed } from '../binary/cursor.ts';
import type { SchemaId } from './client.ts';

const Magic = { Id: 0, Guid: 1 } as const;
const CONFLUENT_PREFIX = 5;
const GUID_PREFIX = 17;
const APICURIO_PREFIX = 9;

export function hasConfluentPrefix({ bytes, start, end }: Span): boolean {
  return end - start >= CONFLUENT_PREFIX && bytes[start] === Magic.Id;
}

/** JSON needs no schema to be read, so its id is dropped. JSON itself never starts with a zero byte. */
export function unframeJson(payload: Span): Span {
  if (!hasConfluentPrefix(payload)) return payload;
  return { bytes: payload.bytes, start: payload.start + CONFLUENT_PREFIX, end: payload.end };
}

/** Finds the schema id of a message: in its header if it has one, and else in front of the payload. */
export class IdReader {
  /** The header or the payload, whichever held the last id. */
  holder: Span = { bytes: Buffer.alloc(0), start: 0, end: 0 };
  /** Where in `holder` the id ended. */
  idEnd: number = 0;
  inHeader: boolean = false;
  private readonly header: string;
  private readonly isApicurio: boolean;

  constructor(style: 'confluent' | 'apicurio', role: FormatContext['role']) {
    this.isApicurio = style === 'apicurio';
    this.header = idHeader(style, role);
  }

  read(payload: Span, message: Message): SchemaId {
    const header = message.header(this.header);
    this.inHeader = header !== undefined;
    this.holder = header ?? payload;
    return this.isApicurio ? this.apicurioId(this.holder) : this.confluentId(this.holder);
  }

  private confluentId(holder: Span): SchemaId {
    const { bytes, start, end } = holder;
    if (hasConfluentPrefix(holder)) {
      this.idEnd = start + CONFLUENT_PREFIX;
      return (bytes[start + 1] << 24) | (bytes[start + 2] << 16) | (bytes[start + 3] << 8) | bytes[start + 4];
    }
    if (!this.inHeader || bytes[start] !== Magic.Guid || end - start < GUID_PREFIX) throw this.missing();
    this.idEnd = start + GUID_PREFIX;
    return uuidText(bytes, start + 1);
  }

  private apicurioId({ bytes, start, end }: Span): SchemaId {
    this.idEnd = start + APICURIO_PREFIX - (this.inHeader ? 1 : 0);
    if (this.idEnd > end || (!this.inHeader && bytes[start] !== Magic.Id)) throw this.missing();
    return bytes.readUInt32BE(this.idEnd - 8) * 2 ** 32 + bytes.readUInt32BE(this.idEnd - 4);
  }

  private missing(): BadMessage {
    if (this.inHeader) return new BadMessage(`the header ${this.header} does not hold a schema id`);
    return new Malformed('it does not start with a zero byte and a schema id');
  }
}

export function idHeader(style: 'confluent' | 'apicurio', role: FormatContext['role']): string {
  return style === 'apicurio' ? `apicurio.${role}.globalId` : `__${role}_schema_id`;
}

export function uuidText(bytes: Buffer, start: number): string {
  return bytes.toString('hex', start, start + 16).replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

/** Only for advice, once a message has failed. */
export function looksLikeJson({ bytes, start, end }: Span): boolean {
  return /^\s*(\[\s*)?\{\s*"/.test(bytes.toString('latin1', start, Math.min(end, start + 64)));
}
