import { BadMessage } from '../core/errors.ts';
import { Kind } from '../core/slots.ts';
import type { Batch } from '../table/batch.ts';
import { EmptyRowCheck } from './empty-row-check.ts';
import type { KeyHeader } from './envelopes/debezium-key-header.ts';
import { MappedField, readsRecord } from './field.ts';
import { pathText } from './path.ts';
import { type PathResolver, ReadStage, stageOf } from './path-resolver.ts';
import type { SlotRef } from './scope.ts';
import type { MappingSpec } from './spec.ts';

/** Appends one operation to a batch, from the slots that the paths are bound to. A refusal leaves half a row there. */
export class RowWriter {
  readonly emptyRows: EmptyRowCheck;
  /** The paths in `value` that keys come from. */
  readonly keysInValue: readonly SlotRef[];
  /** Whether each item has a key of its own. */
  readonly hasItemKeys: boolean;
  readonly fields: readonly MappedField[];
  private readonly version: MappedField | undefined;
  private readonly merges: boolean;

  constructor(spec: MappingSpec, resolver: PathResolver) {
    this.fields = spec.columns.map((column, index) => new MappedField(column, index, resolver, spec));
    this.version = this.fields.find(({ name }) => name === spec.table.version);
    this.merges = spec.table.update === 'merge';
    this.emptyRows = new EmptyRowCheck(this.fields, resolver, spec.table.version);
    const keyPaths = this.fields.flatMap((field) => (field.isKey ? field.paths : []));
    this.keysInValue = keyPaths.filter(({ root }) => root === 'value').map((path) => resolver.refOf(path));
    this.hasItemKeys = keyPaths.some((path) => stageOf(path) === ReadStage.Item);
  }

  writeRow(batch: Batch): BadMessage | undefined {
    if (!this.emptyRows.activate()) return undefined;
    const refusal = this.emptyRows.check() ?? this.writeFields(batch);
    if (refusal === undefined) batch.endRow();
    return refusal;
  }

  /** How many bytes a row takes from what is known by this stage, and so repeats from the row before. */
  bytesKnownBy(stage: ReadStage): number {
    return this.fields.reduce((sum, field) => sum + (field.firstPresent(stage)?.ref.byteLength() ?? 0), 0);
  }

  private writeFields(batch: Batch): BadMessage | undefined {
    const { fields } = this;
    const { columns } = batch;
    for (let index = 0; index < fields.length; index++) {
      const field = fields[index];
      const { direct } = field;
      if (direct !== undefined && direct.ref.slot.kind > Kind.Null) {
        const problem = direct.convert(direct.ref.slot, columns[index]);
        if (problem !== undefined) return field.refuse(direct, problem);
      } else {
        const refusal = field.write(batch);
        if (refusal !== undefined) return refusal;
      }
    }
    return undefined;
  }

  /** `stage` is how far the message was read. A version from the record is used only if `versionInRecord`. */
  writeDelete(batch: Batch, stage: ReadStage, versionInRecord: boolean): BadMessage | undefined {
    for (const field of this.fields) {
      if (field.isKey) {
        const refusal = this.writeKey(field, batch, stage);
        if (refusal !== undefined) return refusal;
      } else if (field !== this.version || !this.writeVersion(field, batch, stage, versionInRecord)) {
        batch.columns[field.index].appendNull();
      }
    }
    batch.endDelete();
    return undefined;
  }

  /** A message with no value clears, in a merge, the columns whose `when` names it. Otherwise it may delete. */
  writeTombstone(batch: Batch, deletes: boolean): BadMessage | undefined {
    if (!this.merges || !this.emptyRows.activateEarly())
      return deletes ? this.writeDelete(batch, ReadStage.Key, false) : undefined;
    for (const field of this.fields) {
      if (field.isKey) {
        const refusal = this.writeKey(field, batch, ReadStage.Key);
        if (refusal !== undefined) return refusal;
      } else if (field.when !== undefined && field.isActive) {
        batch.columns[field.index].appendNull();
      } else if (field !== this.version || !this.writeVersion(field, batch, ReadStage.Key, false)) {
        batch.keep(field.index);
      }
    }
    batch.clearOnly();
    batch.endRow();
    return undefined;
  }

  /**
   * Appends the other key of the delete or upsert just written: from the header, or else from the bound paths.
   * A key that does not fit its columns has no row in the table, so nothing is written for it.
   */
  writeOtherKey(batch: Batch, header?: KeyHeader): void {
    for (const field of this.fields) {
      if (!field.isKey) {
        batch.keep(field.index);
        continue;
      }
      const value = header?.valueFor(field);
      if (value ? field.append(value, batch) : this.writeKey(field, batch, ReadStage.Record)) {
        batch.truncate(batch.length);
        return;
      }
    }
    batch.endOtherKey();
  }

  private writeKey(field: MappedField, batch: Batch, stage: ReadStage): BadMessage | undefined {
    const value = field.firstPresent(stage);
    if (value !== undefined) return field.append(value, batch);
    const unread = field.paths.find((path) => stageOf(path) > stage);
    if (unread === undefined) return field.fallback ? field.append(field.fallback, batch) : field.missing();
    return new BadMessage(
      `a message with no value asks for a delete, but the key comes from ${pathText(unread)}; take it from key or topic`,
      field.name,
    );
  }

  /** A delete needs only its keys, so it goes ahead without a version. */
  private writeVersion(
    field: MappedField,
    batch: Batch,
    stage: ReadStage,
    versionInRecord: boolean,
  ): boolean {
    const value = field.firstPresent(stage);
    if (value === undefined || (!versionInRecord && readsRecord(field.paths[field.values.indexOf(value)])))
      return false;
    return field.append(value, batch) === undefined;
  }
}
