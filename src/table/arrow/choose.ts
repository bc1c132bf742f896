import { type Column, ScalarColumn, StringColumn } from '../columns.ts';
import type { ColumnHeader } from '../header.ts';
import { DictionaryEncoder, distinctValues, internedValues } from './dictionary.ts';
import { type Encoder, MarkedNullsEncoder, PlainEncoder } from './encoder.ts';
import { findRuns, RunEndEncoder } from './run-end.ts';

/** What the receiver accepts. */
export interface Accepted {
  readonly dictionary: boolean;
  readonly runEnd: boolean;
  /** False for a receiver that does not know Deephaven's null markers, and needs a bitmap for every null. */
  readonly nullMarkers?: boolean;
}

export interface Choice {
  readonly encoder: Encoder;
  readonly reason: string;
}

/** Below this, an encoding's fixed cost outweighs what it saves the server. */
const MIN_ENCODED_ROWS: number = 512;
const MIN_AVERAGE_RUN: number = 32;
/** The types that the server stores as they arrive. */
const PRIMITIVES: ReadonlySet<string> = new Set(['byte', 'short', 'char', 'int', 'long', 'float', 'double']);

function repeatsStrings(column: Column): column is StringColumn {
  if (!(column instanceof StringColumn)) return false;
  return column.repeatsValues;
}

/** Whether a server that accepts dictionaries gets each of the column's strings once, however many rows have it. */
export function sharesStrings({ encoding }: ColumnHeader, column: Column): boolean {
  const name = encoding?.name ?? 'auto';
  const isEncoded = name === 'dictionary' || (name === 'auto' && column.length >= MIN_ENCODED_ROWS);
  return isEncoded && repeatsStrings(column);
}

/** The encoding that costs the server least, or why that is the plain one. */
function chooseFreely(
  { type }: ColumnHeader,
  column: ScalarColumn,
  id: number,
  accepted: Accepted,
): Choice | string {
  if (column.length < MIN_ENCODED_ROWS) return 'few rows';
  // Narrower values cost the server too little to be worth the search.
  const runs = accepted.runEnd && column.rowBytes >= 4 && findRuns(column, MIN_AVERAGE_RUN);
  if (runs) return { encoder: new RunEndEncoder(column, type, runs), reason: 'long runs of equal values' };
  if (!repeatsStrings(column)) return 'neither long runs nor repeated strings';
  if (!accepted.dictionary) return 'the server lacks dictionaries';
  return {
    encoder: new DictionaryEncoder(column, type, internedValues(column), id),
    reason: 'repeated strings',
  };
}

function chooseEncoded(
  header: ColumnHeader,
  column: Column,
  id: number,
  accepted: Accepted,
): Choice | string {
  if (!(column instanceof ScalarColumn)) return 'a nested type';
  const { encoding, type } = header;
  switch (encoding?.name) {
    case 'plain':
      return 'configured';
    case 'dictionary': {
      if (!accepted.dictionary) return 'the server lacks dictionaries';
      const numbering = repeatsStrings(column) ? internedValues(column) : distinctValues(column);
      return {
        encoder: new DictionaryEncoder(column, type, numbering, id, encoding.bits),
        reason: 'configured',
      };
    }
    case 'run_end': {
      const runs = accepted.runEnd && findRuns(column, 0);
      if (!runs) return 'the server lacks run-end encoding';
      return { encoder: new RunEndEncoder(column, type, runs, encoding.bits), reason: 'configured' };
    }
    default:
      return chooseFreely(header, column, id, accepted);
  }
}

export function chooseEncoder(header: ColumnHeader, column: Column, id: number, accepted: Accepted): Choice {
  const choice = chooseEncoded(header, column, id, accepted);
  if (typeof choice !== 'string') return choice;
  const usesMarkers = accepted.nullMarkers !== false && PRIMITIVES.has(header.type.name);
  return { encoder: usesMarkers ? new MarkedNullsEncoder(column) : new PlainEncoder(column), reason: choice };
}
