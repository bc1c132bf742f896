import fc from 'fast-check';
import { Temporal } from 'temporal-polyfill';
import { expect, test, vi } from 'vitest';
import { Numeral } from '../../../src/core/types.ts';
import { run } from './support.ts';

vi.setConfig({ testTimeout: 120_000 });

const LONG_MAX = 2n ** 63n - 1n;
const REFUSED = Symbol('refused');

function holds<T>(arbitrary: fc.Arbitrary<T>, check: (value: T) => void, numRuns = 400) {
  fc.assert(
    fc.property(arbitrary, (value) => void check(value)),
    { seed: 20240305, numRuns },
  );
}

function convert(column: string | object, json: string) {
  const { rows } = run({ columns: { v: column } }, [`{"v":${json}}`]);
  return rows.length === 0 ? REFUSED : rows[0].v;
}

/** Spells `unscaled * 10^-scale`, with the point moved by an exponent. */
function spell(unscaled: bigint, scale: number, exponent = 0) {
  const places = scale + exponent;
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(places + 1, '0');
  const number = places > 0 ? `${digits.slice(0, -places)}.${digits.slice(-places)}` : digits;
  return `${unscaled < 0n ? '-' : ''}${number}${exponent ? `e${exponent}` : ''}`;
}

const nearLimits = fc
  .tuple(fc.constantFrom(7n, 15n, 31n, 53n, 63n), fc.bigInt(-2n, 2n), fc.constantFrom(1n, -1n))
  .map(([bits, step, sign]) => sign * (2n ** bits + step));
const integers = fc.oneof(
  nearLimits,
  fc.nat(90).chain((bits) => fc.bigInt(-(2n ** BigInt(bits)), 2n ** BigInt(bits))),
);

/** A whole number with trailing zeros, or with a fraction, in any spelling. */
const numbers = fc
  .record({
    whole: integers,
    scale: fc.nat(12),
    rest: fc.constantFrom(0n, 0n, 1n),
    exponent: fc.nat(5),
    isQuoted: fc.boolean(),
  })
  .map(({ whole, scale, rest, exponent, isQuoted }) => {
    const unscaled = whole * 10n ** BigInt(scale) + rest;
    const text = spell(unscaled, scale, exponent);
    return { unscaled, scale, text, json: isQuoted ? `"${text}"` : text };
  });

function scaled({ unscaled, scale }, digits: number, max: bigint) {
  const [numerator, divisor] = [unscaled * 10n ** BigInt(digits), 10n ** BigInt(scale)];
  const value = numerator / divisor;
  return numerator % divisor === 0n && value >= -max && value <= max ? value : REFUSED;
}

test('integers are exact or refused', () => {
  holds(
    fc.tuple(numbers, fc.constantFrom(['byte', 7n], ['short', 15n], ['int', 31n], ['long', 63n])),
    ([number, [type, bits]]) => {
      const value = convert(type, number.json);
      expect(value === REFUSED ? value : BigInt(value)).toBe(scaled(number, 0, 2n ** bits - 1n));
    },
  );
});

test('epoch times are exact or refused', () => {
  holds(
    fc.tuple(numbers, fc.constantFrom(['unix', 9], ['unix_ms', 6], ['unix_us', 3], ['unix_ns', 0])),
    ([number, [format, digits]]) => {
      expect(convert({ type: 'instant', format }, number.json)).toBe(scaled(number, digits, LONG_MAX));
    },
  );
});

test('decimals keep every digit and their scale', () => {
  holds(numbers, ({ unscaled, scale, json }) =>
    expect(convert('decimal', json)).toBe(spell(unscaled, scale)),
  );
});

test('quoted doubles are read as the platform reads them', () => {
  holds(numbers, ({ text, scale }) => {
    fc.pre(scale > 0);
    expect(convert('double', `"${text}"`)).toBe(Number(text));
  });
  holds(fc.double({ min: -1e308 }), (value) =>
    expect(convert('double', `"${value}"`)).toBe(Number(String(value))),
  );
});

test('conditions compare numbers exactly', () => {
  holds(
    fc.tuple(numbers, fc.bigInt(-1n, 1n), fc.nat(20)),
    ([{ unscaled, scale, json }, step, finer]) => {
      const bound = new Numeral(spell(unscaled * 10n ** BigInt(finer) + step, scale + finer));
      const passes = (test: object) =>
        run({ where: { 'value.v': test }, columns: { v: 'json' } }, [`{"v":${json}}`]).rows.length === 1;
      expect([passes({ lt: bound }), passes({ eq: bound }), passes({ gt: bound })]).toEqual([
        step > 0n,
        step === 0n,
        step < 0n,
      ]);
    },
    200,
  );
});

