import type { Cell, Cells } from '../../core/cells.ts';
import { Kind, Projection } from '../../core/slots.ts';

/** The first cells of every chunk stand for no value, for null, and for a row that no converter's loop takes. */
const STAND_INS: Projection = new Projection();
export const ABSENT_CELL: Cell = STAND_INS.slot;
export const NULL_CELL: Cell = STAND_INS.child('null').slot;
export const OTHER_CELL: Cell = STAND_INS.child('other').slot;

/** The cells must be empty. */
export function addStandIns(cells: Cells): void {
  cells.addFrame(STAND_INS);
  cells.kinds[NULL_CELL] = Kind.Null;
  cells.setContainer(OTHER_CELL, Kind.Object);
}

/** The values of one column in `count` rows. Row `index` has the cell `frames[index] + slot`. */
export class Selection {
  frames: Int32Array = new Int32Array(0);
  slot: number = 0;
  count: number = 0;
  /** One bit for each kind that simply gives null. */
  private readonly nullKinds: number;

  constructor(
    readonly cells: Cells,
    takesNull: boolean,
    takesAbsent: boolean,
  ) {
    this.nullKinds = (takesNull ? 1 << Kind.Null : 0) | (takesAbsent ? 1 << Kind.Absent : 0);
  }

  set(frames: Int32Array, slot: number, count: number): void {
    this.frames = frames;
    this.slot = slot;
    this.count = count;
  }

  givesNull(kind: number): boolean {
    return ((this.nullKinds >> kind) & 1) === 1;
  }
}
