// The public API: all that plug-ins and the built-in connectors import.
import type { ValueFormatType } from './core/format.ts';
import type { SourceType } from './core/source.ts';

export { z } from 'zod';
export type { Codec } from './core/compression.ts';
export { DecompressionError, decompress, tryDecompress } from './core/compression.ts';
export type { ConnectionSettingNames } from './core/connection-hints.ts';
export { connectionHint, tlsHint } from './core/connection-hints.ts';
export { BridgeError, describeError, isFatal } from './core/errors.ts';
export type { ValueFormatType } from './core/format.ts';
export type { Log } from './core/log.ts';
export type { Message, MessageParts, Position, Span } from './core/message.ts';
export {
  bytesOf,
  copyMessage,
  lengthOf,
  OMITTED_PAYLOAD_HEADER,
  PlainMessage,
  spanOf,
} from './core/message.ts';
export { retry } from './core/retry.ts';
export type { TlsSettings } from './core/settings.ts';
export * as settings from './core/settings.ts';
export type * from './core/source.ts';
export { didYouMean } from './core/suggest.ts';
export type { TableKind } from './core/types.ts';
export { Numeral } from './core/types.ts';
export { withPoint } from './core/unscaled.ts';
export { systemHost } from './state/disk.ts';
export { readJsonFile, writeJsonFile } from './state/json-file.ts';

export interface Plugin {
  readonly sources?: readonly SourceType[];
  readonly formats?: readonly ValueFormatType[];
}

/**
 * What a plug-in file exports by default. The function form is handed this module,
 * so that the file needs no `node_modules` beside it.
 */
export type PluginExport = Plugin | ((api: typeof import('./plugin.ts')) => Plugin | Promise<Plugin>);
