import type { LogicalType, TimeUnit } from '../core/slots.ts';
import { bigIntOf, withPoint } from '../core/unscaled.ts';

/** A plain value, with what its schema says that it stands for. */
export class TypedValue {
  constructor(
    readonly value: unknown,
    readonly logicalType: LogicalType,
  ) {}
}

const FRACTION_DIGITS: Readonly<Record<TimeUnit, number>> = { s: 0, ms: 3, us: 6, ns: 9 };
const MS_PER_DAY = 86_400_000;

/** The JSON that a reader without the schema understands: decimals as numbers, and times in ISO 8601. */
export function typedJson(value: number | bigint | Uint8Array, logicalType: LogicalType): string {
  if (logicalType.is === 'float32') return shortestFloat32(Number(value));
  const whole = value instanceof Uint8Array ? bigIntOf(Buffer.from(value)) : BigInt(value);
  switch (logicalType.is) {
    case 'decimal':
      return decimalText(whole, logicalType.scale);
    case 'duration':
      return `"PT${decimalText(whole, FRACTION_DIGITS[logicalType.unit])}S"`;
    case 'date':
      return isoJson(whole, Number(whole) * MS_PER_DAY, (dateTime) => dateTime.split('T')[0]);
    default: {
      const digits = FRACTION_DIGITS[logicalType.unit];
      const perSecond = 10n ** BigInt(digits);
      const part = ((whole % perSecond) + perSecond) % perSecond;
      const fraction = part === 0n ? '' : decimalText(part, digits).slice(1);
      return isoJson(whole, Number((whole - part) / perSecond) * 1000, (dateTime) => {
        if (logicalType.is === 'time') return dateTime.split('T')[1] + fraction;
        return dateTime + fraction + (logicalType.is === 'instant' ? 'Z' : '');
      });
    }
  }
}

/** A time too distant for the calendar stays a number. */
function isoJson(whole: bigint, epochMs: number, spell: (dateTime: string) => string): string {
  const iso: string | null = new Date(epochMs).toJSON();
  return iso === null ? String(whole) : `"${spell(iso.slice(0, -'.000Z'.length))}"`;
}

function decimalText(unscaled: bigint, scale: number): string {
  return scale < 0 ? `${unscaled}e${-scale}` : withPoint(unscaled, scale);
}

function shortestFloat32(value: number): string {
  for (let digits = 1; digits <= 9; digits++) {
    const shorter = Number(value.toPrecision(digits));
    if (Math.fround(shorter) === value) return String(shorter);
  }
  return String(value);
}
