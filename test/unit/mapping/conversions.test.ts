import { describe, expect, test } from 'vitest';
import { Numeral } from '../../../src/core/types.ts';
import { fromValueFormat } from '../../../src/formats/index.ts';
import { TypedValue } from '../../../src/formats/values.ts';
import { nanos, run } from './support.ts';

/** JSON text, or a value as a binary format gives it; and the column's value, or a pattern for the reason. */
type Example = [given: string | { plain: unknown }, expected: unknown];

const plain = (value: unknown, logicalType?) => ({
  plain: logicalType ? new TypedValue(value, logicalType) : value,
});
const decimal = (unscaled: unknown, scale: number) => plain(unscaled, { is: 'decimal', scale });
const hex = (digits: string) => Buffer.from(digits, 'hex');
const SECOND = 1_000_000_000n;
const NOON = nanos('2024-03-05T12:00:00Z');

function converts(column: string | object, examples: Example[]) {
  describe(JSON.stringify(column), () => {
    for (const [index, [given, expected]] of examples.entries()) {
      test(typeof given === 'string' ? given.slice(0, 60) : `binary value ${index}`, () => {
        const parser = () => () => ({ v: given.plain });
        const limits = { nesting: 9, rowsPerMessage: 99, numberLength: 1000 };
        const binary = fromValueFormat({ format: 'plain', options: undefined, parser }).create(
          {},
          {
            limits,
          },
        );
        const format = typeof given === 'string' ? 'json' : binary;
        const { rows, refused } = run({ format, columns: { v: column } }, [`{"v":${given}}`]);
        if (expected instanceof RegExp)
          expect({ rows, refused }).toEqual({ rows: [], refused: [expect.stringMatching(expected)] });
        else expect({ rows, refused }).toEqual({ rows: [{ v: expected }], refused: [] });
      });
    }
  });
}

