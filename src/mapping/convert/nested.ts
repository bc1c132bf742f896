import { Kind, Slot } from '../../core/slots.ts';
import { type ColumnType, typeText } from '../../core/types.ts';
import type { ListColumn, MapColumn, UnionColumn } from '../../table/columns.ts';
import { Children, type SlotRef } from '../scope.ts';
import type { ConversionProblem, Converter } from './converter.ts';
import { describeSlot, spanEquals } from './spelling.ts';
import type { Value } from './value.ts';

export class ListConverter implements Converter<ListColumn> {
  private readonly children: Children;
  private readonly element: Value;

  constructor(ref: SlotRef, valueAt: (element: SlotRef) => Value) {
    this.children = new Children(ref, { members: false });
    this.element = valueAt(this.children.current);
  }

  append(slot: Slot, column: ListColumn): ConversionProblem {
    if (slot.kind !== Kind.Array) return 'is not an array; use type: json, or a union';
    const count = this.children.count;
    for (let index = 0; index < count; index++) {
      const element = this.children.select(index);
      const problem = this.element.appendTo(column.element);
      if (problem !== undefined) return `has ${describeSlot(element.load())} at [${index}], which ${problem}`;
    }
    column.end();
    return undefined;
  }
}

/** Up to this many names, comparing each pair is quicker than making strings of them. */
const FEW_NAMES = 24;

export class MapConverter implements Converter<MapColumn> {
  private readonly children: Children;
  private readonly name: SlotRef;
  private readonly value: Value;
  private readonly names: Slot[] = [];

  constructor(ref: SlotRef, valueAt: (member: SlotRef) => Value) {
    this.children = new Children(ref, { members: true });
    this.name = this.children.current.name();
    this.value = valueAt(this.children.current);
  }

  append(slot: Slot, column: MapColumn): ConversionProblem {
    if (slot.kind !== Kind.Object) return 'is not an object; use type: json, or a union';
    const { children, names } = this;
    const count = children.count;
    for (let index = 0; index < count; index++) {
      children.select(index);
      if (index === names.length) names.push(new Slot());
      this.name.cells.load(this.name.cell, names[index]);
    }
    const lastIndexes = count > FEW_NAMES ? this.lastIndexes(count) : undefined;

    for (let index = 0; index < count; index++) {
      const name = names[index];
      const member = children.select(index);
      // Of two members with one name the last counts, as it does for paths.
      if (lastIndexes ? !lastIndexes.has(index) : this.recurs(index, count)) continue;
      const problem = this.value.appendTo(column.values);
      if (problem !== undefined)
        return `has ${describeSlot(member.load())} at [${describeSlot(name)}], which ${problem}`;
      column.keys.append(name.bytes, name.start, name.end);
    }
    column.end();
    return undefined;
  }

  private lastIndexes(count: number): Set<number> {
    const byName = new Map<string, number>();
    for (let index = 0; index < count; index++) byName.set(this.names[index].text(), index);
    return new Set(byName.values());
  }

  private recurs(index: number, count: number): boolean {
    const { bytes, start, end } = this.names[index];
    for (let later = index + 1; later < count; later++)
      if (spanEquals(this.names[later], bytes, start, end)) return true;
    return false;
  }
}

type TypeNames = readonly ColumnType['name'][];

const TIME_TYPES: TypeNames = ['instant', 'date', 'time', 'duration'];
const NUMBER_TYPES: TypeNames = ['byte', 'short', 'int', 'long', 'float', 'double', 'decimal', ...TIME_TYPES];

/** The types that hold each kind of value as what it is. */
const NATURAL_TYPES: Readonly<Record<Kind, TypeNames>> = {
  [Kind.Absent]: [],
  [Kind.Null]: [],
  [Kind.Boolean]: ['boolean'],
  [Kind.Integer]: NUMBER_TYPES,
  [Kind.BigInteger]: NUMBER_TYPES,
  [Kind.Double]: NUMBER_TYPES,
  [Kind.Digits]: NUMBER_TYPES,
  [Kind.Text]: ['string', 'char', ...TIME_TYPES],
  [Kind.Bytes]: ['bytes'],
  [Kind.Object]: ['map'],
  [Kind.Array]: ['array'],
};

/** Takes the first member that accepts the value, trying its natural types before the others. */
export class UnionConverter implements Converter<UnionColumn> {
  private readonly members: readonly Converter[];
  private readonly orderByKind: readonly (readonly number[])[];
  private readonly orderForTimes: readonly number[];
  private readonly orderForDecimals: readonly number[];
  private readonly refusal: string;

  constructor(types: readonly ColumnType[], members: readonly Converter[]) {
    const preferring = (natural: TypeNames): number[] => {
      const rank = (index: number): number => (natural.includes(types[index].name) ? 0 : 1);
      return [...types.keys()].sort((left, right) => rank(left) - rank(right));
    };
    this.members = members;
    this.orderByKind = Object.values(NATURAL_TYPES).map(preferring);
    this.orderForTimes = preferring(TIME_TYPES);
    this.orderForDecimals = preferring(
      types.some(({ name }) => name === 'decimal') ? ['decimal'] : NUMBER_TYPES,
    );
    this.refusal = `is none of ${types.map(typeText).join(', ')}; add a type to the union, or use type: json`;
  }

  append(slot: Slot, column: UnionColumn): ConversionProblem {
    for (const index of this.orderFor(slot)) {
      const member = column.members[index];
      if (this.members[index].append(slot, member) === undefined) {
        column.end(index);
        return undefined;
      }
      member.truncate(member.length);
    }
    return this.refusal;
  }

  private orderFor({ kind, logicalType }: Slot): readonly number[] {
    if (logicalType === undefined || logicalType.is === 'float32') return this.orderByKind[kind];
    return logicalType.is === 'decimal' ? this.orderForDecimals : this.orderForTimes;
  }
}
