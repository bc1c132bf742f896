// Compares a decoder's slots with those that the walk over plain values fills.
import fc from 'fast-check';
import { Kind } from '../../../src/core/slots.ts';
import { slotsOfValue } from '../../support/slots.ts';

export function shapesOver(names) {
  return fc.letrec((tie) => ({
    shape: fc.oneof({ maxDepth: 3 }, fc.record({ json: fc.boolean() }), {
      weight: 3,
      arbitrary: tie('branch'),
    }),
    branch: fc.record({
      json: fc.boolean(),
      fields: fc.dictionary(fc.constantFrom(...names), tie('shape'), { maxKeys: 4 }),
      elements: fc.array(tie('shape'), { maxLength: 2 }),
      each: fc.option(tie('shape'), { nil: undefined, freq: 2 }),
      members: fc.boolean(),
    }),
  })).branch;
}

function held(slot) {
  if (!slot || slot.kind === Kind.Absent) return undefined;
  if (slot.kind === Kind.Text || slot.kind === Kind.Bytes)
    return [slot.kind, slot.bytes.toString('latin1', slot.start, slot.end)];
  if (slot.kind === Kind.Integer || slot.kind === Kind.Double) return [slot.number, slot.logicalType];
  if (slot.kind === Kind.BigInteger) return slot.big;
  return { kind: slot.kind, flag: slot.kind === Kind.Boolean && slot.number };
}

export function snapshot(frame, projection) {
  const slot = frame[projection.slot];
  const count =
    projection.each && (slot.kind === Kind.Array || slot.kind === Kind.Object) ? slot.children.length : 0;
  return {
    held: [projection.slot, projection.jsonSlot, projection.nameSlot].map((index) => held(frame[index])),
    parts: [...projection.fields.values(), ...projection.elements.values()].map((part) =>
      snapshot(frame, part),
    ),
    children: Array.from({ length: count }, (_, index) => snapshot(slot.children.at(index), projection.each)),
  };
}

export function expectedSnapshot(value, projection) {
  return snapshot(slotsOfValue(value, projection), projection);
}

export const mutations = fc.array(fc.tuple(fc.nat(), fc.nat(255), fc.constantFrom('set', 'insert', 'drop')), {
  minLength: 1,
  maxLength: 3,
});

export function mutate(bytes, changes) {
  const list = [...bytes];
  for (const [place, byte, how] of changes) {
    list.splice(place % (list.length + 1), how === 'insert' ? 0 : 1, ...(how === 'drop' ? [] : [byte]));
  }
  return Buffer.from(list);
}