test('ISO times agree with Temporal', () => {
  holds(
    fc.tuple(
      fc.oneof(nearLimits, fc.bigInt(-2n * LONG_MAX, 2n * LONG_MAX)),
      fc.integer({ min: -56, max: 56 }),
    ),
    ([nanos, quarters]) => {
      const offset = `${quarters < 0 ? '-' : '+'}${new Date(Math.abs(quarters) * 900_000).toISOString().slice(11, 16)}`;
      const text = Temporal.Instant.fromEpochNanoseconds(nanos).toString({ timeZone: offset });
      expect(convert('instant', `"${text}"`)).toBe(nanos >= -LONG_MAX && nanos <= LONG_MAX ? nanos : REFUSED);
    },
  );
});

test('dates agree with Temporal, also on which days exist', () => {
  const years = fc.oneof(fc.nat(9999), fc.constantFrom(1900, 2000, 2024, 2100));
  holds(
    fc.tuple(years, fc.oneof(fc.nat(13), fc.constant(2)), fc.constantFrom(0, 1, 28, 29, 30, 31, 32)),
    (parts) => {
      const text = parts.map((part, index) => String(part).padStart(index === 0 ? 4 : 2, '0')).join('-');
      const days = orRefused(() => Temporal.PlainDate.from(text).since('1970-01-01').days);
      expect(convert('date', `"${text}"`)).toBe(days);
    },
  );
});

function orRefused(oracle: () => unknown) {
  try {
    return oracle();
  } catch {
    return REFUSED;
  }
}

test('local times around clock changes agree with Temporal', () => {
  const zones = fc.constantFrom(
    'Europe/Berlin',
    'America/Sao_Paulo',
    'Australia/Lord_Howe',
    'Pacific/Apia',
    'America/St_Johns',
  );
  holds(
    fc.tuple(
      zones,
      fc.integer({ min: 1975, max: 2017 }),
      fc.integer({ min: -8, max: 8 }),
      fc.constantFrom(0, -1),
    ),
    ([zone, year, quarters, seconds]) => {
      const change = Temporal.PlainDate.from({ year, month: 6, day: 1 })
        .toZonedDateTime(zone)
        .getTimeZoneTransition('next');
      const local = change.toPlainDateTime().add({ seconds: quarters * 900 + seconds });
      const expected = orRefused(
        () => local.toZonedDateTime(zone, { disambiguation: 'reject' }).epochNanoseconds,
      );
      expect(convert({ type: 'instant', zone }, `"${local}"`)).toBe(expected);
    },
    300,
  );
});

test('a refused message leaves no trace in the rows of the others', () => {
  const scalar = fc.oneof(
    fc.integer({ min: -200, max: 200 }),
    fc.constantFrom('1.5', 'on', '', 'x', '2024-03-05T12:00:00Z', null, true, 0.5),
  );
  const value = fc.oneof(
    scalar,
    fc.array(scalar, { maxLength: 3 }),
    fc.dictionary(fc.constantFrom('a', 'b'), scalar),
  );
  const record = fc.record({ a: value, b: value }, { requiredKeys: [] });
  const message = fc
    .record({ id: fc.nat(3), r: fc.array(record, { maxLength: 3 }) })
    .map((parts) => JSON.stringify(parts));
  const type = fc.constantFrom(
    'string',
    'json',
    'decimal',
    'byte[]',
    'map<string, double>',
    'union<int[], map<string, string>, string>',
  );
  holds(
    fc.tuple(type, type, fc.boolean(), fc.array(message, { maxLength: 12 })),
    ([a, b, merges, messages]) => {
      const columns = { id: 'int', A: { type: a, from: 'item.a' }, B: { type: b, from: 'item.b' } };
      const config = { explode: 'value.r', columns, ...(merges && { keys: ['id'], update: 'merge' }) };
      const good = messages.filter((one) => run(config, [one]).refused.length === 0);
      const { rows, refused } = run(config, messages);
      expect(rows).toEqual(run(config, good).rows);
      expect(refused).toHaveLength(messages.length - good.length);
    },
    200,
  );
});
