import type { Limits } from '../../core/limits.ts';
import { Frames, Kind, Want } from '../../core/slots.ts';
import { fillSlots } from '../values.ts';
import type { Read } from './cursor.ts';

/** Fills slots with a default, which takes no bytes. A scalar is converted only once. */
export function constantReader(value: unknown, want: Want, limits: Limits): Read {
  const alone = new Want();
  const filled = new Frames(alone).add();
  fillSlots(value, alone, filled, limits);
  const { kind, number, big, bytes, start, end, meaning } = filled[alone.slot];
  if (kind === Kind.Object || kind === Kind.Array) return (_, frame) => fillSlots(value, want, frame, limits);
  return (_, frame) => {
    const slot = frame[want.slot];
    slot.setSpan(kind, bytes, start, end);
    slot.number = number;
    slot.big = big;
    slot.meaning = meaning;
  };
}
