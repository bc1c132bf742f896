// MQTT's Variable Byte Integer, of up to four bytes.

export class VarintReader {
  /** Where the integer that was last read ends. */
  end: number = 0;

  /** Gives -1 if the bytes end first. */
  read(bytes: Buffer, start: number): number {
    let value = 0;
    for (let index = 0; start + index < bytes.length; index++) {
      const byte = bytes[start + index];
      value |= (byte & 0x7f) << (7 * index);
      if (byte >= 0x80 && index < 3) continue;
      this.end = start + index + 1;
      return value;
    }
    return -1;
  }
}

export function varintBytes(value: number): number[] {
  return value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...varintBytes(value >> 7)];
}
