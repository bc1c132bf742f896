export { sharesStrings } from './choose.ts';
export { mapEntriesIn, RowsDecoder } from './decode.ts';
export { BATCH_BYTES, type EncodeOptions, encodeRows } from './encode.ts';
export { javaTypeOf } from './fields.ts';
export { type IpcMessage, joinStream, type ReceivedMessage, splitStream } from './message.ts';
export { type DecodedField, type DecodedSchema, decodeSchema } from './read-schema.ts';
export { encodeExportSchema, encodeTableSchema } from './write-schema.ts';
