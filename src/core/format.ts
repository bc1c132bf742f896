import type { ZodType } from 'zod';
import type { Frames } from './cells.ts';
import type { Limits } from './limits.ts';
import type { Log } from './log.ts';
import type { Message, Span } from './message.ts';
import type { Projection } from './slots.ts';
import type { ColumnType } from './types.ts';

/** A value of `value.format` or `key.format`. Formats fill cells and know nothing of columns. */
export interface FormatType<Options = unknown> {
  readonly format: string;
  /** Validates the `value` or `key` block, less its `format` and `envelope`. */
  readonly options: ZodType<Options>;
  /** Must not connect. A BridgeError thrown here is reported as a mistake in the config. */
  create(options: Options, context: FormatContext): Format;
}

export interface FormatContext {
  readonly role: 'key' | 'value';
  readonly limits: Limits;
  readonly log: Log;
}

export interface Format {
  decoder(projection: Projection): Decoder;
  /** The top-level fields of the newest schema, for a pipeline with no `columns`. */
  describe?(topics: readonly string[]): Promise<SchemaField[]>;
}

export interface Decoder {
  /**
   * Adds a frame to `records` for each record in the payload: one, unless the format can hold several.
   * Spans stay valid as long as the payload and the cells do. Whatever a message holds, it causes only BadMessage or NotReady.
   * Any other exception is a fault of the bridge or its machine, and stops the pipeline.
   */
  decode(payload: Span, records: Frames, message: Message): void;
}

/** A leaf has a `type`, and a nested record has `fields`. */
export type SchemaField =
  | {
      readonly name: string;
      readonly type: ColumnType;
      readonly needsZone?: boolean;
      /** What `explode` finds in an array or, with `areNamed`, in a map. */
      readonly items?: { readonly field: SchemaField; readonly areNamed: boolean };
    }
  | { readonly name: string; readonly fields: readonly SchemaField[] };

/** A plug-in's format, which returns plain values. */
export interface ValueFormatType<Options = unknown> {
  readonly format: string;
  readonly options: ZodType<Options>;
  /**
   * The parser may return null, booleans, numbers, bigints, Numerals, strings, Dates, byte arrays,
   * arrays, Maps and objects. Whatever it throws makes the message a dead letter.
   */
  parser(options: Options): (payload: Buffer) => unknown;
}
