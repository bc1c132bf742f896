import type { LogicalType } from '../../core/slots.ts';

/** What a schema says about a value, beyond its encoding. */
export interface Annotations {
  readonly logicalType?: LogicalType;
  readonly special?: 'uuid' | 'iso-instant' | 'big-decimal' | 'variable-scale-decimal' | 'rest-of-payload';
}

export interface Named {
  /** The full name. */
  readonly name: string;
  readonly aliases: readonly string[];
}

export interface AvroField {
  readonly name: string;
  readonly aliases: readonly string[];
  readonly type: AvroType;
  /** As the schema's JSON has it. */
  readonly default?: unknown;
  /** The writer's name for a field that the reader has renamed. Paths may use either. */
  readonly formerName?: string;
}

export interface RecordType extends Named, Annotations {
  readonly kind: 'record';
  readonly fields: AvroField[];
}

export interface EnumType extends Named, Annotations {
  readonly kind: 'enum';
  readonly symbols: readonly string[];
  readonly default?: string;
}

export type PrimitiveKind = 'null' | 'boolean' | 'int' | 'long' | 'float' | 'double' | 'bytes' | 'string';

export type AvroType =
  | RecordType
  | EnumType
  | (Annotations &
      (
        | { readonly kind: PrimitiveKind }
        | ({ readonly kind: 'fixed'; readonly size: number } & Named)
        | { readonly kind: 'array'; readonly items: AvroType }
        | { readonly kind: 'map'; readonly values: AvroType }
        | { readonly kind: 'union'; readonly branches: readonly AvroType[] }
        /** A reader's default, as a plain value. It takes no bytes. */
        | { readonly kind: 'constant'; readonly value: unknown }
      ));
