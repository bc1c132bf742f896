// A database may leave a large value out of a change that did not touch it. Debezium then sends a placeholder.
import type { Cell } from '../../core/cells.ts';
import { Kind, type Slot } from '../../core/slots.ts';
import type { ColumnType } from '../../core/types.ts';
import { hasSpan, spanEquals } from '../convert/spelling.ts';
import type { Path } from '../path.ts';
import type { PathResolver } from '../path-resolver.ts';
import { Children, type SlotRef } from '../scope.ts';
import type { MappingSpec } from '../spec.ts';

const TEXT = '__debezium_unavailable_value';
const BYTES: Buffer = Buffer.from(TEXT);
const MS_PER_DAY = 86_400_000;
/** For text, and for bytes under each `binary.handling.mode`. */
const WORDS: readonly string[] = [TEXT, BYTES.toString('base64'), BYTES.toString('hex')];
/** The version 3 UUID of the text. */
const UUID = 'b68a35a7-17ad-35b3-af2a-ae46edb4545a';
const HSTORE: Readonly<Record<string, string>> = { [TEXT]: TEXT };

/** By default an hstore is sent as JSON text. */
const SCALARS: readonly Buffer[] = [...WORDS, JSON.stringify(HSTORE)].map((text) => Buffer.from(text));
const ONLY_ELEMENTS: readonly Buffer[] = [...WORDS, UUID].map((text) => Buffer.from(text));
/** In an array of integers or dates, each byte of the text is an element. */
const JSON_TEXTS: readonly Buffer[] = [
  HSTORE,
  ...ONLY_ELEMENTS.map((element) => [element.toString()]),
  [...BYTES],
  [...BYTES].map((day) => new Date(day * MS_PER_DAY).toISOString().split('T')[0]),
].map((value) => Buffer.from(JSON.stringify(value)));

const LARGE_TYPES: readonly ColumnType['name'][] = [
  'string',
  'bytes',
  'decimal',
  'json',
  'array',
  'map',
  'union',
];

/** Other tables have no earlier value to keep, and store a placeholder as it came. */
export function hasPlaceholders({ envelope, table }: MappingSpec): boolean {
  return envelope === 'debezium' && table.kind === 'keyed';
}

/** Recognises the placeholder in one field of the source table's row. */
export class Placeholder {
  private readonly elements: Children | undefined;
  private readonly member: SlotRef | undefined;
  private readonly json: SlotRef | undefined;

  /** Looks at the field in the way that the type does, so that the decoder has little more to do. */
  private constructor(
    private readonly field: SlotRef,
    type: ColumnType['name'],
  ) {
    this.elements =
      type === 'array' || type === 'union' ? new Children(field, { members: false }) : undefined;
    this.member = type === 'map' || type === 'union' ? field.at(TEXT) : undefined;
    this.json = type === 'json' ? field.json() : undefined;
  }

  /** For the field that the path reads, whole or in part. Undefined if that cannot be a large one. */
  static at(path: Path, type: ColumnType['name'], resolver: PathResolver): Placeholder | undefined {
    const [name, ...inner] = stepsInRow(path) ?? [];
    if (name === undefined) return undefined;
    if (inner.length === 0)
      return LARGE_TYPES.includes(type) ? new Placeholder(resolver.refOf(path), type) : undefined;
    const field = resolver.refOf({ ...path, steps: path.steps.slice(0, -inner.length) });
    return new Placeholder(field, typeof inner[0] === 'string' ? 'map' : 'json');
  }

  /** A quick test that rules most values out. `cell` is where `ref` points in some row. */
  mayBeAt(ref: SlotRef, cell: Cell): boolean {
    const kind = ref.cells.kindOf(cell);
    if (ref !== this.field || kind >= Kind.Object) return true;
    return kind >= Kind.Digits && ref.cells.spanLength(cell) >= BYTES.length;
  }

  isPresent(): boolean {
    const { elements, member, json } = this;
    const slot = this.field.load();
    if (slot.kind < Kind.Object) return isAmong(slot, SCALARS);
    if (json !== undefined) return isAmong(json.load(), JSON_TEXTS);
    if (slot.kind === Kind.Object) return member !== undefined && isAmong(member.load(), SCALARS);
    if (elements?.count === 1) return isAmong(elements.select(0).load(), ONLY_ELEMENTS);
    return (
      elements?.count === BYTES.length &&
      BYTES.every((byte, index) => {
        const element = elements.select(index).load();
        return element.kind === Kind.Integer && element.number === byte;
      })
    );
  }
}

/** The steps from the source table's row on, if the path leads into it. */
export function stepsInRow({ root, steps }: Path): Path['steps'] | undefined {
  if (root === 'value') return steps;
  return root === 'envelope' && (steps[0] === 'after' || steps[0] === 'before') ? steps.slice(1) : undefined;
}

function isAmong(slot: Slot, spellings: readonly Buffer[]): boolean {
  if (!hasSpan(slot) || slot.end - slot.start < BYTES.length) return false;
  for (const spelling of spellings) if (spanEquals(slot, spelling)) return true;
  return false;
}
