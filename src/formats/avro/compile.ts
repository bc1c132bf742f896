import type { Limits } from '../../core/limits.ts';
import { Kind, type Projection } from '../../core/slots.ts';
import { constantReader } from '../binary/constant.ts';
import type { Read } from '../binary/cursor.ts';
import { EVERYTHING, setJsonText } from '../binary/json-slot.ts';
import { PairMemo } from '../binary/memo.ts';
import { arrayReader, mapReader } from './collections.ts';
import { NO_SUCH_BRANCH, readIndex } from './primitives.ts';
import { SkipCode } from './skip.ts';
import { specialReader } from './specials.ts';
import { Op, ReadStep, run } from './steps.ts';
import type { AvroField, AvroType, RecordType } from './types.ts';

const READ_OPS = {
  null: Op.Null,
  boolean: Op.Boolean,
  int: Op.Int,
  long: Op.Long,
  float: Op.Float,
  double: Op.Double,
  bytes: Op.Bytes,
  string: Op.Text,
} as const;
const WIDTHS: Partial<Record<AvroType['kind'], number>> = {
  null: 0,
  constant: 0,
  boolean: 1,
  float: 4,
  double: 8,
};
const UNWANTED: object = {};

/** Turns types into the steps that fill the wanted cells and skip the rest. */
export class AvroCompiler {
  private readonly programs: PairMemo<AvroType, object, ReadStep[]> = new PairMemo();
  private readonly widths: WeakMap<RecordType, number | undefined> = new WeakMap();

  constructor(private readonly limits: Limits) {}

  /** For a recursive type the list is still being filled, so keep it and do not copy it. */
  program(type: AvroType, projection: Projection | undefined): readonly ReadStep[] {
    const fill = (steps: ReadStep[]): void => {
      const isSkippedRecord = !projection && type.kind === 'record';
      append(steps, isSkippedRecord ? this.skipFields(type.fields) : this.steps(type, projection));
    };
    return this.programs.get(type, projection ?? UNWANTED, () => [], fill);
  }

  private steps(type: AvroType, projection: Projection | undefined): ReadStep[] {
    if (!projection) return this.skip(type);
    const { jsonSlot } = projection;
    if (jsonSlot === undefined) return this.read(type, projection);
    const everything = this.program(type, EVERYTHING);
    const readJson: Read = (cursor, frame) => {
      const whole = cursor.cells.addFrame(EVERYTHING);
      run(everything, cursor, whole);
      setJsonText(cursor, whole, frame, jsonSlot);
    };
    return [peek(readJson), ...this.read(type, projection)];
  }

  private read(type: AvroType, projection: Projection): ReadStep[] {
    const special = specialReader(type, projection);
    if (special) return [call(special)];
    const parts = { slot: projection.slot, logicalType: type.logicalType };
    switch (type.kind) {
      case 'record':
        return this.record(type, projection);
      case 'union':
      case 'array':
      case 'map':
        return this.composite(type, projection);
      case 'enum':
        return [
          new ReadStep(Op.Enum, { ...parts, symbols: type.symbols.map((symbol) => Buffer.from(symbol)) }),
        ];
      case 'fixed':
        return [new ReadStep(Op.Fixed, { ...parts, size: type.size })];
      case 'constant':
        return [call(constantReader(type.value, projection, this.limits))];
      default:
        return [new ReadStep(READ_OPS[type.kind], parts)];
    }
  }

  private skip(type: AvroType): ReadStep[] {
    const codes = this.skipCodes(type);
    if (codes) return skipping(codes);
    if (type.kind === 'union' || type.kind === 'array' || type.kind === 'map')
      return this.composite(type, undefined);
    return [call(nested(this.program(type, undefined)))];
  }

  /** Neighbouring scalars share one step. */
  private skipFields(fields: readonly AvroField[]): ReadStep[] {
    const steps: ReadStep[] = [];
    const pending: number[] = [];
    for (const { type } of fields) {
      const codes = this.skipCodes(type);
      if (codes) pending.push(...codes);
      else steps.push(...skipping(pending.splice(0)), ...this.skip(type));
    }
    return [...steps, ...skipping(pending)];
  }

  /** Undefined for a type that takes more than a run of codes to skip. */
  private skipCodes(type: AvroType): number[] | undefined {
    const size = this.width(type);
    if (size !== undefined) return size === 0 ? [] : [size];
    if (type.kind === 'string' || type.kind === 'bytes') return [SkipCode.Sized];
    if (type.kind === 'int' || type.kind === 'long' || type.kind === 'enum') return [SkipCode.Varint];
    if (type.kind !== 'union' || type.branches.length !== 2) return undefined;
    const nullIndex = type.branches.findIndex((branch) => branch.kind === 'null');
    const other = nullIndex < 0 ? undefined : this.skipCodes(type.branches[1 - nullIndex]);
    return other && [nullIndex === 0 ? SkipCode.NullFirst : SkipCode.NullSecond, other[0] ?? 0];
  }

