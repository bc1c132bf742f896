import type { Cell, Cells } from '../core/cells.ts';
import { BadMessage } from '../core/errors.ts';
import { Kind } from '../core/slots.ts';
import type { Batch } from '../table/batch.ts';
import { Kept, type ScopeDeletion } from '../table/keyed/row-ops.ts';
import { MessageCondition } from './condition.ts';
import type { ConversionSettings } from './convert/converter.ts';
import { constantValue, valueAt } from './convert/index.ts';
import { describeSlot } from './convert/spelling.ts';
import type { Value } from './convert/value.ts';
import type { KeyHeader } from './envelopes/debezium-key-header.ts';
import { hasPlaceholders, Placeholder } from './envelopes/debezium-placeholder.ts';
import { comesFromConnect } from './envelopes/index.ts';
import type { ColumnOptions } from './options.ts';
import { type Path, pathText } from './path.ts';
import { type PathResolver, ReadStage, stageOf } from './path-resolver.ts';
import { type MappingSpec, scopesOf } from './spec.ts';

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

/** One column of the mapping, and the rules for its value in the row that the scopes are bound to. */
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
  readonly isVersion: boolean;
  /** The chunk's. */
  readonly cells: Cells;
  readonly mayBePlaceholder: boolean;
  /** Why it must have a value, if it must. */
  readonly need: string | undefined;
  readonly keepsAbsent: boolean;
  /** One for each path. */
  private readonly placeholders: readonly (Placeholder | undefined)[];
  private readonly scopes: ReturnType<typeof scopesOf>;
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
    this.isVersion = column.name === spec.table.version;
    this.cells = resolver.decoder.cells;
    this.resolver = resolver;
    this.scopes = scopesOf(spec);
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

  /** `stage` is how far the message was read. A version from the record is used only if `versionInRecord`. */
  writeInDelete(batch: Batch, stage: ReadStage, versionInRecord: boolean): BadMessage | undefined {
    if (this.isKey) return this.writeKey(batch, stage);
    if (!this.writeVersion(batch, stage, versionInRecord)) batch.columns[this.index].appendNull();
    return undefined;
  }

  /** A version that items have for themselves is not their snapshot's, and could be lower than one beside them. */
  writeInScope(batch: Batch, deletion: ScopeDeletion, versionInRecord: boolean): BadMessage | undefined {
    if (this.scopes.get(deletion)?.includes(this.name)) return this.writeKey(batch, ReadStage.Record);
    const isShared = this.isVersion && this.paths.every((path) => stageOf(path) < ReadStage.Item);
    if (!isShared || !this.writeVersion(batch, ReadStage.Record, versionInRecord))
      batch.columns[this.index].appendNull();
    return undefined;
  }

  writeInClear(batch: Batch): BadMessage | undefined {
    if (this.isKey) return this.writeKey(batch, ReadStage.Key);
    if (this.when !== undefined && this.isActive) batch.columns[this.index].appendNull();
    else if (!this.writeVersion(batch, ReadStage.Key, false)) batch.keep(this.index);
    return undefined;
  }

  /** A key comes from the header, or else from the bound paths. */
  writeInOtherKey(batch: Batch, header: KeyHeader | undefined): BadMessage | undefined {
    if (!this.isKey) {
      batch.keep(this.index);
      return undefined;
    }
    const value = header?.valueFor(this);
    return value ? this.append(value, batch) : this.writeKey(batch, ReadStage.Record);
  }

  /** False only if `isPlaceholder` is sure to be, for a row whose first path has this cell. */
  mayHoldPlaceholder(cell: Cell): boolean {
    const placeholder = this.placeholders[0];
    return placeholder?.mayBeAt(this.values[0].ref, cell) === true;
  }

  /** Whether the first path that finds anything finds Debezium's placeholder, or a part of it. */
  isPlaceholder(): boolean {
    for (let index = 0; index < this.values.length; index++) {
      if (this.placeholders[index]?.isPresent()) return true;
      if (this.values[index].ref.kind !== Kind.Absent) break;
    }
    return false;
  }

  /** The first value that is present, among the paths known by this stage. An explicit null is present. */
  firstPresent(stage: ReadStage): Value | undefined {
    const { values } = this;
    for (let index = 0; index < values.length; index++) {
      if (stage !== ReadStage.Item && stageOf(this.paths[index]) > stage) continue;
      if (values[index].ref.kind !== Kind.Absent) return values[index];
    }
    return undefined;
  }

  private writeKey(batch: Batch, stage: ReadStage): BadMessage | undefined {
    const value = this.firstPresent(stage);
    if (value !== undefined) return this.append(value, batch);
    const unread = this.paths.find((path) => stageOf(path) > stage);
    if (unread === undefined) return this.fallback ? this.append(this.fallback, batch) : this.missing();
    return new BadMessage(
      `a message with no value asks for a delete, but the key comes from ${pathText(unread)}; take it from key or topic`,
      this.name,
    );
  }

  /** A delete needs only its keys, so it goes ahead without a version. */
  private writeVersion(batch: Batch, stage: ReadStage, versionInRecord: boolean): boolean {
    const value = this.isVersion ? this.firstPresent(stage) : undefined;
    if (value === undefined || (!versionInRecord && readsRecord(this.paths[this.values.indexOf(value)])))
      return false;
    return this.append(value, batch) === undefined;
  }

  private append(value: Value, batch: Batch): BadMessage | undefined {
    const slot = value.ref.load();
    const column = batch.columns[this.index];
    if (value.isNull(slot)) {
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
    const cause = value.ref.kind === Kind.Null ? '' : ', which null_if makes null';
    return new BadMessage(`${this.describe(value)}${cause}, but ${this.need}`, this.name);
  }

  private describe(value: Value): string {
    return `${this.pathTexts[this.values.indexOf(value)]} is ${describeSlot(value.ref.load())}`;
  }

  private missing(): BadMessage {
    const readsInsideKey = this.paths.some(({ root, steps }) => root === 'key' && steps.length > 0);
    const isKeyText = this.resolver.decoder.keyEnvelope.value.root.kind === Kind.Text;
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
