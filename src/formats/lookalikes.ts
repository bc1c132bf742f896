import type { Span } from '../core/message.ts';

const SIGNATURES: readonly (readonly [start: readonly number[], advice: string])[] = [
  [[0xc3, 0x01], 'single-object Avro; set format: avro, with framing: single_object'],
  [[0x4f, 0x62, 0x6a, 0x01], 'an Avro container; set format: avro, with framing: container'],
  [[0x1f, 0x8b], 'gzip; have the producer set the header content-encoding: gzip'],
  [[0x28, 0xb5, 0x2f, 0xfd], 'zstd; have the producer send it uncompressed'],
];

const REGISTRY_FRAME_BYTES = 5;
const JSON_OPENERS = Buffer.from('{["');
const UTF16_ADVICE = 'UTF-16; have the producer send UTF-8';

/** What the bytes look like, and the setting that reads them, if they bear another format's mark. */
export function binaryLookalike(payload: Span): string | undefined {
  const { bytes, start, end } = payload;
  const byteAt = (index: number): number => (start + index < end ? bytes[start + index] : -1);
  for (const [signature, advice] of SIGNATURES) {
    if (signature.every((byte, index) => byte === byteAt(index))) return advice;
  }
  const mark = (byteAt(0) << 8) | byteAt(1);
  if (mark === 0xfffe || mark === 0xfeff) return UTF16_ADVICE;
  if (byteAt(0) > 0 && byteAt(1) === 0 && byteAt(2) > 0 && byteAt(3) === 0) return UTF16_ADVICE;
  if (byteAt(0) !== 0) return undefined;
  if (byteAt(1) >= 0x20 && byteAt(2) === 0 && byteAt(3) > 0) return UTF16_ADVICE;
  if (end - start <= REGISTRY_FRAME_BYTES) return undefined;
  const framedJson =
    JSON_OPENERS.includes(byteAt(REGISTRY_FRAME_BYTES)) &&
    '}]"\n'.includes(String.fromCharCode(bytes[end - 1]));
  return framedJson
    ? "JSON in a schema registry's frame; set format: json, with framing: registry"
    : "Avro or Protobuf in a schema registry's frame; set format: avro or protobuf, with a registry";
}
