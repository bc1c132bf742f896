// The decoded values of one chunk of messages, in typed arrays that a loop over one column reads without any objects.
import { copyBytes, recentViews, viewOf } from './byte-view.ts';
import { Kind, type LogicalType, type Projection, Slot } from './slots.ts';

// V8 folds a file's own constants into a hot loop, but loads an imported or exported one at each use.
const {
  Absent: ABSENT,
  BigInteger: BIG_INTEGER,
  Digits: DIGITS,
  Text: TEXT,
  Bytes: BYTES,
  Object: OBJECT,
} = Kind;

/** The index of one value. */
export type Cell = number;
/** The first cell of a record, or of one child of a repeated path. Add `Projection.slot` for the cell of a path. */
export type Frame = number;

/** The words of a cell in `spans`. An array or object has no span, and keeps the list of its children there. */
const SPAN_WORDS = 4;
const BUFFER = 0;
const START = 1;
const END = 2;
const LAST_CHILD = 0;
const FIRST_CHILD = 1;
const CHILD_COUNT = 2;
/** In the first cell of a child's frame. */
const NEXT_SIBLING = 3;

/** Added to the kind of a value that has a logical type, so that a test for a plain kind leaves it out. */
const TYPED = 16;
const KIND_MASK: number = TYPED - 1;

const FIRST_CELLS = 64;
const MOST_KEPT_CELLS: number = 2 ** 19;
const FIRST_SCRATCH_BYTES = 256;
const MOST_KEPT_SCRATCH_BYTES: number = 2 ** 22;
/** Up to this length, copying ASCII by hand is quicker than a call into the platform. */
const SHORT_TEXT = 64;
const NO_BYTES: Buffer = Buffer.alloc(0);
const NO_ID = -1;

export class Cells {
  /** Every cell from `used` on is absent. The arrays are replaced when a frame needs more room. */
  kinds: Uint8Array = new Uint8Array(FIRST_CELLS);
  numbers: Float64Array = new Float64Array(FIRST_CELLS);
  private spans: Int32Array = new Int32Array(SPAN_WORDS * FIRST_CELLS);
  used: number = 0;
  /** The bytes that spans keep alive beyond the messages' own, such as unescaped or decompressed ones. */
  heldBytes: number = 0;
  /** Holds bytes that no message has as they are. When it is replaced, earlier spans keep the old one. */
  scratch: Buffer = NO_BYTES;
  scratchView: DataView = viewOf(NO_BYTES);
  private scratchUsed: number = 0;
  private scratchId: number = NO_ID;
  /** By the id in a span's BUFFER word. */
  private readonly buffers: Buffer[] = [];
  private readonly views: (DataView | undefined)[] = [];
  private bufferCount: number = 0;
  /** By cell, and only as long as some cell has needed. */
  private readonly logicalTypes: (LogicalType | undefined)[] = [];
  private readonly bigs: (bigint | undefined)[] = [];

  /** Empties it for the next chunk, and gives back the memory that an unusually large one took. */
  reset(): void {
    this.release(0);
    for (let id = 0; id < this.bufferCount; id++) {
      this.buffers[id] = NO_BYTES;
      this.views[id] = undefined;
    }
    this.bufferCount = this.heldBytes = this.scratchUsed = 0;
    this.scratchId = NO_ID;
    if (this.scratch.length > MOST_KEPT_SCRATCH_BYTES) this.replaceScratch(0);
    if (Math.max(this.kinds.length, this.buffers.length) <= MOST_KEPT_CELLS) return;
    this.resize(FIRST_CELLS);
    this.buffers.length = this.views.length = this.logicalTypes.length = this.bigs.length = 0;
  }

  /** Adds a frame whose cells are all absent. */
  addFrame(root: Projection): Frame {
    const frame = this.used;
    const used = frame + root.frameSize;
    if (used > this.kinds.length) this.resize(Math.max(used, 2 * this.kinds.length));
    this.used = used;
    return frame;
  }

  /** Drops this frame and all later ones. */
  release(frame: Frame): void {
    const { kinds, used } = this;
    if (used - frame > FIRST_CELLS) kinds.fill(ABSENT, frame, used);
    else for (let cell = frame; cell < used; cell++) kinds[cell] = ABSENT;
    this.used = frame;
  }

