/**
 * For each stream, the lowest and highest offset of some positions such as `orders/3@1207`. It tells which files
 * may hold a position, in memory that does not grow with the number of letters.
 */
export class PositionRanges {
  private readonly streams: Map<string, { low: number; high: number }> = new Map();

  constructor(positions: Iterable<string> = []) {
    for (const position of positions) {
      const cut = position.lastIndexOf('@') + 1;
      const offset = Number(position.slice(cut)) || 0;
      this.widen(position.slice(0, cut), offset, offset);
    }
  }

  merge(other: PositionRanges): void {
    for (const [stream, { low, high }] of other.streams) this.widen(stream, low, high);
  }

  overlaps(other: PositionRanges): boolean {
    for (const [stream, { low, high }] of this.streams) {
      const range = other.streams.get(stream);
      if (range && range.low <= high && low <= range.high) return true;
    }
    return false;
  }

  private widen(stream: string, low: number, high: number): void {
    const range = this.streams.get(stream);
    if (range) {
      range.low = Math.min(range.low, low);
      range.high = Math.max(range.high, high);
    } else {
      this.streams.set(stream, { low, high });
    }
  }
}
