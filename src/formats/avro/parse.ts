// avsc checks schemas and resolves their names. It forgets annotations, so those come from the JSON.

import type { ForSchemaOptions, Schema, Type, types } from 'avsc';
import { loadLibrary } from '../../core/library.ts';
import { type AnnotatedJson, annotationsOf } from './annotations.ts';
import type { AvroField, AvroType, Named, PrimitiveKind, RecordType } from './types.ts';

interface SchemaJson extends AnnotatedJson {
  readonly type: unknown;
  readonly name?: string;
  readonly namespace?: string | null;
  readonly aliases?: unknown;
  readonly default?: unknown;
  readonly symbols?: string[];
  readonly fields?: SchemaJson[];
  readonly items?: unknown;
  readonly values?: unknown;
}

const BUILT_IN = /^(null|boolean|int|long|float|double|bytes|string|record|error|enum|fixed|array|map)$/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Parses schemas in turn. Each may use the names that earlier ones define, or define them anew. */
export class SchemaParser {
  /** The package's lightest entry point, which leaves out its RPC and its file streams. */
  private readonly avsc: Pick<typeof import('avsc'), 'Type'> = loadLibrary('avsc/etc/browser/avsc-types');
  private readonly registry: Record<string, Type> = Object.create(null);
  private readonly sources: Map<Type, SchemaJson> = new Map();
  private readonly converted: Map<Type, AvroType> = new Map();
  private readonly outlines: WeakSet<object> = new WeakSet();

  parse(text: string): AvroType {
    const typeHook = (schema: Schema, options: ForSchemaOptions): Type | undefined =>
      this.build(schema, options);
    const options = { registry: this.registry, wrapUnions: true, omitRecordMethods: true, typeHook };
    return this.convert(this.avsc.Type.forSchema(JSON.parse(quoteLongIntegers(text)), options));
  }

  /** Shows avsc only the outline, since it refuses defaults and names that Java's producers register. */
  private build(schema: unknown, options: ForSchemaOptions): Type | undefined {
    const forSchema = (inner: unknown): Type => this.avsc.Type.forSchema(inner as Schema, options);
    if (typeof schema === 'string')
      return escapeName(schema) === schema ? undefined : forSchema(escapeName(schema));
    if (schema === undefined) throw new Error('a type is missing');
    if (Array.isArray(schema) || this.outlines.has(schema as object)) return undefined;
    const json = schema as SchemaJson;
    if (typeof json.type !== 'string' || !BUILT_IN.test(json.type)) return forSchema(json.type);
    const outline = outlineOf(json);
    this.outlines.add(outline);
    if (outline.name) {
      const namespace = outline.name.includes('.') ? '' : (outline.namespace ?? options.namespace);
      delete this.registry[namespace ? `${namespace}.${outline.name}` : outline.name];
    }
    const type = forSchema(outline);
    this.sources.set(type, json);
    return type;
  }

  private convert(type: Type): AvroType {
    const known = this.converted.get(type);
    if (known) return known;
    const json = this.sources.get(type) ?? { type: 'union' };
    if (json.type !== 'record' && json.type !== 'error') {
      const converted = this.convertOther(type, json);
      this.converted.set(type, converted);
      return converted;
    }
    const record: RecordType = {
      kind: 'record',
      ...namesOf(type, json),
      fields: [],
      ...annotationsOf('record', json),
    };
    this.converted.set(type, record);
    for (const [index, field] of (type as types.RecordType).fields.entries()) {
      record.fields.push(fieldOf(json.fields?.[index], field.name, this.convert(field.type)));
    }
    return record;
  }

  private convertOther(type: Type, json: SchemaJson): AvroType {
    switch (json.type) {
      case 'union':
        return {
          kind: 'union',
          branches: (type as types.WrappedUnionType).types.map((each) => this.convert(each)),
        };
      case 'array':
        return { kind: 'array', items: this.convert((type as types.ArrayType).itemsType) };
      case 'map':
        return { kind: 'map', values: this.convert((type as types.MapType).valuesType as Type) };
      case 'enum': {
        const symbols = json.symbols ?? [];
        return {
          kind: 'enum',
          ...namesOf(type, json),
          symbols,
          default: symbols.find((each) => each === json.default),
        };
      }
      case 'fixed':
        return {
          kind: 'fixed',
          ...namesOf(type, json),
          size: json.size ?? 0,
          ...annotationsOf('fixed', json),
        };
      default:
        return { kind: json.type as PrimitiveKind, ...annotationsOf(json.type as PrimitiveKind, json) };
    }
  }
}

function outlineOf(json: SchemaJson): SchemaJson {
  const { type, items, values, size, name, namespace } = json;
  if (!/^(record|error|enum|fixed)$/.test(String(type))) return { type, items, values };
  if (typeof name !== 'string') throw new Error(`a ${type} has no name`);
  return {
    type,
    size,
    name: escapeName(name),
    namespace: name.includes('.') || typeof namespace !== 'string' ? undefined : escapeName(namespace),
    symbols: json.symbols?.map(escapeName),
    fields: json.fields?.map((field) => ({ name: field.name && escapeName(field.name), type: field.type })),
  };
}

function namesOf(type: Type, json: SchemaJson): Named {
  return { name: unescapeName(type.name ?? ''), aliases: aliasesOf(json) };
}

function fieldOf(json: SchemaJson | undefined, escapedName: string, type: AvroType): AvroField {
  return { name: json?.name ?? escapedName, aliases: aliasesOf(json), type, default: json?.default };
}

function aliasesOf(json: SchemaJson | undefined): string[] {
  return Array.isArray(json?.aliases) ? json.aliases.map(String) : [];
}

/** Java allows any letter in a name, and for years allowed anything in a namespace. */
function escapeName(name: string): string {
  return name.replace(/[^\w.]|(?<=^|\.)\d/g, (character) => `_u${character.charCodeAt(0)}_`);
}

function unescapeName(name: string): string {
  return name.replace(/_u(\d+)_/g, (_, code) => String.fromCharCode(Number(code)));
}

/** Keeps a default such as 9223372036854775807 exact. */
function quoteLongIntegers(text: string): string {
  return text.replace(STRING_OR_NUMBER, (token) => (/^-?\d{16,}$/.test(token) ? `"${token}"` : token));
}