  kindOf(cell: Cell): Kind {
    return (this.kinds[cell] & KIND_MASK) as Kind;
  }

  setNumber(cell: Cell, kind: Kind, number: number): void {
    this.kinds[cell] = kind;
    this.numbers[cell] = number;
  }

  setBig(cell: Cell, big: bigint): void {
    this.kinds[cell] = BIG_INTEGER;
    setAt(this.bigs, cell, big);
  }

  /** Call it after the value has been set. */
  setLogicalType(cell: Cell, logicalType: LogicalType | undefined): void {
    if (logicalType === undefined) return;
    this.kinds[cell] |= TYPED;
    setAt(this.logicalTypes, cell, logicalType);
  }

  /** Names a buffer for `setSpanIn` until the next `reset`. It must stay unchanged as long. */
  idOf(bytes: Buffer, view?: DataView): number {
    const last = this.bufferCount - 1;
    if (last >= 0 && this.buffers[last] === bytes) return last;
    this.buffers[last + 1] = bytes;
    this.views[last + 1] = view;
    return this.bufferCount++;
  }

  bufferOf(id: number): Buffer {
    return this.buffers[id];
  }

  viewOf(id: number): DataView {
    return this.views[id] ?? recentViews.of(this.buffers[id]);
  }

  setSpanIn(cell: Cell, kind: Kind, id: number, start: number, end: number): void {
    const { spans } = this;
    const at = SPAN_WORDS * cell;
    this.kinds[cell] = kind;
    spans[at + BUFFER] = id;
    spans[at + START] = start;
    spans[at + END] = end;
  }

  setSpan(cell: Cell, kind: Kind, bytes: Buffer, start: number, end: number): void {
    this.setSpanIn(cell, kind, this.idOf(bytes), start, end);
  }

  bufferIdOf(cell: Cell): number {
    return this.spans[SPAN_WORDS * cell + BUFFER];
  }

  spanStart(cell: Cell): number {
    return this.spans[SPAN_WORDS * cell + START];
  }

  spanLength(cell: Cell): number {
    return this.spans[SPAN_WORDS * cell + END] - this.spans[SPAN_WORDS * cell + START];
  }

  /** Makes room in `scratch`, and gives where it starts. `setScratch` then keeps what was written there. */
  reserve(length: number): number {
    if (this.scratchUsed + length > this.scratch.length)
      this.replaceScratch(Math.max(FIRST_SCRATCH_BYTES, length, 2 * this.scratch.length));
    return this.scratchUsed;
  }

  setScratch(cell: Cell, kind: Kind, end: number): void {
    if (this.scratchId === NO_ID) this.scratchId = this.idOf(this.scratch, this.scratchView);
    this.setSpanIn(cell, kind, this.scratchId, this.scratchUsed, end);
    this.heldBytes += end - this.scratchUsed;
    this.scratchUsed = end;
  }

  /** For bytes that their owner may reuse. */
  setCopy(cell: Cell, kind: Kind, bytes: Buffer, start: number, end: number): void {
    const at = this.reserve(end - start);
    copyBytes(recentViews.of(bytes), start, end - start, this.scratchView, at);
    this.setScratch(cell, kind, at + end - start);
  }

  setText(cell: Cell, text: string): void {
    const isShort = text.length <= SHORT_TEXT;
    const start = this.reserve(isShort ? 3 * text.length : Buffer.byteLength(text));
    const { scratch } = this;
    let length = 0;
    while (isShort && length < text.length && text.charCodeAt(length) < 0x80)
      scratch[start + length] = text.charCodeAt(length++);
    this.setScratch(cell, TEXT, start + (length === text.length ? length : scratch.write(text, start)));
  }

  /** Makes the cell an array or an object, with no children yet. */
  setContainer(cell: Cell, kind: Kind): void {
    this.kinds[cell] = kind;
    this.spans[SPAN_WORDS * cell + CHILD_COUNT] = 0;
  }

