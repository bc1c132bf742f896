// A schema is compiled to a flat list of steps, which one loop runs: no call for each field, and no generated code.
import type { Frame } from '../../core/cells.ts';
import { Kind, type LogicalType } from '../../core/slots.ts';
import type { ByteCursor, Read } from '../binary/cursor.ts';
import { NO_SUCH_BRANCH, readBoolean, readCount, readIndex, readInt } from './primitives.ts';
import { skipRun } from './skip.ts';

// Constants of this file, which V8 folds into its loops.
const { Null: NULL, Boolean: BOOLEAN, Integer: INTEGER, Double: DOUBLE, Text: TEXT, Object: OBJECT } = Kind;

const OP = {
  Text: 0,
  Long: 1,
  Double: 2,
  Int: 3,
  Boolean: 4,
  Float: 5,
  Enum: 6,
  Bytes: 7,
  Fixed: 8,
  Null: 9,
  /** Marks a record as present. Its fields are the next steps. */
  Object: 10,
  Skip: 11,
  Call: 12,
} as const;
export const Op = OP;
export type Op = (typeof Op)[keyof typeof Op];

const NONE = -1;

export class ReadStep {
  readonly slot: number;
  readonly logicalType: LogicalType | undefined;
  readonly size: number;
  readonly symbols: readonly Buffer[];
  readonly codes: readonly number[];
  readonly call: Read | undefined;
  /** For a union of null and one type: the byte that selects null, which is 0 or 2. */
  nullByte: number = NONE;
  /** How many further steps a null leaves out. */
  followers: number = 0;

  constructor(
    readonly op: Op,
    parts: Partial<Pick<ReadStep, 'slot' | 'logicalType' | 'size' | 'symbols' | 'codes' | 'call'>> = {},
  ) {
    this.slot = parts.slot ?? NONE;
    this.logicalType = parts.logicalType;
    this.size = parts.size ?? 0;
    this.symbols = parts.symbols ?? [];
    this.codes = parts.codes ?? [];
    this.call = parts.call;
  }
}

export function run(steps: readonly ReadStep[], cursor: ByteCursor, frame: Frame): void {
  const { cells, bytes } = cursor;
  for (let index = 0; index < steps.length; index++) {
    const step = steps[index];
    if (step.nullByte !== NONE) {
      const branch = bytes[cursor.at++];
      if (branch === step.nullByte) {
        if (step.slot !== NONE) cells.kinds[frame + step.slot] = NULL;
        index += step.followers;
        continue;
      }
      if (branch !== 2 - step.nullByte) throw cursor.malformed(NO_SUCH_BRANCH);
    }
    const op = step.op;
    if (op >= OP.Skip) {
      if (op === OP.Skip) skipRun(cursor, step.codes);
      else step.call?.(cursor, frame);
      continue;
    }
    const cell = frame + step.slot;
    switch (op) {
      case OP.Text:
        cursor.readText(cell, readCount(cursor));
        continue;
      case OP.Long:
        cursor.readZigzag(cell);
        break;
      case OP.Double:
        cells.setNumber(cell, DOUBLE, cursor.view.getFloat64(cursor.take(8), true));
        continue;
      case OP.Int:
        cells.setNumber(cell, INTEGER, readInt(cursor));
        break;
      case OP.Boolean:
        cells.setNumber(cell, BOOLEAN, readBoolean(cursor));
        continue;
      case OP.Float:
        cells.setNumber(cell, DOUBLE, cursor.view.getFloat32(cursor.take(4), true));
        break;
      case OP.Enum: {
        const symbol = step.symbols[readIndex(cursor, step.symbols.length, 'an enum has no such symbol')];
        cells.setSpan(cell, TEXT, symbol, 0, symbol.length);
        continue;
      }
      case OP.Bytes:
      case OP.Fixed:
        cursor.readBytes(cell, op === OP.Bytes ? readCount(cursor) : step.size);
        break;
      case OP.Object:
        cells.setContainer(cell, OBJECT);
        break;
      default:
        cells.kinds[cell] = NULL;
    }
    cells.setLogicalType(cell, step.logicalType);
  }
}
