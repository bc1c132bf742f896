import { expect, test } from 'vitest';
import { sharedDeephaven } from '../../services/shared.ts';
import { uniqueName } from '../../support/names.ts';
import { readerOf } from '../../support/reader.ts';

// Other tests trust the reader, so it is checked on values that the server itself makes.
test('the reader gives exact values', async () => {
  const reader = await readerOf(await sharedDeephaven());
  const name = uniqueName();
  const formulas = [
    'Big = 9007199254740993L',
    'At = epochNanosToInstant(1700000000123456789L)',
    'Day = java.time.LocalDate.ofEpochDay(-3)',
    'Clock = java.time.LocalTime.ofNanoOfDay(1001)',
    'Span = java.time.Duration.ofNanos(-7)',
    'Price = new java.math.BigDecimal(`-12345678901234567890123456789012.05`)',
    'Raw = new byte[]{1, 2}',
    'Longs = new long[]{1L, NULL_LONG}',
    'Letter = `x`.charAt(0)',
    'Odd = Double.NaN',
    'Absent = NULL_INT',
  ];
  await reader.script(
    `import deephaven\n${name} = deephaven.empty_table(1).update(${JSON.stringify(formulas)})`,
  );

  expect(await reader.rows(name)).toEqual([
    {
      Big: 9007199254740993n,
      At: 1700000000123456789n,
      Day: -3,
      Clock: 1001n,
      Span: -7n,
      Price: '-12345678901234567890123456789012.05',
      Raw: Buffer.of(1, 2),
      Longs: [1n, null],
      Letter: 'x',
      Odd: Number.NaN,
      Absent: null,
    },
  ]);
  expect((await reader.schema(name)).columns[1]).toMatchObject({ name: 'At', type: 'java.time.Instant' });
  expect(await reader.evaluate(`${name}.size`)).toBe(1);
  await expect(reader.script('1 / 0')).rejects.toThrow('division by zero');
});