converts('int', [
  ['12', 12],
  ['12.0', 12],
  ['1.2e1', 12],
  ['-0', 0],
  ['"0042"', 42],
  ['" +7 "', 7],
  ['null', null],
  ['2147483647', 2147483647],
  ['12.5', /^v: value.v is 12.5, which is not a whole number; use type: double/],
  ['12.00000000000000000001', /not a whole number/],
  ['4294967284', /out of range for int; use type: long/],
  ['-2147483648', /null marker for int; use type: long/],
  ['1e30', /use type: decimal/],
  ['1e999999999', /limits.number_length/],
  ['true', /use type: boolean/],
  ['"0x10"', /not a number/],
  ['"1,5"', /not a number/],
  ['nan', /use type: double/],
  ['[1]', /is an array, which is not a number; use type: json/],
  [decimal(1200, 2), 12],
  [decimal(1250, 2), /is 12.50, which is not a whole number/],
  [plain(19787, { is: 'date' }), 19787],
]);
converts('byte', [
  ['127', 127],
  ['-128', /null marker for byte; use type: short/],
  ['200', /out of range for byte; use type: short/],
]);
converts('short', [
  ['-32767', -32767],
  ['-32768', /null marker for short; use type: int/],
]);
converts('long', [
  ['9007199254740993', 9007199254740993n],
  ['"-9223372036854775807"', -9223372036854775807n],
  ['9223372036854775807', 9223372036854775807n],
  ['9.007199254740993e15', 9007199254740993n],
  ['1e18', 10n ** 18n],
  ['9223372036854775808', /out of range for long; use type: decimal/],
  ['-9223372036854775808', /null marker for long/],
  [plain(9007199254740993n), 9007199254740993n],
  [plain(-(2n ** 63n)), /null marker for long/],
  [plain(2n ** 64n - 1n), /out of range/],
  [plain(2 ** 60), 2n ** 60n],
]);
converts('double', [
  ['"0042.50"', 42.5],
  ['".5"', 0.5],
  ['0.30000000000000004', 0.30000000000000004],
  ['"0.30000000000000004"', 0.30000000000000004],
  ['0.0', 0],
  ['-0.0', -0],
  ['nan', Number.NaN],
  ['NaN', Number.NaN],
  ['"NaN"', Number.NaN],
  ['inf', Infinity],
  ['-Infinity', -Infinity],
  ['"-inf"', -Infinity],
  ['5e-324', 5e-324],
  ['123456789012345680000', 123456789012345680000],
  ['18446744073709551616', 2 ** 64],
  ['"4N.5"', /is "4N.5", which is not a number; list it in null_if/],
  ['""', /is "", which is not a number/],
  ['"."', /not a number/],
  ['"1e"', /not a number/],
  ['9007199254740993', /would lose digits as a double; use type: long/],
  ['1e400', /out of range for double/],
  ['1e-400', /out of range for double/],
  ['-1.7976931348623157e308', /null marker for double/],
  [decimal(hex('fb2e'), 2), -12.34],
  [plain(9007199254740993n), /would lose digits/],
  [plain(-Number.MAX_VALUE), /null marker/],
]);
converts('float', [
  ['0.1', Math.fround(0.1)],
  ['30000000000', Math.fround(3e10)],
  ['16777217', /would lose digits as a float/],
  ['1e39', /out of range for float; use type: double/],
  ['1e-50', /out of range for float/],
  ['-3.4028235e38', /null marker for float; use type: double/],
]);
converts('decimal', [
  ['61.5000', '61.5000'],
  ['"-0.001"', '-0.001'],
  ['1.5e3', '1500'],
  ['0.00', '0.00'],
  ['123456789012345678901234567890.123456789', '123456789012345678901234567890.123456789'],
  ['"+y4="', /set format: base64 and its scale/],
  ['1e1001', /limits.number_length/],
  [`"${'1'.repeat(1001)}"`, /^v: value.v is "1{60}…", which has more than 1000 digits/],
  [plain(0.1), '0.1'],
  [plain(Math.fround(0.1), { is: 'float32' }), '0.1'],
  [decimal(hex('ff0000000000000000'), 3), '-18446744073709551.616'],
  [decimal(1, 2 ** 30), /limits.number_length/],
  [plain(hex('01')), /set scale/],
  [plain(new Numeral('1.10')), '1.10'],
]);
converts({ type: 'decimal', scale: 2 }, [
  ['61.5', '61.50'],
  ['7', '7.00'],
  ['61.5000', '61.50'],
  ['61.555', /more than 2 fraction digits; raise scale/],
]);
converts({ type: 'decimal', format: 'base64', scale: 2 }, [
  ['"+y4="', '-12.34'],
  ['"12.34"', /not base64/],
]);
converts('string', [
  ['"00731"', '00731'],
  ['9007199254740993', '9007199254740993'],
  ['1.10', '1.10'],
  ['false', 'false'],
  ['""', ''],
  ['"Zo\\u00eb 😀"', 'Zoë 😀'],
  ['{"a":1}', /is an object, which is not text; use type: json/],
  [plain(9007199254740993n), '9007199254740993'],
  [plain(Buffer.from('é')), 'é'],
  [plain(hex('ff00')), /the bytes 0xff00, which is not UTF-8 text; use type: bytes/],
  [decimal(hex('fb2e'), 2), '-12.34'],
  [plain(1709640000125, { is: 'instant', unit: 'ms' }), '2024-03-05T12:00:00.125Z'],
  [plain(19787, { is: 'date' }), '2024-03-05'],
]);
converts('boolean', [
  ['true', true],
  ['"OFF"', false],
  ['"On"', true],
  ['"yes"', true],
  ['"NO"', false],
  ['"False"', false],
  ['1', true],
  ['"0"', false],
  ['1.0', true],
  ['"TOGGLE"', /is "TOGGLE", which is not true\/false/],
  ['2', /not true\/false/],
]);
converts('char', [
  ['"A"', 'A'],
  ['"€"', '€'],
  ['7', '7'],
  ['"AB"', /not one character/],
  ['""', /not one character/],
  ['"😀"', /not one character/],
  ['"\\uffff"', /null marker for char/],
]);
converts('bytes', [
  ['"abc"', Buffer.from('abc')],
  [plain(hex('00ff')), hex('00ff')],
  ['1', /neither bytes nor text/],
]);
converts({ type: 'bytes', format: 'base64' }, [
  ['"AP8="', hex('00ff')],
  ['"AP8"', hex('00ff')],
  ['"-_8"', hex('fbff')],
  ['"AP8=AP8="', /not base64/],
  ['"a b!"', /not base64/],
]);
converts('json', [
  ['{"a":[1.10,9007199254740993]}', '{"a":[1.10,9007199254740993]}'],
  ['"text"', '"text"'],
  ['null', null],
]);

