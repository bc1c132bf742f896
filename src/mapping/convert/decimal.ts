import { Kind, type LogicalType, Slot } from '../../core/slots.ts';
import type { Column, DecimalColumn } from '../../table/columns.ts';
import type { SlotRef } from '../scope.ts';
import { decodeBase64 } from './bytes.ts';
import {
  appendScalars,
  type ConversionProblem,
  type ConversionSettings,
  type Converter,
} from './converter.ts';
import { ExactNumber, NOT_A_NUMBER, SAFE_DIGITS } from './exact-number.ts';
import { withNumberHint } from './numbers.ts';
import type { Selection } from './selection.ts';

const DIGITS_PER_BYTE: number = Math.log10(256);
const BASE64_HINT = `${NOT_A_NUMBER}; if it is a decimal in base64, set format: base64 and its scale`;

export class DecimalConverter implements Converter<DecimalColumn> {
  private readonly exact: ExactNumber;
  private readonly unscaled: Slot = new Slot();

  constructor(private readonly settings: ConversionSettings) {
    this.exact = new ExactNumber(settings.limits.numberLength);
    if (settings.scale !== undefined) this.unscaled.logicalType = { is: 'decimal', scale: settings.scale };
  }

  append(given: Slot, column: DecimalColumn): ConversionProblem {
    const { exact, settings } = this;
    let slot = given;
    if (slot.kind === Kind.Bytes && slot.logicalType === undefined) {
      if (settings.scale === undefined) return 'can be read as a decimal only with a scale; set scale';
      slot = this.unscaled;
      slot.setSpan(Kind.Bytes, given.bytes, given.start, given.end);
    }
    if (this.appendAsStored(slot, column)) return undefined;
    const problem = exact.read(slot);
    if (problem !== undefined) return this.explain(problem, slot);

    // To Deephaven the keys 1.0 and 1.00 differ, so a key is given one spelling.
    const scale =
      settings.scale ?? (settings.isKey ? exact.fractionDigits() : Math.max(0 - exact.exponent, 0));
    if (scale + exact.exponent < 0 && scale < exact.fractionDigits()) {
      return `has more than ${scale} fraction digits; raise scale, or leave it out`;
    }
    if (exact.magnitude + scale <= SAFE_DIGITS) {
      column.appendDecimal(exact.part(0 - scale, exact.magnitude), scale);
    } else {
      const { bytes, start, end } = exact.twosComplement(0 - scale);
      column.appendUnscaledBytes(bytes, start, end, scale);
    }
    return undefined;
  }

  appendMany(selection: Selection, from: number, column: DecimalColumn): number {
    return appendScalars(this, selection, from, column);
  }

  /** A binary decimal that keeps its scale needs no arithmetic. */
  private appendAsStored({ kind, logicalType, bytes, start, end }: Slot, column: DecimalColumn): boolean {
    if (kind !== Kind.Bytes || logicalType?.is !== 'decimal' || start === end) return false;
    const { scale, isKey, limits } = this.settings;
    const keepsScale = scale === undefined ? !isKey && logicalType.scale >= 0 : scale === logicalType.scale;
    if (!keepsScale || Math.max(logicalType.scale, DIGITS_PER_BYTE * (end - start)) > limits.numberLength)
      return false;
    column.appendUnscaledBytes(bytes, start, end, logicalType.scale);
    return true;
  }

  private explain(problem: string, slot: Slot): string {
    const mayBeBase64 = slot.kind === Kind.Text && (this.settings.fromConnect || slot.text().endsWith('='));
    return problem === NOT_A_NUMBER && mayBeBase64 ? BASE64_HINT : withNumberHint(problem, slot);
  }
}

/** Debezium sends a decimal of no fixed scale as a record, `{scale, value}`. */
export class VariableScaleConverter implements Converter {
  private readonly inner: Converter;
  private readonly scale: SlotRef;
  private readonly value: SlotRef;
  private readonly logicalType: LogicalType & { scale: number } = { is: 'decimal', scale: 0 };
  private readonly decimal: Slot = new Slot();

  constructor(inner: Converter, ref: SlotRef) {
    this.inner = inner;
    this.scale = ref.at('scale');
    this.value = ref.at('value');
    this.decimal.logicalType = this.logicalType;
  }

  append(slot: Slot, column: Column): ConversionProblem {
    return this.inner.append(slot.kind === Kind.Object && this.readRecord() ? this.decimal : slot, column);
  }

  private readRecord(): boolean {
    const value = this.value.load();
    if (this.scale.kind !== Kind.Integer) return false;
    this.logicalType.scale = this.scale.load().number;
    if (value.kind !== Kind.Bytes) return value.kind === Kind.Text && decodeBase64(value, this.decimal);
    this.decimal.setSpan(Kind.Bytes, value.bytes, value.start, value.end);
    return true;
  }
}
