import type { Frames } from '../core/cells.ts';
import { BadMessage } from '../core/errors.ts';
import type { Decoder } from '../core/format.ts';
import { bytesOf, type Span } from '../core/message.ts';
import { Kind, type Projection } from '../core/slots.ts';
import { binaryLookalike } from './lookalikes.ts';
import { isUtf8Span, textEnd, textStart } from './utf8.ts';
import { jsonText } from './values.ts';

/** The whole payload is one string. */
export function textDecoder(projection: Projection): Decoder {
  return {
    decode(payload: Span, records: Frames): void {
      const { bytes } = payload;
      const end = textEnd(bytes, payload.start, payload.end);
      const start = textStart(bytes, payload.start, end);
      // Registry frames, binary integers and UTF-16 can be valid UTF-8, but a zero byte gives them away.
      const hasEarlyZero = (start < end && bytes[start] === 0) || (start + 1 < end && bytes[start + 1] === 0);
      if (hasEarlyZero || !isUtf8Span(bytes, start, end)) throw notText(payload);
      const frame = records.add();
      const { cells } = records;
      cells.setSpan(frame + projection.slot, Kind.Text, bytes, start, end);
      if (projection.jsonSlot !== undefined)
        cells.setText(frame + projection.jsonSlot, jsonText(cells.load(frame + projection.slot).text()));
    },
  };
}

/** The whole payload is one run of bytes. */
export function bytesDecoder(projection: Projection): Decoder {
  return {
    decode(payload: Span, records: Frames): void {
      const frame = records.add();
      records.cells.setSpan(frame + projection.slot, Kind.Bytes, payload.bytes, payload.start, payload.end);
      if (projection.jsonSlot !== undefined)
        records.cells.setText(frame + projection.jsonSlot, jsonText(bytesOf(payload)));
    },
  };
}

function notText(payload: Span): BadMessage {
  const lookalike = binaryLookalike(payload);
  return new BadMessage(
    lookalike === undefined
      ? 'not UTF-8 text; send it as UTF-8, or set format: bytes'
      : `not UTF-8 text, so only format: bytes takes it as it is. It looks like ${lookalike}`,
  );
}