  private composite(
    type: AvroType & { kind: 'union' | 'array' | 'map' },
    projection: Projection | undefined,
  ): ReadStep[] {
    if (type.kind === 'union') return this.union(type.branches, projection);
    if (type.kind === 'map') return [call(mapReader(projection, (item) => this.program(type.values, item)))];
    return [call(arrayReader(projection, (item) => this.program(type.items, item), this.width(type.items)))];
  }

  private union(branches: readonly AvroType[], projection: Projection | undefined): ReadStep[] {
    const nullIndex = branches.findIndex((branch) => branch.kind === 'null');
    if (branches.length === 2 && nullIndex >= 0) {
      const other = branches[1 - nullIndex];
      return nullable(projection ? this.read(other, projection) : this.skip(other), nullIndex, projection);
    }
    const choices = branches.map((branch) =>
      projection ? this.read(branch, projection) : this.skip(branch),
    );
    return [
      call((cursor, frame) => run(choices[readIndex(cursor, choices.length, NO_SUCH_BRANCH)], cursor, frame)),
    ];
  }

  private record(type: RecordType, projection: Projection): ReadStep[] {
    const steps = [new ReadStep(Op.Object, { slot: projection.slot })];
    const { each } = projection;
    const unwanted: AvroField[] = [];
    for (const field of type.fields) {
      const projections = [field.name, field.formerName].flatMap(
        (name) => (name && projection.fields.get(name)) || [],
      );
      const ways = projections.map((member) => this.steps(field.type, member));
      if (each && projection.eachMember) ways.push([call(this.member(field, projection.slot, each))]);
      const last = ways.pop();
      if (!last) {
        unwanted.push(field);
        continue;
      }
      append(steps, this.skipFields(unwanted.splice(0)));
      // A field that is wanted several times is read that often, and only the last read moves the cursor on.
      append(steps, [...ways.map((way) => peek((cursor, frame) => run(way, cursor, frame))), ...last]);
    }
    return [...steps, ...this.skipFields(unwanted)];
  }

  /** Reads a field as one child of its record. */
  private member(field: AvroField, recordSlot: number, each: Projection): Read {
    const name = Buffer.from(field.name);
    const read = nested(this.program(field.type, each));
    return (cursor, frame): void => {
      const child = cursor.budget.addChild(cursor.cells, frame + recordSlot, each);
      if (each.nameSlot !== undefined)
        cursor.cells.setSpan(child + each.nameSlot, Kind.Text, name, 0, name.length);
      read(cursor, child);
    };
  }

  /** The size of the type's values, when it is always the same. */
  private width(type: AvroType): number | undefined {
    if (type.kind !== 'record') return type.kind === 'fixed' ? type.size : WIDTHS[type.kind];
    if (!this.widths.has(type)) {
      // Set first, so that a record that holds itself counts as having no fixed width.
      this.widths.set(type, undefined);
      const total = type.fields.reduce((sum, field) => sum + (this.width(field.type) ?? Number.NaN), 0);
      if (Number.isFinite(total)) this.widths.set(type, total);
    }
    return this.widths.get(type);
  }
}

function call(read: Read): ReadStep {
  return new ReadStep(Op.Call, { call: read });
}

function skipping(codes: readonly number[]): ReadStep[] {
  return codes.length === 0 ? [] : [new ReadStep(Op.Skip, { codes })];
}

function peek(read: Read): ReadStep {
  return call((cursor, frame) => {
    const start = cursor.at;
    read(cursor, frame);
    cursor.at = start;
  });
}

function nested(steps: readonly ReadStep[]): Read {
  return (cursor, frame) => {
    cursor.descend();
    run(steps, cursor, frame);
    cursor.depth--;
  };
}

/** The first step reads the union's branch too, and leaves the others out for a null. */
function nullable(
  steps: readonly ReadStep[],
  nullIndex: number,
  projection: Projection | undefined,
): ReadStep[] {
  const [first = new ReadStep(Op.Skip), ...followers] = steps;
  const guard = new ReadStep(first.op, { ...first, slot: projection?.slot });
  guard.nullByte = nullIndex * 2;
  guard.followers = followers.length;
  return [guard, ...followers];
}

function append(steps: ReadStep[], more: readonly ReadStep[]): void {
  for (const step of more) steps.push(step);
}
