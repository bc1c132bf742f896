// Values that need more than reading: UUIDs, decimals that carry their own scale, and bytes with no length.
import type { Projection } from '../../core/slots.ts';
import type { Read } from '../binary/cursor.ts';
import { uuidText } from '../registry/framing.ts';
import { readCount, readInt } from './primitives.ts';
import type { AvroType } from './types.ts';

export function isVariableScaleDecimal(type: AvroType): boolean {
  if (type.special !== 'variable-scale-decimal' || type.kind !== 'record') return false;
  return type.fields.map((field) => field.type.kind).join() === 'int,bytes';
}

/** Undefined for a type that is read as its encoding says. */
export function specialReader(type: AvroType, { slot }: Projection): Read | undefined {
  if (type.special === 'uuid')
    return (cursor, frame) => cursor.cells.setText(frame + slot, uuidText(cursor.bytes, cursor.take(16)));
  if (type.special === 'rest-of-payload') {
    return (cursor, frame) => {
      cursor.readBytes(frame + slot, cursor.end - cursor.at);
      cursor.cells.setLogicalType(frame + slot, type.logicalType);
    };
  }
  if (type.special === 'big-decimal') {
    return (cursor, frame) => {
      const end = readCount(cursor) + cursor.at;
      cursor.readBytes(frame + slot, readCount(cursor));
      cursor.cells.setLogicalType(frame + slot, cursor.decimal(readInt(cursor)));
      if (cursor.at !== end) throw cursor.malformed('a big-decimal is not a number and a scale');
    };
  }
  if (!isVariableScaleDecimal(type)) return undefined;
  return (cursor, frame) => {
    const logicalType = cursor.decimal(readInt(cursor));
    cursor.readBytes(frame + slot, readCount(cursor));
    cursor.cells.setLogicalType(frame + slot, logicalType);
  };
}
