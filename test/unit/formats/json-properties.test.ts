import { isUtf8 } from 'node:buffer';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Frames } from '../../../src/core/cells.ts';
import { BadMessage } from '../../../src/core/errors.ts';
import { DEFAULT_LIMITS } from '../../../src/core/limits.ts';
import { Kind, Projection } from '../../../src/core/slots.ts';
import { jsonDecoder } from '../../../src/formats/json/index.ts';
import { isUtf8Span } from '../../../src/formats/utf8.ts';
import { slotsOf, slotsOfValue } from '../../support/slots.ts';
import { documents, expectedOf, foundIn, numberTexts, projectionOf, shapes } from './slot-oracle.ts';

const seed = Number(process.env.SEED ?? 20270102);
const runs = (numRuns) => ({ seed, numRuns });

/** One decoder for several messages, each amid bytes that would complete it if they were read. */
function decoderOf(projection) {
  const decoder = jsonDecoder(projection, DEFAULT_LIMITS);
  const records = new Frames(projection);
  return (payload) => {
    const bytes = Buffer.concat([Buffer.from('x{"'), payload, Buffer.from('1"}]}')]);
    records.cells.reset();
    records.reset();
    decoder.decode({ bytes, start: 3, end: 3 + payload.length }, records);
    return slotsOf(records.cells, records.at(0), projection);
  };
}

test('every wanted path holds what JSON.parse gives, message after message', { timeout: 60_000 }, () => {
  fc.assert(
    fc.property(shapes, fc.array(documents, { minLength: 1, maxLength: 4 }), (shape, texts) => {
      const projection = projectionOf(shape);
      const decode = decoderOf(projection);
      for (const text of [...texts, ...texts]) {
        expect(foundIn(decode(Buffer.from(text)), projection)).toEqual(
          expectedOf(JSON.parse(text), projection),
        );
      }
    }),
    runs(400),
  );
});

test('plain values fill the same slots as their JSON', { timeout: 60_000 }, () => {
  fc.assert(
    fc.property(shapes, documents, (shape, text) => {
      const projection = projectionOf(shape);
      const frame = slotsOfValue(JSON.parse(text), projection);
      expect(foundIn(frame, projection)).toEqual(expectedOf(JSON.parse(text), projection));
    }),
    runs(300),
  );
});

const mutation = fc.record({
  at: fc.nat(),
  remove: fc.constantFrom(0, 1, 1, 2, 1000),
  insert: fc.array(fc.oneof(fc.constantFrom(...Buffer.from('{}[]",:\\u0-.e ')), fc.nat(255)), {
    maxLength: 2,
  }),
});

function parsed(bytes) {
  try {
    return { value: JSON.parse(new TextDecoder().decode(bytes).replace(/\0+$/, '')) };
  } catch {
    return undefined;
  }
}

test('mutated bytes are refused exactly when JSON.parse refuses them', { timeout: 60_000 }, () => {
  const outcomes = { accepted: 0, refused: 0 };
  fc.assert(
    fc.property(shapes, documents, fc.array(mutation, { minLength: 10 }), (shape, text, mutations) => {
      const projection = projectionOf(shape);
      const decode = decoderOf(projection);
      for (const { at, remove, insert } of mutations) {
        const bytes = [...Buffer.from(text)];
        decode(Buffer.from(bytes));
        bytes.splice(at % bytes.length, remove, ...insert);
        const mutated = Buffer.from(bytes);
        const expected = parsed(mutated);
        let frame = null;
        try {
          frame = decode(mutated);
        } catch (error) {
          expect(error).toBeInstanceOf(BadMessage);
          if (expected) expect(error.reason).toMatch(isUtf8(mutated) ? /surrogate/ : /UTF-8|surrogate/);
          outcomes.refused++;
          continue;
        }
        expect(foundIn(frame, projection)).toEqual(expectedOf(expected.value, projection));
        outcomes.accepted++;
      }
    }),
    runs(400),
  );
  expect(Math.min(outcomes.accepted, outcomes.refused)).toBeGreaterThan(200);
});

