import { BadMessage, describeError } from '../core/errors.ts';
import type { Format, FormatType, ValueFormatType } from '../core/format.ts';
import { bytesOf } from '../core/message.ts';
import { fillCells } from './values.ts';

/** Makes a format of a plug-in's parser. */
export function fromValueFormat<Options>(type: ValueFormatType<Options>): FormatType<Options> {
  return {
    format: type.format,
    options: type.options,
    create(options, { limits }): Format {
      const parse = type.parser(options);
      return {
        decoder: (projection) => ({
          decode(payload, records): void {
            // A copy, so that a parser that works in place cannot change what a dead letter keeps.
            const bytes = Buffer.from(bytesOf(payload));
            try {
              const value = parse(bytes);
              if (value instanceof Promise) {
                value.catch(() => {});
                throw new Error('its parser returned a promise, and must return the value itself');
              }
              fillCells(value, projection, records.cells, records.add(), limits);
            } catch (error) {
              if (error instanceof BadMessage) throw error;
              throw new BadMessage(`the format ${type.format} cannot read it: ${describeError(error)}`);
            }
          },
        }),
      };
    },
  };
}
