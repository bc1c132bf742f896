import { mixHash, viewOf } from '../../core/byte-view.ts';
import { bigIntOf, withPoint } from '../../core/unscaled.ts';
import { BytesColumn } from './bytes.ts';

const SCALE_BYTES: number = 4;
const DECIMAL_TEXT: RegExp = /^([+-]?\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i;
const MAX_PLAIN_SCALE: number = 1000;
const small: DataView = viewOf(Buffer.alloc(SCALE_BYTES + 8));
let staged: DataView = viewOf(Buffer.alloc(64));

/**
 * Holds `decimal` exactly, as `unscaled * 10^-scale` with a scale for each row. The bytes are Deephaven's:
 * the scale as a little-endian int32, then the shortest big-endian two's complement of the unscaled value.
 */
export class DecimalColumn extends BytesColumn {
  /** `unscaled` is a safe integer. */
  appendDecimal(unscaled: number, scale: number): void {
    const high = Math.floor(unscaled / 2 ** 32) | 0;
    const low = unscaled | 0;
    // Leading bits that equal the sign are left out, but for one.
    const sign = high >> 31;
    const spareBits = high === sign ? 32 + Math.clz32(low ^ sign) : Math.clz32(high ^ sign);
    const spareBytes = (spareBits - 1) >> 3;
    small.setInt32(SCALE_BYTES, high);
    small.setInt32(SCALE_BYTES + 4, low);
    small.setInt32(spareBytes, scale, true);
    this.appendCode(this.codeOf(small, spareBytes, SCALE_BYTES + 8 - spareBytes));
  }

  appendBigDecimal(unscaled: bigint, scale: number): void {
    const size = (unscaled.toString(16).length >>> 1) + 1;
    const digits = BigInt.asUintN(8 * size, unscaled).toString(16);
    this.appendUnscaledBytes(Buffer.from(digits.padStart(2 * size, '0'), 'hex'), 0, size, scale);
  }

  /** The span is big-endian two's complement of any width. An empty one is zero. */
  appendUnscaledBytes(bytes: Buffer, start: number, end: number, scale: number): void {
    let first = start;
    while (first + 1 < end && bytes[first] === (bytes[first + 1] < 0x80 ? 0 : 0xff)) first++;
    const size = SCALE_BYTES + Math.max(1, end - first);
    if (size > staged.byteLength) staged = viewOf(Buffer.alloc(size));
    staged.setInt32(0, scale, true);
    staged.setUint8(SCALE_BYTES, 0);
    for (let at = first; at < end; at++) staged.setUint8(SCALE_BYTES + at - first, bytes[at]);
    this.appendCode(this.codeOf(staged, 0, size));
  }

  /** Copies a row, with zeros added if it has fewer fraction digits than `scale`. */
  appendPadded(source: this, row: number, scale: number): void {
    const parts = source.isNull(row) ? undefined : source.partsAt(row);
    if (!parts || parts.scale >= scale || parts.scale < -MAX_PLAIN_SCALE) this.appendFrom(source, row);
    else this.appendBigDecimal(parts.unscaled * 10n ** BigInt(scale - parts.scale), scale);
  }

  override isLess(row: number, other: this, otherRow: number): boolean {
    const left = this.partsAt(row);
    const right = other.partsAt(otherRow);
    // Past this shift the shifted side outweighs the other anyway, and a wild exponent stays cheap.
    const reach = 3 * (this.pool.sizeOf(this.codes[row]) + other.pool.sizeOf(other.codes[otherRow]));
    const shift = 10n ** BigInt(Math.min(Math.abs(left.scale - right.scale), reach));
    if (left.scale < right.scale) return left.unscaled * shift < right.unscaled;
    return left.unscaled < right.unscaled * shift;
  }

  protected override appendPlain(value: unknown): void {
    const parts = DECIMAL_TEXT.exec(String(value));
    if (!parts) throw new TypeError(`${String(value)} is not a decimal`);
    const [, whole, fraction = '', exponent = '0'] = parts;
    this.appendBigDecimal(BigInt(whole + fraction), fraction.length - Number(exponent));
  }

  protected override plainAt(row: number): string {
    const { unscaled, scale } = this.partsAt(row);
    if (scale < 0 || scale > MAX_PLAIN_SCALE) return `${unscaled}E${scale < 0 ? '+' : ''}${-scale}`;
    return withPoint(unscaled, scale);
  }

  /** A hash that ignores trailing zeros. */
  hashOfValue(row: number): number {
    const { bytes, offsets } = this.pool;
    const start = offsets[this.codes[row]];
    const size = offsets[this.codes[row] + 1] - start - SCALE_BYTES;
    let scale = bytes.readInt32LE(start);
    // Up to 48 bits need no BigInt.
    if (size <= 6) {
      let digits = bytes.readIntBE(start + SCALE_BYTES, size);
      for (; digits !== 0 && digits % 10 === 0; scale--) digits /= 10;
      return digits === 0 ? 0 : mixHash(digits | 0, scale << 24);
    }
    let digits = this.partsAt(row).unscaled;
    for (; digits !== 0n && digits % 10n === 0n; scale--) digits /= 10n;
    return mixHash(Number(BigInt.asIntN(32, digits)), scale << 24);
  }

  private partsAt(row: number): { unscaled: bigint; scale: number } {
    const bytes = this.pool.bytesOf(this.codes[row]);
    return { unscaled: bigIntOf(bytes, SCALE_BYTES), scale: bytes.readInt32LE(0) };
  }
}
