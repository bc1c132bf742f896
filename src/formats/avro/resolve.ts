import { PairMemo } from '../binary/memo.ts';
import { defaultOf } from './defaults.ts';
import type { AvroField, AvroType, EnumType, Named, RecordType } from './types.ts';

const PROMOTIONS: Readonly<Record<string, readonly AvroType['kind'][]>> = {
  int: ['long', 'float', 'double'],
  long: ['float', 'double'],
  float: ['double'],
  string: ['bytes'],
  bytes: ['string'],
};

/** Kept for one resolution only, since a failure leaves some of them half filled. */
type Resolved = PairMemo<RecordType, RecordType, RecordType>;

/**
 * The writer's encoding under the reader's names, with the reader's defaults added.
 * Nothing is hidden or refused: what the reader lacks stays as it was written, for the columns to judge.
 * Numbers stay exact for the same reason, and are widened by the column.
 */
export function resolve(
  writer: AvroType,
  readerOrUnion: AvroType,
  records: Resolved = new PairMemo(),
): AvroType {
  if (writer === readerOrUnion) return writer;
  if (writer.kind === 'union') {
    return {
      kind: 'union',
      branches: writer.branches.map((branch) => resolve(branch, readerOrUnion, records)),
    };
  }
  const reader = counterpart(writer, readerOrUnion);
  if (!reader) return writer;
  if (writer.kind === 'record') return resolveRecord(writer, reader as RecordType, records);
  if (writer.kind === 'enum') return resolveEnum(writer, reader as EnumType);
  if (writer.kind === 'array' && reader.kind === 'array') {
    return { kind: 'array', items: resolve(writer.items, reader.items, records) };
  }
  if (writer.kind === 'map' && reader.kind === 'map') {
    return { kind: 'map', values: resolve(writer.values, reader.values, records) };
  }
  // The writer's unit or scale is the true one.
  if (writer.logicalType || writer.special || reader.kind === 'float') return writer;
  if (writer.kind === 'bytes' || writer.kind === 'string') return reader;
  return { ...writer, logicalType: reader.logicalType };
}

export function sameName(writer: Named, reader: Named): boolean {
  const short = (name: string): string => name.slice(name.lastIndexOf('.') + 1);
  return [reader.name, ...reader.aliases].some((name) => short(name) === short(writer.name));
}

function counterpart(writer: AvroType, reader: AvroType): AvroType | undefined {
  const branches = reader.kind === 'union' ? reader.branches : [reader];
  const alike = branches.filter((branch) => branch.kind === writer.kind);
  if (reader.kind === 'union' && 'name' in writer) {
    const named = alike as (AvroType & Named)[];
    return named.find(({ name }) => name === writer.name) ?? named.find((branch) => sameName(writer, branch));
  }
  return alike[0] ?? branches.find((branch) => PROMOTIONS[writer.kind]?.includes(branch.kind));
}

function resolveEnum(writer: EnumType, reader: EnumType): EnumType {
  const known = new Set(reader.symbols);
  return {
    ...writer,
    symbols: writer.symbols.map((symbol) => (known.has(symbol) ? symbol : (reader.default ?? symbol))),
  };
}

function resolveRecord(writer: RecordType, reader: RecordType, records: Resolved): RecordType {
  const addFields = ({ fields }: RecordType): void => {
    const written = new Set(writer.fields.map((field) => field.name));
    const byName = new Map(reader.fields.map((field) => [field.name, field]));
    const unwritten = new Set(reader.fields.filter((field) => !written.has(field.name)));
    for (const field of writer.fields) {
      const match =
        byName.get(field.name) ?? [...unwritten].find(({ aliases }) => aliases.includes(field.name));
      fields.push(match ? resolveField(field, match, records) : field);
      if (match) unwritten.delete(match);
    }
    for (const field of unwritten) {
      const value = defaultOf(field);
      if (value !== undefined) fields.push({ ...field, type: { kind: 'constant', value } });
    }
  };
  return records.get(writer, reader, () => ({ ...writer, fields: [] }), addFields);
}

function resolveField(writer: AvroField, reader: AvroField, records: Resolved): AvroField {
  const formerName = writer.name === reader.name ? undefined : writer.name;
  return { ...reader, type: resolve(writer.type, reader.type, records), formerName };
}
