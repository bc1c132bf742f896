import { BadMessage } from '../core/errors.ts';
import { Kind } from '../core/slots.ts';
import type { Batch } from '../table/batch.ts';
import { Kept } from '../table/keyed/row-ops.ts';
import { MessageCondition } from './condition.ts';
import type { ConversionSettings } from './convert/converter.ts';
import { constantValue, valueAt } from './convert/index.ts';
import { describeSlot } from './convert/spelling.ts';
import type { Value } from './convert/value.ts';
import { hasPlaceholders, Placeholder } from './envelopes/debezium-placeholder.ts';
import { comesFromConnect } from './envelopes/index.ts';
import type { ColumnOptions } from './options.ts';
import { type Path, pathText } from './path.ts';
import { type PathResolver, ReadStage, stageOf } from './path-resolver.ts';
import type { MappingSpec } from './spec.ts';

export function settingsOf(column: ColumnOptions, spec: MappingSpec): ConversionSettings {
  const isKey = spec.table.keys.includes(column.name);
  const { format, zone, scale, null_if } = column;
  return {
    format,
    zone,
    scale,
    null_if,
    isKey,
    fromConnect: comesFromConnect(spec.envelope),
    limits: spec.limits,
  };
}

/** Whether the path reads the record itself, as opposed to what surrounds it. */
export function readsRecord({ root }: Path): boolean {
  return root === 'value' || root === 'item';
}

/** One column of the mapping. */
export class MappedField {
  readonly name: string;
  readonly index: number;
  readonly isKey: boolean;
  readonly paths: readonly Path[];
  /** One for each path. */
  readonly values: readonly Value[];
  /** The `const` or the `default`. */
  readonly fallback: Value | undefined;
  readonly when: MessageCondition | undefined;
  /** Whether `when` holds for the row under way. */
  isActive: boolean = true;
  /** The first of `values`, if it can be converted without checking `when`, `null_if` or for a placeholder. */
  readonly direct: Value | undefined;
  readonly mayBePlaceholder: boolean;
  /** Why it must have a value, if it must. */
  private readonly need: string | undefined;
  private readonly keepsAbsent: boolean;
  /** One for each path. */
  private readonly placeholders: readonly (Placeholder | undefined)[];
  private readonly pathTexts: readonly string[];
  private readonly resolver: PathResolver;

  constructor(column: ColumnOptions, index: number, resolver: PathResolver, spec: MappingSpec) {
    const settings = settingsOf(column, spec);
    const constant = column.from.length === 0 ? column.const : column.default;
    this.name = column.name;
    this.index = index;
    this.isKey = settings.isKey;
    this.paths = column.from;
    this.pathTexts = column.from.map(pathText);
    this.values = column.from.map((path) => valueAt(resolver.refOf(path), column.type, settings));
    this.fallback = constant === undefined ? undefined : constantValue(constant, column.type, settings);
    this.when = column.when && MessageCondition.compile(column.when, resolver, spec.limits);
    this.need = needOf(column, spec);
    this.keepsAbsent = spec.table.update === 'merge';
    const mayBeLeftOut = hasPlaceholders(spec) && !this.isKey;
    this.placeholders = column.from.map((path) =>
      mayBeLeftOut ? Placeholder.at(path, column.type.name, resolver) : undefined,
    );
    this.mayBePlaceholder = this.placeholders.some(Boolean);
    this.direct =
      this.when || column.null_if || this.mayBePlaceholder ? undefined : (this.values[0] ?? this.fallback);
    this.resolver = resolver;
  }

  /** Appends the column's value for this row. */
  write(batch: Batch): BadMessage | undefined {
    if (this.mayBePlaceholder && this.isActive && this.isPlaceholder()) {
      batch.keep(this.index, Kept.Placeholder);
      return undefined;
    }
    const value = this.isActive ? (this.firstPresent(ReadStage.Item) ?? this.fallback) : undefined;
    if (value !== undefined) return this.append(value, batch);
    if (this.isActive && this.need !== undefined) return this.missing();
    if (this.keepsAbsent) batch.keep(this.index);
    else batch.columns[this.index].appendNull();
    return undefined;
  }

  /** Whether the first path that finds anything finds Debezium's placeholder, or a part of it. */
  isPlaceholder(): boolean {
    for (let index = 0; index < this.values.length; index++) {
      if (this.placeholders[index]?.isPresent()) return true;
      if (this.values[index].ref.slot.kind !== Kind.Absent) break;
    }
    return false;
  }

  /** The first value that is present, among the paths known by this stage. An explicit null is present. */
  firstPresent(stage: ReadStage): Value | undefined {
    const { values } = this;
    for (let index = 0; index < values.length; index++) {
      if (stage !== ReadStage.Item && stageOf(this.paths[index]) > stage) continue;
      if (values[index].ref.slot.kind !== Kind.Absent) return values[index];
    }
    return undefined;
  }

  append(value: Value, batch: Batch): BadMessage | undefined {
    const { slot } = value.ref;
    const column = batch.columns[this.index];
    if (value.isNull()) {
      if (this.need !== undefined) return this.refuseNull(value);
      column.appendNull();
    } else {
      const problem = value.convert(slot, column);
      if (problem !== undefined) return this.refuse(value, problem);
    }
    return undefined;
  }

  refuse(value: Value, problem: string): BadMessage {
    return new BadMessage(`${this.describe(value)}, which ${problem}`, this.name);
  }

  private refuseNull(value: Value): BadMessage {
    const cause = value.ref.slot.kind === Kind.Null ? '' : ', which null_if makes null';
    return new BadMessage(`${this.describe(value)}${cause}, but ${this.need}`, this.name);
  }

  private describe(value: Value): string {
    return `${this.pathTexts[this.values.indexOf(value)]} is ${describeSlot(value.ref.slot)}`;
  }

  missing(): BadMessage {
    const readsInsideKey = this.paths.some(({ root, steps }) => root === 'key' && steps.length > 0);
    const isKeyText = this.resolver.decoder.keyEnvelope.value.root.slot.kind === Kind.Text;
    const hint =
      readsInsideKey && isKeyText
        ? 'if the key is JSON, set key.format: json'
        : 'correct from, or set a default';
    return new BadMessage(`${this.pathTexts.join(' or ')} is absent, but ${this.need}; ${hint}`, this.name);
  }
}

function needOf({ name, required }: ColumnOptions, { table }: MappingSpec): string | undefined {
  if (table.keys.includes(name)) return 'a key needs a value';
  if (name === table.version && required !== false)
    return 'the version needs a value unless it has required: false';
  return required ? 'the column is required' : undefined;
}
