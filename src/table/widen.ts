import { type ColumnType, typeText } from '../core/types.ts';
import type { Column, RepeatedColumn, UnionColumn } from './columns.ts';
import type { ColumnHeader } from './header.ts';
import type { Rows } from './rows.ts';

/** Appends a row that is not null to a column of another type. */
type CopyRow = (target: Column, source: Column, row: number) => void;

/** For each type, those that hold every one of its values exactly. */
const WIDER: Partial<Record<ColumnType['name'], readonly ColumnType['name'][]>> = {
  byte: ['short', 'int', 'long', 'float', 'double', 'decimal'],
  short: ['int', 'long', 'float', 'double', 'decimal'],
  int: ['long', 'double', 'decimal'],
  long: ['decimal'],
  float: ['double'],
  char: ['string'],
  json: ['string'],
  // Deephaven holds both as String, so the table fits without a reset and must get the same text back.
  string: ['json'],
};

function copyRange(copy: CopyRow, target: Column, source: Column, start: number, end: number): void {
  for (let row = start; row < end; row++) {
    if (source.isNull(row)) target.appendNull();
    else copy(target, source, row);
  }
}

function childrenCopier(copies: readonly (CopyRow | undefined)[]): CopyRow | undefined {
  if (!copies.every((copy) => copy !== undefined)) return undefined;
  return (target, source, row): void => {
    const { children, offsets } = source as RepeatedColumn;
    const repeated = target as RepeatedColumn;
    for (const [index, copy] of copies.entries()) {
      copyRange(copy, repeated.children[index], children[index], offsets[row], offsets[row + 1]);
    }
    repeated.end();
  };
}

function fromUnionCopier(members: readonly ColumnType[], to: ColumnType): CopyRow | undefined {
  const copies = members.map((member) => copier(member, to));
  if (!copies.every((copy) => copy !== undefined)) return undefined;
  return (target, source, row): void => {
    const union = source as UnionColumn;
    copies[union.memberOf[row]](target, union.members[union.memberOf[row]], union.memberRow[row]);
  };
}

function toUnionCopier(from: ColumnType, members: readonly ColumnType[]): CopyRow | undefined {
  const same = members.findIndex((member) => typeText(member) === typeText(from));
  const index = same >= 0 ? same : members.findIndex((member) => copier(from, member));
  const copy = index >= 0 ? copier(from, members[index]) : undefined;
  if (!copy) return undefined;
  return (target, source, row): void => {
    const union = target as UnionColumn;
    copy(union.members[index], source, row);
    union.end(index);
  };
}

function copier(from: ColumnType, to: ColumnType): CopyRow | undefined {
  if (typeText(from) === typeText(to)) return (target, source, row): void => target.appendFrom(source, row);
  if (from.name === 'union') return fromUnionCopier(from.members, to);
  if (to.name === 'union') return toUnionCopier(from, to.members);
  if (from.name === 'array' && to.name === 'array') return childrenCopier([copier(from.element, to.element)]);
  if (from.name === 'map' && to.name === 'map') {
    return childrenCopier([copier({ name: 'string' }, { name: 'string' }), copier(from.value, to.value)]);
  }
  if (!WIDER[from.name]?.includes(to.name)) return undefined;
  return (target, source, row): void => target.appendValue(source.get(row));
}

/** Whether every value of one type is also a value of the other. */
export function canWiden(from: ColumnType, to: ColumnType): boolean {
  return copier(from, to) !== undefined;
}

/** Makes a function that appends rows to rows of other columns: matched by name, widened, and null if missing. */
export function rowsCopier(
  from: readonly ColumnHeader[],
  to: readonly ColumnHeader[],
): (target: Rows, source: Rows) => void {
  const indexOf = new Map(from.map(({ name }, index) => [name, index]));
  const copies = to.map(({ name, type }): ((target: Column, source: Rows) => void) => {
    const index = indexOf.get(name);
    if (index === undefined) {
      return (target, source): void => {
        for (let count = source.length; count > 0; count--) target.appendNull();
      };
    }
    if (typeText(from[index].type) === typeText(type)) {
      return (target, source): void => target.appendRange(source.columns[index], 0, source.length);
    }
    const copy = copier(from[index].type, type);
    if (!copy) throw new TypeError(`Column ${name} cannot become ${typeText(type)}`);
    return (target, source): void => copyRange(copy, target, source.columns[index], 0, source.length);
  });
  return (target, source): void => {
    for (let index = 0; index < copies.length; index++) copies[index](target.columns[index], source);
  };
}
