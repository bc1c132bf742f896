import { Form, type Moment } from './moment.ts';

const AMOUNT = String.raw`(-?\d{1,20}(?:[.,]\d{1,20})?)`;
const SECOND = 1_000_000_000n;
const MINUTE: bigint = 60n * SECOND;
const HOUR: bigint = 60n * MINUTE;
const DAY: bigint = 24n * HOUR;

function amountsOf(...units: string[]): string {
  return units.map((unit) => `(?:${AMOUNT}${unit})?`).join('');
}

/** In each pattern, a sign is followed by one amount for each unit. Months and years have no fixed length. */
const SPELLINGS: readonly { readonly pattern: RegExp; readonly units: readonly bigint[] }[] = [
  {
    pattern: new RegExp(
      `^([+-]?)P(?:0Y)?(?:0M)?${amountsOf('W', 'D')}(?:T${amountsOf('H', 'M', 'S')})?$`,
      'i',
    ),
    units: [7n * DAY, DAY, HOUR, MINUTE, SECOND],
  },
  { pattern: /^([+-]?)(\d{1,20}):([0-5]\d):([0-5]\d(?:\.\d{1,20})?)$/, units: [HOUR, MINUTE, SECOND] },
  {
    pattern: new RegExp(`^([+-]?)${amountsOf('d', 'h', 'm', 's', 'ms', '[uµμ]s', 'ns')}$`),
    units: [DAY, HOUR, MINUTE, SECOND, 1_000_000n, 1000n, 1n],
  },
];

/** Reads PT1H30M, 01:30:00 or 1h30m. False for anything else, and for parts of a nanosecond. */
export function readDuration(text: string, moment: Moment): boolean {
  for (const { pattern, units } of SPELLINGS) {
    const [, sign, ...amounts] = pattern.exec(text) ?? [];
    if (!amounts.some(Boolean)) continue;
    let nanos = 0n;
    for (const [index, amount] of amounts.entries()) {
      if (!amount) continue;
      const [whole, fraction = ''] = amount.split(/[.,]/);
      const scaled = BigInt(whole + fraction) * units[index];
      const divisor = 10n ** BigInt(fraction.length);
      if (scaled % divisor !== 0n) return false;
      nanos += scaled / divisor;
    }
    if (sign === '-') nanos = -nanos;
    moment.set(Form.Duration, Number(nanos / SECOND), Number(nanos % SECOND));
    return true;
  }
  return false;
}
