const NATIVE_COPY_BYTES: number = 128;

export function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

const RECENT_BUFFERS: number = 6;

/** Remembers the views of a few buffers, since spans come from a payload, a key and some scratch buffers. */
class RecentViews {
  private bytes: Buffer = Buffer.alloc(0);
  private view: DataView = viewOf(this.bytes);
  private readonly buffers: Buffer[] = Array.from({ length: RECENT_BUFFERS }, () => this.bytes);
  private readonly views: DataView[] = this.buffers.map(viewOf);
  private oldest: number = 0;

  of(bytes: Buffer): DataView {
    return bytes === this.bytes ? this.view : this.switchTo(bytes);
  }

  private switchTo(bytes: Buffer): DataView {
    let index = 0;
    while (index < RECENT_BUFFERS && this.buffers[index] !== bytes) index++;
    if (index === RECENT_BUFFERS) {
      index = this.oldest;
      this.oldest = (index + 1) % RECENT_BUFFERS;
      this.buffers[index] = bytes;
      this.views[index] = viewOf(bytes);
    }
    this.bytes = bytes;
    this.view = this.views[index];
    return this.view;
  }
}

/** A DataView reads four bytes in the time that a Buffer reads one, but takes long to make. */
export const recentViews: RecentViews = new RecentViews();

// In the loops below the last word may overlap the one before it, which saves a loop over the remaining bytes.

export function copyBytes(source: DataView, start: number, size: number, target: DataView, at: number): void {
  if (size < 4) {
    for (let index = 0; index < size; index++) target.setUint8(at + index, source.getUint8(start + index));
  } else if (size <= NATIVE_COPY_BYTES) {
    const last = size - 4;
    // Read first, so that bytes can also be moved down within one buffer.
    const lastWord = source.getInt32(start + last, true);
    for (let index = 0; index < last; index += 4)
      target.setInt32(at + index, source.getInt32(start + index, true), true);
    target.setInt32(at + last, lastWord, true);
  } else {
    new Uint8Array(target.buffer, target.byteOffset + at).set(
      new Uint8Array(source.buffer, source.byteOffset + start, size),
    );
  }
}

/** A string of under four bytes as one word. */
export function shortWord(view: DataView, start: number, size: number): number {
  if (size === 0) return 0;
  return (
    view.getUint8(start) |
    (view.getUint8(start + (size >>> 1)) << 8) |
    (view.getUint8(start + size - 1) << 16)
  );
}

export function sameBytes(
  view: DataView,
  start: number,
  size: number,
  other: DataView,
  otherStart: number,
): boolean {
  if (size < 4) return shortWord(view, start, size) === shortWord(other, otherStart, size);
  const last = size - 4;
  for (let index = 0; index < last; index += 4) {
    if (view.getInt32(start + index, true) !== other.getInt32(otherStart + index, true)) return false;
  }
  return view.getInt32(start + last, true) === other.getInt32(otherStart + last, true);
}

export function mixHash(hash: number, word: number): number {
  const product = Math.imul(hash ^ word, 0x9e3779b1);
  return product ^ (product >>> 15);
}

export function hashBytes(view: DataView, start: number, size: number, seed: number = 0): number {
  if (size < 4) return mixHash(seed ^ size, shortWord(view, start, size));
  const last = start + size - 4;
  let hash = seed ^ size;
  for (let at = start; at < last; at += 4) hash = mixHash(hash, view.getInt32(at, true));
  return mixHash(hash, view.getInt32(last, true));
}
