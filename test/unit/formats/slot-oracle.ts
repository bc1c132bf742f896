import fc from 'fast-check';
import { Kind, Projection } from '../../../src/core/slots.ts';

/** Few names, so that wanted paths, documents and duplicates often meet. */
export const NAMES = [
  'a',
  'b',
  '',
  'é',
  'price',
  'a"b',
  'a rather long name 1',
  'a rather long name 2',
  '😀',
];

export const shapes = fc.letrec((tie) => ({
  leaf: fc.record({ json: fc.boolean() }),
  shape: fc.oneof(
    { maxDepth: 3 },
    tie('leaf'),
    fc.record({
      json: fc.boolean(),
      fields: fc.dictionary(fc.constantFrom(...NAMES), tie('shape'), { maxKeys: 5 }),
      elements: fc.array(tie('shape'), { maxLength: 2 }),
      each: fc.option(tie('shape'), { nil: undefined, freq: 2 }),
      members: fc.boolean(),
    }),
  ),
})).shape;

export function projectionOf(shape, projection = new Projection()) {
  if (shape.json) projection.json();
  for (const [name, field] of Object.entries(shape.fields ?? {})) projectionOf(field, projection.child(name));
  for (const [index, element] of (shape.elements ?? []).entries())
    projectionOf(element, projection.child(index));
  if (shape.each) projectionOf(shape.each, projection.repeat({ members: shape.members })).name();
  return projection;
}

function scalarIn(slot) {
  if (slot.kind === Kind.Absent) return undefined;
  if (slot.kind === Kind.Null) return null;
  if (slot.kind === Kind.Boolean) return slot.number === 1;
  if (slot.kind === Kind.Text) return slot.text();
  if (slot.kind === Kind.Object) return { is: 'object' };
  if (slot.kind === Kind.Array) return { is: 'array' };
  return slot.number;
}

/** What a frame holds, in the form of `expectedOf`. */
export function foundIn(frame, projection) {
  const slot = frame[projection.slot];
  const json = frame[projection.jsonSlot];
  const repeats = projection.each && (slot.kind === Kind.Array || slot.kind === Kind.Object);
  const children = Array.from({ length: repeats ? slot.children.length : 0 }, (_, index) => {
    const child = slot.children.at(index);
    return [scalarIn(child[projection.each.nameSlot]) ?? index, foundIn(child, projection.each)];
  });
  return {
    value: scalarIn(slot),
    json: json?.kind === Kind.Text ? JSON.parse(json.text()) : undefined,
    parts: [...projection.fields.values(), ...projection.elements.values()].map((part) =>
      foundIn(frame, part),
    ),
    children: children.sort(byName),
  };
}

export function expectedOf(value, projection) {
  const list = Array.isArray(value) ? value : undefined;
  const object = !list && typeof value === 'object' && value !== null ? value : undefined;
  const entries = list ? [...list.entries()] : Object.entries((projection.eachMember && object) || {});
  return {
    value: list ? { is: 'array' } : object ? { is: 'object' } : value,
    json: projection.jsonSlot === undefined ? undefined : (value ?? undefined),
    parts: [
      ...[...projection.fields].map(([name, field]) => expectedOf(object?.[name], field)),
      ...[...projection.elements].map(([index, element]) => expectedOf(list?.[index], element)),
    ],
    children: projection.each
      ? entries.map(([name, child]) => [name, expectedOf(child, projection.each)]).sort(byName)
      : [],
  };
}

/** JSON.parse moves names that look like integers to the front. */
function byName([a], [b]) {
  return a < b ? -1 : 1;
}

const space = fc.constantFrom('', '', '', ' ', '\n  ', '\r\n\t');
const escapeAll = (text) =>
  text.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
const quoted = (texts) =>
  fc.tuple(texts, fc.nat(4)).map(([text, style]) => (style ? JSON.stringify(text) : `"${escapeAll(text)}"`));
const spaced = (tokens) => fc.tuple(space, tokens, space).map((parts) => parts.join(''));

export const numberTexts = fc.oneof(
  fc.integer().map(String),
  fc.double({ noNaN: true, noDefaultInfinity: true }).map(String),
  fc.stringMatching(/^-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,22})?([eE][+-]?[0-9]{1,2})?$/),
);

/** JSON as text, with white space, escapes and duplicate names. */
export const documents = fc.letrec((tie) => ({
  value: spaced(
    fc.oneof(
      { maxDepth: 3 },
      fc.oneof(
        fc.constantFrom('null', 'true', 'false'),
        numberTexts,
        quoted(fc.string()),
        quoted(fc.string({ unit: 'binary' })),
      ),
      fc.array(tie('value'), { maxLength: 4 }).map((elements) => `[${elements}]`),
      { weight: 3, arbitrary: tie('object') },
    ),
  ),
  object: fc
    .array(fc.tuple(spaced(quoted(fc.constantFrom(...NAMES))), tie('value')), { maxLength: 6 })
    .map((members) => `{${members.map((member) => member.join(':'))}}`),
})).value;
