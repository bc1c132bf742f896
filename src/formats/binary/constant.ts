import { Cells } from '../../core/cells.ts';
import type { Limits } from '../../core/limits.ts';
import { Kind, Projection } from '../../core/slots.ts';
import { fillCells } from '../values.ts';
import type { Read } from './cursor.ts';

/** Fills cells with a default, which takes no bytes. A scalar is converted only once. */
export function constantReader(value: unknown, projection: Projection, limits: Limits): Read {
  const alone = new Projection();
  const own = new Cells();
  const cell = own.addFrame(alone);
  fillCells(value, alone, own, cell, limits);
  const scalar = own.load(cell);
  if (scalar.kind >= Kind.Object)
    return ({ cells }, frame) => fillCells(value, projection, cells, frame, limits);
  return ({ cells }, frame) => cells.store(frame + projection.slot, scalar);
}
