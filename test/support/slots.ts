import { Cells } from '../../src/core/cells.ts';
import { DEFAULT_LIMITS } from '../../src/core/limits.ts';
import { fillCells } from '../../src/formats/values.ts';

/** Copies a frame out as an array of slots, with `children` on each repeated one. */
export function slotsOf(cells: Cells, frame: number, root) {
  const slots = Array.from({ length: root.frameSize }, (_, index) => cells.load(frame + index));
  const addChildren = ({ slot, each, fields, elements }) => {
    if (each) slots[slot].children = cells.children(frame + slot).map((child) => slotsOf(cells, child, each));
    for (const part of [...fields.values(), ...elements.values()]) addChildren(part);
  };
  addChildren(root);
  return slots;
}

export function slotsOfValue(value, projection) {
  const cells = new Cells();
  const frame = cells.addFrame(projection);
  fillCells(value, projection, cells, frame, DEFAULT_LIMITS);
  return slotsOf(cells, frame, projection);
}
