/** What the publish helpers take: bytes and text go as they are, and anything else as JSON. */
export function toBytes(payload: unknown): Buffer {
  if (payload instanceof Uint8Array) return Buffer.from(payload.buffer, payload.byteOffset, payload.length);
  return Buffer.from(typeof payload === 'string' ? payload : JSON.stringify(payload));
}