test('numbers are rounded as the platform rounds them, and keep their digits', { timeout: 60_000 }, () => {
  const decode = decoderOf(new Projection());
  // Odd integers above 2^53, and their halves, lie exactly between two doubles.
  const nearTies = fc
    .tuple(fc.bigInt(2n ** 52n, 2n ** 55n), fc.constantFrom('', '.0', '.5', '.499', '.501', '.25', 'e-7'))
    .map((parts) => parts.join(''));
  fc.assert(
    fc.property(fc.oneof(numberTexts, nearTies), (text) => {
      const [slot] = decode(Buffer.from(text));
      if (slot.kind === Kind.Integer)
        return String(slot.number) === text && Number.isSafeInteger(slot.number);
      return slot.kind === Kind.Digits && Object.is(slot.number, Number(text)) && slot.text() === text;
    }),
    runs(10_000),
  );
});

test('a member with a known label is read as in a first message, wherever its payload ends', {
  timeout: 60_000,
}, () => {
  const projection = new Projection();
  projection.child('wanted');
  const limits = { ...DEFAULT_LIMITS, numberLength: 24 };
  const outcomeOf = (decoder, text, after) => {
    const records = new Frames(projection);
    try {
      decoder.decode({ bytes: Buffer.from(text + after), start: 0, end: Buffer.byteLength(text) }, records);
    } catch (error) {
      expect(error).toBeInstanceOf(BadMessage);
      return error.reason;
    }
    const [, slot] = slotsOf(records.cells, records.at(0), projection);
    return [
      slot.kind,
      slot.kind > Kind.Null && slot.kind < Kind.Text && slot.number,
      slot.kind >= Kind.Digits && slot.text(),
    ];
  };
  const pieces = [
    '0',
    '7',
    '19',
    '123',
    '4567',
    '-',
    '.',
    'e',
    'E',
    '+',
    ' ',
    ',',
    '"',
    '\\',
    'é',
    'true',
    'false',
    'alse',
    'ftrue',
    'null',
  ];
  const scraps = fc.array(fc.constantFrom(...pieces), { maxLength: 5 }).map((parts) => parts.join(''));
  const values = fc.oneof(
    numberTexts,
    fc.double({ min: -1e19, max: 1e19, noNaN: true }).map(String),
    fc.bigInt(2n ** 52n, 2n ** 66n).map((whole) => `${whole}`.replace(/\d{3}$/, '.$&')),
    scraps,
    scraps.map((text) => `"${text}"`),
  );
  const names = fc.constantFrom('wanted', 'other');
  const endings = fc.constantFrom('}', '}', ' }', ',"other":1}', ',', '');
  const warm = jsonDecoder(projection, limits);
  fc.assert(
    fc.property(
      names,
      values,
      endings,
      fc.constantFrom('', '}', '1}  ', '"}  ', 'e}  '),
      (name, value, ending, after) => {
        const text = `{"${name}":${value}${ending}`;
        outcomeOf(warm, `{"${name}":1,"other":1}`, '    ');
        expect(outcomeOf(warm, text, after)).toEqual(outcomeOf(jsonDecoder(projection, limits), text, after));
      },
    ),
    runs(20_000),
  );
});

test('short spans are valid UTF-8 exactly when the platform says so', () => {
  const edges = [
    0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc1, 0xc2, 0xdf, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5,
  ];
  const disagreements = [];
  for (let choice = 0; choice < 16 ** 4; choice++) {
    const bytes = Buffer.from([0, 4, 8, 12].map((shift) => edges[(choice >> shift) & 15]));
    for (const end of [3, 4]) {
      if (isUtf8Span(bytes, 0, end) !== isUtf8(bytes.subarray(0, end))) disagreements.push(bytes);
    }
  }
  expect(disagreements).toEqual([]);
});
