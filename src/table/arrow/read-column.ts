import { Type } from 'apache-arrow/fb/type';
import { type ColumnType, typeText } from '../../core/types.ts';
import { type Column, createColumn, type RepeatedColumn, type UnionColumn } from '../columns.ts';
import { type BodyReader, isNullIn } from './body-reader.ts';
import { plainField, type WireField } from './fields.ts';
import { readBinaryAsLists, readScalars } from './read-plain.ts';

/** Appends the body's next array to the column. */
export type ReadColumn = (body: BodyReader, column: Column) => void;

interface Dictionary {
  readonly read: ReadColumn;
  readonly values: Column;
}

function fits(field: WireField, type: ColumnType): boolean {
  const expected = plainField(field.name, type);
  if (field.type !== expected.type || field.coarse || field.sparse) return false;
  return field.type === Type.Date || (field.bits === expected.bits && !field.unsigned === !expected.unsigned);
}

function repeatedReader(readChildren: readonly ReadColumn[], isMap: boolean): ReadColumn {
  return (body, target): void => {
    const column = target as RepeatedColumn;
    const node = body.nextNode();
    const offsets = body.nextIntegers(node.length + 1);
    const base = column.children[0].length;
    // Deephaven gives the struct of a map's entries a wrong length, so it is only stepped over.
    if (isMap) body.nextNode();
    for (const [index, read] of readChildren.entries()) read(body, column.children[index]);
    for (let index = 0; index < node.length; index++)
      column.endAt(base + offsets[index + 1], isNullIn(node, index));
  };
}

function unionReader(readMembers: readonly ReadColumn[]): ReadColumn {
  return (body, target): void => {
    const column = target as UnionColumn;
    const length = body.nextLength();
    const memberOf = body.nextIntegers(length, 8);
    // Every writer that we meet uses each member's rows in order, so the offsets add nothing.
    body.nextBuffer();
    for (const [index, read] of readMembers.entries()) read(body, column.members[index]);
    for (const member of memberOf) column.end(member);
  };
}

function runEndReader(readValues: ReadColumn, type: ColumnType, bits: number | undefined): ReadColumn {
  const values = createColumn(type);
  return (body, column): void => {
    const runOf = new Int32Array(body.nextLength());
    const ends = body.nextIntegers(body.nextNode().length, bits);
    for (let run = 1; run < ends.length; run++) runOf.fill(run, ends[run - 1], ends[run]);
    values.clear();
    readValues(body, values);
    column.appendRows(values, runOf);
  };
}

function dictionaryReader(values: Column, bits: number): ReadColumn {
  return (body, column): void => {
    const node = body.nextNode();
    const indices = body.nextIntegers(node.length, bits);
    const nullRow = values.length;
    if (node.validity) values.appendNull();
    column.appendRows(
      values,
      node.validity ? indices.map((row, index) => (isNullIn(node, index) ? nullRow : row)) : indices,
    );
    values.truncate(nullRow);
  };
}

/** Builds the readers for the fields of one schema, and keeps their dictionaries. */
export class ColumnReaders {
  private readonly dictionaries: Map<number, Dictionary> = new Map();

  /** Undefined if the field does not hold that type. */
  compile(field: WireField, type: ColumnType): ReadColumn | undefined {
    const children = field.children ?? [];
    if (field.dictionary) {
      const { id, bits } = field.dictionary;
      const read = this.compile({ ...field, dictionary: undefined }, type);
      if (!read) return undefined;
      const dictionary = this.dictionaries.get(id) ?? { read, values: createColumn(type) };
      this.dictionaries.set(id, dictionary);
      return dictionaryReader(dictionary.values, bits);
    }
    if (field.type === Type.RunEndEncoded) {
      const read = this.compile(children[1], type);
      return read && runEndReader(read, type, children[0].bits);
    }
    if (field.type === Type.Binary && typeText(type) === 'byte[]') return readBinaryAsLists as ReadColumn;
    if (!fits(field, type)) return undefined;
    switch (type.name) {
      case 'array': {
        const reads = this.compileAll(children, [type.element]);
        return reads && repeatedReader(reads, false);
      }
      case 'map': {
        const reads = this.compileAll(children[0].children ?? [], [{ name: 'string' }, type.value]);
        return reads && repeatedReader(reads, true);
      }
      case 'union': {
        const reads = this.compileAll(children, type.members);
        return reads && unionReader(reads);
      }
      default:
        return (body, column): void => readScalars(body, field, column);
    }
  }

  readDictionary(id: number, isDelta: boolean, body: BodyReader): void {
    const dictionary = this.dictionaries.get(id);
    if (!isDelta) dictionary?.values.clear();
    dictionary?.read(body, dictionary.values);
  }

  private compileAll(fields: readonly WireField[], types: readonly ColumnType[]): ReadColumn[] | undefined {
    if (fields.length !== types.length) return undefined;
    const reads = fields.map((field, index) => this.compile(field, types[index]));
    return reads.every((read) => read !== undefined) ? reads : undefined;
  }
}
