import type { Limits } from '../../core/limits.ts';
import { Frames, Kind, Projection } from '../../core/slots.ts';
import { fillSlots } from '../values.ts';
import type { Read } from './cursor.ts';

/** Fills slots with a default, which takes no bytes. A scalar is converted only once. */
export function constantReader(value: unknown, projection: Projection, limits: Limits): Read {
  const alone = new Projection();
  const filled = new Frames(alone).add();
  fillSlots(value, alone, filled, limits);
  const { kind, number, big, bytes, start, end, logicalType } = filled[alone.slot];
  if (kind === Kind.Object || kind === Kind.Array)
    return (_, frame) => fillSlots(value, projection, frame, limits);
  return (_, frame) => {
    const slot = frame[projection.slot];
    slot.setSpan(kind, bytes, start, end);
    slot.number = number;
    slot.big = big;
    slot.logicalType = logicalType;
  };
}