converts('instant', [
  ['"2024-03-05T12:00:00Z"', NOON],
  ['"2024-03-05 12:00:00,125+0100"', nanos('2024-03-05T11:00:00.125Z')],
  ['"2024-03-05t12:00:00.123456789z"', NOON + 123456789n],
  ['"2024-03-05T12:00:00.123456789000Z"', NOON + 123456789n],
  ['"2024-03-05T06:30-05:30"', NOON],
  ['"2024-03-05 13:00:00+01"', NOON],
  ['"20240305T120000Z"', NOON],
  ['"2024-03-05 12:00:00 UTC"', NOON],
  ['"2024-03-05 13:00:00 +0100 CET"', NOON],
  ['"2024-03-05T13:00:00+01:00[Europe/Berlin]"', NOON],
  ['"2024-03-04T24:00:00Z"', nanos('2024-03-05T00:00:00Z')],
  ['"1969-12-31T23:59:59.5Z"', -SECOND / 2n],
  ['"2262-04-11T23:47:16.854775807Z"', 2n ** 63n - 1n],
  ['"1677-09-21T00:12:43.145224193Z"', -(2n ** 63n) + 1n],
  ['"2262-04-11T23:47:16.854775808Z"', /outside the years 1677 to 2262/],
  ['"1677-09-21T00:12:43.145224192Z"', /outside the years/],
  ['"9999-01-01T00:00:00Z"', /outside the years 1677 to 2262; list it in null_if/],
  ['"2024-07-01T14:00:00"', /names no time zone; set zone/],
  ['"2024-07-01"', /names no time zone/],
  ['"2023-02-29T12:00:00Z"', /not a valid value such as/],
  ['"2x24-03-05T12:00:00Z"', /not a valid value/],
  ['"20x4-03-05T12:00:00Z"', /not a valid value/],
  ['"2024-03-05T12:0"', /not a valid value/],
  ['"2024-03-05T12:00:00.Z"', /not a valid value/],
  ['"2024-03-05T12:00:60Z"', /not a valid value/],
  ['"2024-03-05T12:00:00.1234567891Z"', /not a valid value/],
  ['"2024-03-05 12:00:00 EST"', /not a valid value/],
  ['"12:00:00"', /use type: time/],
  ['1709640000125', /no unit; its size suggests format: unix_ms$/],
  ['1709640000', /suggests format: unix$/],
  [plain(1709640000125123, { is: 'instant', unit: 'us' }), NOON + 125123000n],
  [plain(NOON + 1n, { is: 'instant', unit: 'ns' }), NOON + 1n],
  [plain(2n ** 63n - 1n, { is: 'instant', unit: 'us' }), /outside the years/],
  [plain(1709640000000, { is: 'local-instant', unit: 'ms' }), /names no time zone/],
  [plain(new Date(-1)), -1_000_000n],
]);
converts({ type: 'instant', zone: 'Europe/Berlin' }, [
  ['"2024-07-01T14:00:00"', nanos('2024-07-01T12:00:00Z')],
  ['"2024-07-01T14:00:00Z"', nanos('2024-07-01T14:00:00Z')],
  ['"2024-01-01"', nanos('2023-12-31T23:00:00Z')],
  ['"2024-03-31T02:30:00"', /was skipped by a clock change in Europe\/Berlin/],
  ['"2024-10-27T02:30:00"', /was repeated by a clock change/],
  ['"2024-10-27T03:00:00"', nanos('2024-10-27T02:00:00Z')],
  [plain(1709643600000, { is: 'local-instant', unit: 'ms' }), NOON],
]);
converts({ type: 'instant', zone: '-05:00' }, [['"2024-03-05 07:00"', NOON]]);
converts({ type: 'instant', format: 'unix' }, [
  ['1709640000.125', NOON + 125000000n],
  ['1.709640000125e9', NOON + 125000000n],
  ['"1709640000.123456789"', NOON + 123456789n],
  ['-1.5', (-3n * SECOND) / 2n],
  ['"2024-03-05T12:00:00Z"', NOON],
  ['1709640000.1234567891', /finer than a nanosecond/],
  ['"soon"', /not a number, as unix needs/],
  [plain(1709640000.125), NOON + 125000000n],
  [plain(1709640000125, { is: 'instant', unit: 'ms' }), NOON + 125000000n],
]);
converts({ type: 'instant', format: 'unix_ms' }, [
  ['1709640000125', NOON + 125000000n],
  ['1709640000125000', /its size suggests format: unix_us/],
  ['1709640000125000000', /its size suggests format: unix_ns/],
  ['1e300', /outside the years/],
]);
converts({ type: 'instant', format: 'unix_ns' }, [['1709640000123456789', NOON + 123456789n]]);
converts({ type: 'instant', null_if: ['9999-01-01T00:00:00Z', ''] }, [
  ['"9999-01-01T00:00:00Z"', null],
  ['"9999-01-01 00:00:00.000+00"', null],
  ['""', null],
  [plain(Date.parse('9999-01-01T00:00:00Z'), { is: 'instant', unit: 'ms' }), null],
]);
converts({ type: 'instant', format: 'dd/MMM/yyyy:HH:mm:ss Z' }, [
  ['"05/Mar/2024:13:00:00 +0100"', NOON],
  ['"31/Apr/2024:13:00:00 +0100"', /does not match dd\/MMM\/yyyy:HH:mm:ss Z/],
  ['"05/Mar/2024:13:00:00 +0100 and more"', /does not match/],
]);
converts({ type: 'instant', format: 'EEE, d MMM yyyy HH:mm:ss z' }, [
  ['"Tue, 5 Mar 2024 12:00:00 GMT"', NOON],
  ['"Wed, 5 Mar 2024 12:00:00 GMT"', /does not match/],
]);
converts({ type: 'instant', format: "M/d/yy 'at' h:mm a", zone: 'America/New_York' }, [
  ['"3/5/24 at 7:00 AM"', NOON],
  ['"3/5/24 at 12:00 am"', nanos('2024-03-05T05:00:00Z')],
  ['"3/5/24 at 12:00 PM"', nanos('2024-03-05T17:00:00Z')],
]);
converts({ type: 'instant', format: 'yyyyMMddHHmmssSSS', zone: 'UTC' }, [
  ['20240305120000125', NOON + 125000000n],
]);
converts('date', [
  ['"2024-03-05"', 19787],
  ['"0001-01-01"', -719162],
  ['"9999-12-31"', 2932896],
  ['"2024-03-05T00:00:00+01:00"', 19787],
  ['"2024-03-05T12:00:00Z"', /use type: instant/],
  ['"0000-00-00"', /list it in null_if/],
  ['19787', /no unit; set format: unix_days/],
  [plain(19787, { is: 'date' }), 19787],
  [plain(2 ** 31 - 1, { is: 'date' }), /outside the years/],
]);
converts({ type: 'date', format: 'unix_days' }, [
  ['19787', 19787],
  ['19787.5', /not a whole number of days/],
]);
converts({ type: 'date', format: 'yyyyMMdd' }, [['20240305', 19787]]);
converts('time', [
  ['"14:30"', 52200n * SECOND],
  ['"23:59:59.999999999"', 86400n * SECOND - 1n],
  ['"14:30:00Z"', 52200n * SECOND],
  ['"14:30:00+01:00"', /offset that a time of day would lose/],
  ['"24:00:00"', /not within one day/],
  ['"2024-03-05T12:00:00Z"', /use type: instant/],
  [plain(1500, { is: 'time', unit: 'ms' }), (3n * SECOND) / 2n],
]);
converts('duration', [
  ['"PT1H30M"', 5400n * SECOND],
  ['"-P1DT0.5S"', -86400n * SECOND - SECOND / 2n],
  ['"PT-0.5S"', -SECOND / 2n],
  ['"838:59:59"', 3020399n * SECOND],
  ['"01:30:00"', 5400n * SECOND],
  ['"1h30m"', 5400n * SECOND],
  ['"1.5s"', (3n * SECOND) / 2n],
  ['"250ms"', SECOND / 4n],
  ['"01:30"', /not a valid value/],
  ['"P1M"', /not a valid value/],
  ['"PT"', /not a valid value/],
  ['"P99999999D"', /longer than 292 years/],
  ['90', /no unit/],
  [plain(-1, { is: 'duration', unit: 'us' }), -1000n],
]);
converts({ type: 'duration', format: 'unix_ms' }, [['-0.5', -500000n]]);

