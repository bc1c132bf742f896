import type { ColumnType, TableKind } from '../core/types.ts';

/** How a column travels in uploads. */
export type Encoding =
  | { readonly name: 'auto' | 'plain' }
  /** With no `bits`, the narrowest index that fits. */
  | { readonly name: 'dictionary'; readonly bits?: 8 | 16 | 32 | 64 }
  | { readonly name: 'run_end'; readonly bits?: 16 | 32 };

export interface ColumnHeader {
  readonly name: string;
  readonly type: ColumnType;
  /** Absent means `auto`. */
  readonly encoding?: Encoding;
  /** How subscribers receive the column. */
  readonly export?: 'dictionary' | 'run_end' | 'map';
}

export interface TableHeader {
  readonly name: string;
  readonly kind: TableKind;
  /** Empty unless the table is keyed. */
  readonly keys: readonly string[];
  readonly columns: readonly ColumnHeader[];
}
