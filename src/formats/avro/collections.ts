// Arrays and maps, which are written as blocks of items.
import { Kind, Projection, Slot } from '../../core/slots.ts';
import type { ByteCursor, Read } from '../binary/cursor.ts';
import { readCount, readInt } from './primitives.ts';
import { type ReadStep, run } from './steps.ts';

/** The steps that read an item as `projection` asks, or skip it. */
type ItemSteps = (projection: Projection | undefined) => readonly ReadStep[];

/** Gives the number of items in the next block, or 0 after the last. */
function readBlockCount(cursor: ByteCursor, itemsTakeBytes: boolean): number {
  const signed = readInt(cursor);
  // A negative count is followed by the block's size.
  if (signed < 0) cursor.skipVarint();
  const count = Math.abs(signed);
  if ((itemsTakeBytes ? count : 0) > cursor.end - cursor.at) throw cursor.cutOff();
  return count;
}

/** `width` is the size of every item, when they are all alike. */
export function arrayReader(
  projection: Projection | undefined,
  itemSteps: ItemSteps,
  width: number | undefined,
): Read {
  const skip = itemSteps(undefined);
  const each = projection?.each && itemSteps(projection.each);
  const picks = [...(projection?.elements ?? [])]
    .map(([index, element]) => ({ index, steps: itemSteps(element) }))
    .sort((left, right) => left.index - right.index);
  return (cursor, frame) => {
    cursor.descend();
    const { cells, budget } = cursor;
    if (projection) cells.setContainer(frame + projection.slot, Kind.Array);
    let index = 0;
    let nextPick = 0;
    for (
      let left = readBlockCount(cursor, width !== 0);
      left > 0;
      left ||= readBlockCount(cursor, width !== 0)
    ) {
      const start = cursor.at;
      const pickIndex = nextPick < picks.length ? picks[nextPick].index : Number.POSITIVE_INFINITY;
      let passed = 1;
      if (each && projection?.each)
        run(each, cursor, budget.addChild(cells, frame + projection.slot, projection.each));
      if (index === pickIndex) {
        cursor.at = start;
        run(picks[nextPick++].steps, cursor, frame);
      } else if (!each && width !== undefined) {
        // In one go, because a few bytes can announce billions of items that take none.
        passed = Math.min(left, pickIndex - index);
        cursor.take(passed * width);
      } else if (!each) {
        run(skip, cursor, frame);
      }
      index += passed;
      left -= passed;
    }
    cursor.depth--;
  };
}

export function mapReader(projection: Projection | undefined, itemSteps: ItemSteps): Read {
  const skip = itemSteps(undefined);
  const each = projection?.eachMember ? itemSteps(projection.each) : undefined;
  const nameSlot = projection?.each?.nameSlot;
  const picks = new Map([...(projection?.fields ?? [])].map(([name, member]) => [name, itemSteps(member)]));
  const key = new Slot();
  return (cursor, frame) => {
    cursor.descend();
    const { cells, budget } = cursor;
    if (projection) cells.setContainer(frame + projection.slot, Kind.Object);
    for (let left = readBlockCount(cursor, true); left > 0; left = left - 1 || readBlockCount(cursor, true)) {
      if (each || picks.size > 0) readKey(cursor, key);
      else cursor.take(readCount(cursor));
      const pick = picks.size > 0 ? picks.get(key.text()) : undefined;
      const start = cursor.at;
      if (each && projection?.each) {
        const child = budget.addChild(cells, frame + projection.slot, projection.each);
        if (nameSlot !== undefined) cells.store(child + nameSlot, key);
        run(each, cursor, child);
      }
      if (pick || !each) {
        cursor.at = start;
        run(pick ?? skip, cursor, frame);
      }
    }
    cursor.depth--;
  };
}

const KEY: Projection = new Projection();

function readKey(cursor: ByteCursor, key: Slot): void {
  const { cells } = cursor;
  const cell = cells.addFrame(KEY);
  cursor.readText(cell, readCount(cursor));
  cells.load(cell, key);
  cells.release(cell);
}
