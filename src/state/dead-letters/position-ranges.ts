/**
 * For each stream, the lowest and highest offset of some positions such as `orders/3@1207`. It tells which files
 * may hold a position, in memory that does not grow with the number of letters.
 */
export class PositionRanges {
  private readonly streams: Map<string, { low: number; high: number }> = new Map();

  add(positions: Iterable<string>): this {
    for (const position of positions) {
      const cut = position.lastIndexOf('@') + 1;
      const stream = position.slice(0, cut);
      const offset = Number(position.slice(cut)) || 0;
      const range = this.streams.get(stream) ?? { low: offset, high: offset };
      range.low = Math.min(range.low, offset);
      range.high = Math.max(range.high, offset);
      this.streams.set(stream, range);
    }
    return this;
  }

  overlaps(other: PositionRanges): boolean {
    for (const [stream, { low, high }] of this.streams) {
      const range = other.streams.get(stream);
      if (range && range.low <= high && low <= range.high) return true;
    }
    return false;
  }
}