converts('int[]', [
  ['[1,null,"3"]', [1, null, 3]],
  ['[]', []],
  ['[1,2.5]', /is an array, which has 2.5 at \[1\], which is not a whole number/],
  ['1', /not an array/],
]);
converts('string[][]', [['[["a"],[],null]', [['a'], [], null]]]);
converts('json[]', [['[{"a":1},2]', ['{"a":1}', '2']]]);
converts({ type: 'instant[]', format: 'unix', null_if: 0 }, [['[1709640000,0]', [NOON, null]]]);
converts('map<string, int>', [
  ['{"a":1,"__proto__":2,"b":null}', new Map(Object.entries({ a: 1, b: null })).set('__proto__', 2)],
  ['{"a":1,"a":2}', new Map([['a', 2]])],
  ['{"a":"x"}', /has "x" at \["a"\], which is not a number/],
  ['[1]', /not an object/],
]);
converts('union<string, double>', [
  ['"1.5"', '1.5'],
  ['1.5', 1.5],
  ['9007199254740993', '9007199254740993'],
  ['null', null],
  ['{}', /is none of string, double/],
]);
converts('union<int[], string[], instant, string>', [
  ['[1,2]', [1, 2]],
  ['[1,"x"]', ['1', 'x']],
  ['"2024-03-05T12:00:00Z"', NOON],
  ['"later"', 'later'],
]);
converts('map<string, union<long, double, boolean, json>>', [
  ['{"a":1,"b":1.5,"c":true,"d":[]}', new Map(Object.entries({ a: 1n, b: 1.5, c: true, d: '[]' }))],
]);
