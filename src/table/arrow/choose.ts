import { type Column, ScalarColumn, StringColumn } from '../columns.ts';
import type { ColumnHeader } from '../header.ts';
import { DictionaryEncoder, distinctValues, internedValues } from './dictionary.ts';
import { type Encoder, PlainEncoder } from './encoder.ts';
import { RunEndEncoder } from './run-end.ts';

/** The encodings that the receiver accepts. */
export interface Accepted {
  readonly dictionary: boolean;
  readonly runEnd: boolean;
}

export interface Choice {
  readonly encoder: Encoder;
  readonly reason: string;
}

/** Below this, one more message costs the server more than an encoding saves. */
const MIN_ENCODED_ROWS: number = 256;

function plain(column: Column, reason: string): Choice {
  return { encoder: new PlainEncoder(column), reason };
}

function repeatsStrings(column: Column): column is StringColumn {
  return column instanceof StringColumn && column.repeatsValues;
}

function chooseFreely(header: ColumnHeader, column: ScalarColumn, id: number, accepted: Accepted): Choice {
  if (column.length < MIN_ENCODED_ROWS) return plain(column, 'few rows');
  if (!repeatsStrings(column)) return plain(column, 'no repetitive strings');
  if (!accepted.dictionary) return plain(column, 'the server lacks dictionaries');
  const encoder = new DictionaryEncoder(column, header.type, internedValues(column), id);
  return { encoder, reason: 'strings repeat' };
}

export function chooseEncoder(header: ColumnHeader, column: Column, id: number, accepted: Accepted): Choice {
  if (!(column instanceof ScalarColumn)) return plain(column, 'a nested type');
  const { encoding = { name: 'auto' }, type } = header;
  switch (encoding.name) {
    case 'auto':
      return chooseFreely(header, column, id, accepted);
    case 'plain':
      return plain(column, 'configured');
    case 'dictionary': {
      if (!accepted.dictionary) return plain(column, 'the server lacks dictionaries');
      const numbering = repeatsStrings(column) ? internedValues(column) : distinctValues(column);
      return {
        encoder: new DictionaryEncoder(column, type, numbering, id, encoding.bits),
        reason: 'configured',
      };
    }
    case 'run_end':
      if (!accepted.runEnd) return plain(column, 'the server lacks run-end encoding');
      return { encoder: new RunEndEncoder(column, type, encoding.bits), reason: 'configured' };
  }
}
