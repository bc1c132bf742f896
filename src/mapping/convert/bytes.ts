import { Kind, Slot } from '../../core/slots.ts';
import type { BytesColumn, Column } from '../../table/columns.ts';
import type { ConversionProblem, Converter } from './converter.ts';

const BASE64 = /^([\w+/-]*)={0,2}$/;

/** Makes `target` the bytes that a Text slot spells. False if it is not base64, of which Node would read a part. */
export function decodeBase64(text: Slot, target: Slot): boolean {
  const letters = BASE64.exec(text.text().replace(/\r?\n/g, ''))?.[1];
  if (letters === undefined || letters.length % 4 === 1) return false;
  const bytes = Buffer.from(letters, 'base64');
  target.setSpan(Kind.Bytes, bytes, 0, bytes.length);
  return true;
}

export class BytesConverter implements Converter<BytesColumn> {
  append(slot: Slot, column: BytesColumn): ConversionProblem {
    if (slot.kind !== Kind.Bytes && slot.kind !== Kind.Text)
      return 'is neither bytes nor text; use type: json';
    column.append(slot.bytes, slot.start, slot.end);
    return undefined;
  }
}

/** `format: base64`. Bytes from a binary format pass as they are. */
export class Base64Converter implements Converter {
  private readonly decoded: Slot = new Slot();

  constructor(private readonly inner: Converter) {}

  append(slot: Slot, column: Column): ConversionProblem {
    if (slot.kind !== Kind.Text) return this.inner.append(slot, column);
    if (!decodeBase64(slot, this.decoded)) return 'is not base64; remove format, or list it in null_if';
    return this.inner.append(this.decoded, column);
  }
}
