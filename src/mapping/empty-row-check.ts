import { BadMessage } from '../core/errors.ts';
import { Kind, type Slot } from '../core/slots.ts';
import type { MessageCondition } from './condition.ts';
import { describeSlot, isScalar } from './convert/spelling.ts';
import { type MappedField, readsRecord } from './field.ts';
import { type Path, pathText } from './path.ts';
import { type PathResolver, ReadStage } from './path-resolver.ts';
import type { SlotRef } from './scope.ts';

const SHOWN_PATHS = 3;

interface Reading {
  readonly field: MappedField;
  readonly path: Path;
  readonly ref: SlotRef;
}

/** Tells whether a message is meant for this table, so that no row of nulls comes from one that is not. */
export class EmptyRowCheck {
  private readonly conditional: readonly MappedField[];
  /** For each of `conditional`, the part of its `when` that needs no value. */
  private readonly earlyWhens: readonly (MessageCondition | undefined)[];
  private readonly readings: readonly Reading[];
  /** If one of these is present, a row is written although no `when` holds. */
  private readonly unconditional: readonly Reading[];
  /** The record, and the item if columns read only its parts. */
  private readonly value: SlotRef;
  private readonly item: SlotRef | undefined;

  constructor(fields: readonly MappedField[], resolver: PathResolver, version: string | undefined) {
    this.conditional = fields.filter((field) => field.when);
    this.earlyWhens = this.conditional.map((field) => field.when?.within(ReadStage.Message, ReadStage.Key));
    this.readings = fields.flatMap((field) =>
      field.paths.flatMap((path, index) =>
        readsRecord(path) ? [{ field, path, ref: field.values[index].ref }] : [],
      ),
    );
    this.unconditional = this.readings.filter(
      ({ field }) => !field.when && !field.isKey && field.name !== version,
    );
    const itemPaths = this.readings.filter(({ path }) => path.root === 'item');
    this.value = resolver.decoder.envelope.value.root;
    this.item =
      itemPaths.length > 0 && itemPaths.every(({ path }) => path.steps.length > 0)
        ? resolver.explode?.item
        : undefined;
  }

  /** Whether the topic, headers and key already show that no `when` can hold, and that nothing else counts. */
  rulesOut(): boolean {
    if (this.conditional.length === 0 || this.unconditional.length > 0) return false;
    for (const when of this.earlyWhens) if (when === undefined || when.holds()) return false;
    return true;
  }

  /** For a message with no value: makes active the columns whose `when` names it, and tells whether there are any. */
  activateEarly(): boolean {
    for (const [index, field] of this.conditional.entries())
      field.isActive = this.earlyWhens[index]?.holds() ?? false;
    return this.conditional.some((field) => field.isActive);
  }

  /** Decides each column's `when`. False if the row is to be skipped. */
  activate(): boolean {
    if (this.conditional.length === 0) return true;
    let isAnyActive = false;
    for (const field of this.conditional) {
      field.isActive = field.when?.holds() ?? true;
      isAnyActive ||= field.isActive;
    }
    return isAnyActive || hasContent(this.unconditional);
  }

  /** Refuses a record in which the columns find nothing. */
  check(): BadMessage | undefined {
    const { item } = this;
    if (item !== undefined && isScalar(item)) return hasNoFields('item', item.load());
    return hasContent(this.readings) ? undefined : this.explainEmpty();
  }

  private explainEmpty(): BadMessage | undefined {
    const active = this.readings.filter(({ field }) => field.isActive);
    if (active.length === 0) return undefined;
    const value = this.value.load();
    if (isScalar(value)) return hasNoFields('value', value);
    const expectsObject = active.every(
      ({ path }) => path.root === 'value' && typeof path.steps[0] === 'string',
    );
    if (value.kind === Kind.Array && expectsObject) {
      return new BadMessage(
        'value is an array; for one row from each element, set explode: value and use item paths',
      );
    }
    // Protobuf and its like leave out every field that has its default.
    const fillsItself = ({ field }: Reading): boolean =>
      field.fallback !== undefined || field.firstPresent(ReadStage.Item) !== undefined;
    if (value.kind >= Kind.Object && active.every(fillsItself)) return undefined;
    const paths = active.slice(0, SHOWN_PATHS).map(({ path }) => pathText(path));
    if (active.length > SHOWN_PATHS) paths.push('…');
    return new BadMessage(
      `the message has none of the mapped fields (${paths.join(', ')}); correct from or envelope, or skip such messages with where`,
    );
  }
}

function hasContent(readings: readonly Reading[]): boolean {
  for (let index = 0; index < readings.length; index++) {
    const { field, ref } = readings[index];
    if (ref.kind !== Kind.Absent && field.isActive) return true;
  }
  return false;
}

function hasNoFields(root: string, slot: Slot): BadMessage {
  const shown = describeSlot(slot);
  if (slot.kind === Kind.Text && /^"(\\[nrt]| )*[{[]/.test(shown)) {
    return new BadMessage(
      `${root} is ${shown}, which is JSON inside a string; encode it only once, and read it with format: json`,
    );
  }
  return new BadMessage(
    `${root} is ${shown}, which has none of the mapped fields; for a bare value, use from: ${root}`,
  );
}
