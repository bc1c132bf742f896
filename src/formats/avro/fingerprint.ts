// avsc offers only the hashes of node:crypto, and the single-object encoding uses Avro's own.
import type { AvroType } from './types.ts';

const POLYNOMIAL = 0xc15d213aa4d7a795n;

/** CRC-64-AVRO of the schema's Parsing Canonical Form, in the byte order of a message. */
export function fingerprint(type: AvroType): Buffer {
  let crc = POLYNOMIAL;
  for (const byte of Buffer.from(JSON.stringify(canonicalForm(type, new Set())))) {
    crc ^= BigInt(byte);
    for (let bit = 0; bit < 8; bit++) crc = (crc >> 1n) ^ (POLYNOMIAL * (crc & 1n));
  }
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(crc);
  return bytes;
}

function canonicalForm(type: AvroType, defined: Set<string>): unknown {
  if ('name' in type) {
    if (defined.has(type.name)) return type.name;
    defined.add(type.name);
  }
  switch (type.kind) {
    case 'record': {
      const fields = type.fields.map((field) => ({
        name: field.name,
        type: canonicalForm(field.type, defined),
      }));
      return { name: type.name, type: 'record', fields };
    }
    case 'enum':
      return { name: type.name, type: 'enum', symbols: type.symbols };
    case 'fixed':
      return { name: type.name, type: 'fixed', size: type.size };
    case 'array':
      return { type: 'array', items: canonicalForm(type.items, defined) };
    case 'map':
      return { type: 'map', values: canonicalForm(type.values, defined) };
    case 'union':
      return type.branches.map((branch) => canonicalForm(branch, defined));
    default:
      return type.kind;
  }
}