  /** Makes a frame of `each` the last child of a container. */
  addChild(parent: Cell, child: Frame, each: Projection): void {
    const { spans } = this;
    const at = SPAN_WORDS * parent;
    if (spans[at + CHILD_COUNT]++ === 0) spans[at + FIRST_CHILD] = child;
    else spans[SPAN_WORDS * spans[at + LAST_CHILD] + NEXT_SIBLING] = child;
    spans[at + LAST_CHILD] = child;
    this.numbers[parent] = each.frameSize;
  }

  /** Zero for a value that is no container. */
  childCount(parent: Cell): number {
    return this.kindOf(parent) < OBJECT ? 0 : this.spans[SPAN_WORDS * parent + CHILD_COUNT];
  }

  /** The child after `previous`, or the first one at index 0. */
  childAt(parent: Cell, index: number, previous: Frame): Frame {
    return this.spans[index === 0 ? SPAN_WORDS * parent + FIRST_CHILD : SPAN_WORDS * previous + NEXT_SIBLING];
  }

  children(parent: Cell): Frame[] {
    const frames: Frame[] = [];
    for (let index = 0, child = 0, count = this.childCount(parent); index < count; index++) {
      child = this.childAt(parent, index, child);
      frames.push(child);
    }
    return frames;
  }

  /** About how large the value is, counting only its projected parts. */
  byteLength(cell: Cell): number {
    const kind = this.kindOf(cell);
    if (kind < OBJECT) return kind >= DIGITS ? this.spanLength(cell) : 0;
    let sum = 0;
    for (const child of this.children(cell))
      for (let slot = 0; slot < this.numbers[cell]; slot++) sum += this.byteLength(child + slot);
    return sum;
  }

  /** Copies one value out. */
  load(cell: Cell, slot: Slot = new Slot()): Slot {
    const kind = this.kindOf(cell);
    slot.kind = kind;
    slot.number = this.numbers[cell];
    slot.logicalType = this.kinds[cell] === kind ? undefined : this.logicalTypes[cell];
    if (kind >= DIGITS && kind <= BYTES) {
      const { spans } = this;
      const at = SPAN_WORDS * cell;
      slot.setSpan(kind, this.buffers[spans[at + BUFFER]], spans[at + START], spans[at + END]);
    } else if (kind === BIG_INTEGER) {
      slot.big = this.bigs[cell] as bigint;
    }
    return slot;
  }

  /** Copies a scalar in. Its bytes must stay unchanged until the next `reset`. */
  store(cell: Cell, { kind, number, big, bytes, start, end, logicalType }: Slot): void {
    this.setNumber(cell, kind, number);
    if (kind >= DIGITS) this.setSpan(cell, kind, bytes, start, end);
    else if (kind === BIG_INTEGER) this.setBig(cell, big);
    this.setLogicalType(cell, logicalType);
  }

  private resize(capacity: number): void {
    const { kinds, numbers, spans, used } = this;
    this.kinds = new Uint8Array(capacity);
    this.numbers = new Float64Array(capacity);
    this.spans = new Int32Array(SPAN_WORDS * capacity);
    this.kinds.set(kinds.subarray(0, used));
    this.numbers.set(numbers.subarray(0, used));
    this.spans.set(spans.subarray(0, SPAN_WORDS * used));
  }

  private replaceScratch(length: number): void {
    this.scratch = Buffer.allocUnsafeSlow(length);
    this.scratchView = viewOf(this.scratch);
    this.scratchUsed = 0;
    this.scratchId = NO_ID;
  }
}

/** Leaves no holes, which would turn the array into a hash table. */
function setAt<Item>(items: (Item | undefined)[], index: number, item: Item): void {
  while (items.length <= index) items.push(undefined);
  items[index] = item;
}

/** The records of one payload. */
export class Frames {
  count: number = 0;
  private readonly frames: Frame[] = [];

  constructor(
    private readonly root: Projection,
    readonly cells: Cells = new Cells(),
  ) {}

  /** Starts the next payload's list. The frames so far stay in `cells`. */
  reset(): void {
    this.count = 0;
  }

  add(): Frame {
    const frame = this.cells.addFrame(this.root);
    this.frames[this.count++] = frame;
    return frame;
  }

  at(index: number): Frame {
    return this.frames[index];
  }
}
