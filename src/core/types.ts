export const TABLE_KINDS = ['keyed', 'append', 'blink'] as const;
export type TableKind = (typeof TABLE_KINDS)[number];

export const SCALAR_TYPES = [
  'string',
  'boolean',
  'byte',
  'short',
  'int',
  'long',
  'float',
  'double',
  'char',
  'decimal',
  'instant',
  'date',
  'time',
  'duration',
  'bytes',
  'json',
] as const;
export type ScalarName = (typeof SCALAR_TYPES)[number];

export type ColumnType =
  | { readonly name: ScalarName }
  | { readonly name: 'array'; readonly element: ColumnType }
  | { readonly name: 'map'; readonly value: ColumnType }
  | { readonly name: 'union'; readonly members: readonly ColumnType[] };

/** Spells a type as the config does. */
export function typeText(type: ColumnType): string {
  switch (type.name) {
    case 'array':
      return `${typeText(type.element)}[]`;
    case 'map':
      return `map<string, ${typeText(type.value)}>`;
    case 'union':
      return `union<${type.members.map(typeText).join(', ')}>`;
    default:
      return type.name;
  }
}

/** Whether the type, or a part of it at any depth, is the named one. */
export function holdsType(type: ColumnType, name: ColumnType['name']): boolean {
  if (type.name === name) return true;
  if (type.name === 'union') return type.members.some((member) => holdsType(member, name));
  if (type.name === 'array') return holdsType(type.element, name);
  return type.name === 'map' && holdsType(type.value, name);
}

/** A number that is kept as decimal text, because a double would change it: `1.10`, `9007199254740993`. */
export class Numeral {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}
