import type { BadMessage } from '../core/errors.ts';
import type { Span } from '../core/message.ts';
import { MessageCondition } from './condition.ts';
import { EmptyRowCheck } from './empty-row-check.ts';
import { DebeziumEnvelope } from './envelopes/debezium.ts';
import { KeyHeader } from './envelopes/debezium-key-header.ts';
import { Change } from './envelopes/envelope.ts';
import { ExpansionLimit } from './expansion-limit.ts';
import type { Explode } from './explode.ts';
import type { MappedField } from './field.ts';
import type { MessageDecoder } from './message-decoder.ts';
import { type PathResolver, ReadStage, stageOf } from './path-resolver.ts';
import { NOT_REPEATED, RowAction, RowPlan } from './row-plan.ts';
import { within } from './row-writer.ts';
import type { SlotRef } from './scope.ts';
import type { MappingSpec } from './spec.ts';
import { tombstoneDeletes } from './tombstones.ts';
import { TruncateCheck } from './truncates.ts';

/** Decides what each decoded record does to the table: nothing, rows or deletes. It converts no value. */
export class RecordMapper {
  /** Debezium's tombstones only repeat the delete before them. */
  readonly takesTombstones: boolean;
  private readonly tombstoneDeletes: boolean;
  private readonly isKeyed: boolean;
  private readonly decoder: MessageDecoder;
  private readonly explode: Explode | undefined;
  private readonly merges: boolean;
  private readonly emptyRows: EmptyRowCheck;
  /** The paths in `value` that keys come from. */
  private readonly keysInValue: readonly SlotRef[];
  /** Whether each item has a key of its own. */
  private readonly hasItemKeys: boolean;
  private readonly whereRecord: MessageCondition | undefined;
  private readonly whereItem: MessageCondition | undefined;
  private readonly deleteWhen: MessageCondition | undefined;
  private readonly earlyDeleteWhen: MessageCondition | undefined;
  private readonly deleteReadsValue: boolean;
  /** Whether a delete has to look at each item. If not, it needs no array. */
  private readonly deletesByItem: boolean;
  private readonly replaceWhen: MessageCondition | undefined;
  /** A `delete_when` that judges a record as a whole. */
  private readonly deleteRecordWhen: MessageCondition | undefined;
  /** Set while the scopes of the message's records have been deleted ahead of all its rows. */
  private hasReplaced: boolean = false;
  private readonly truncates: TruncateCheck | undefined;
  readonly plan: RowPlan;
  readonly expansion: ExpansionLimit;
  /** Only where a change of key can have values to carry over. */
  readonly keyHeader: KeyHeader | undefined;

  constructor(
    spec: MappingSpec,
    resolver: PathResolver,
    private readonly fields: readonly MappedField[],
    where: MessageCondition,
  ) {
    this.isKeyed = spec.table.kind === 'keyed';
    this.takesTombstones =
      this.isKeyed && (spec.tombstones ? spec.tombstones === 'delete' : spec.envelope !== 'debezium');
    this.tombstoneDeletes = tombstoneDeletes(spec);
    this.decoder = resolver.decoder;
    this.explode = resolver.explode;
    this.merges = spec.table.update === 'merge';
    this.emptyRows = new EmptyRowCheck(fields, resolver, spec.table.version);
    const keyPaths = fields.flatMap((field) => (field.isKey ? field.paths : []));
    this.keysInValue = keyPaths.filter(({ root }) => root === 'value').map((path) => resolver.refOf(path));
    this.hasItemKeys = keyPaths.some((path) => stageOf(path) === ReadStage.Item);
    this.whereRecord = where.within(ReadStage.Record);
    this.whereItem = where.within(ReadStage.Item);
    this.deleteWhen = spec.deleteWhen && MessageCondition.compile(spec.deleteWhen, resolver, spec.limits);
    this.earlyDeleteWhen = this.deleteWhen?.within(ReadStage.Message, ReadStage.Key);
    this.deleteReadsValue = this.deleteWhen?.within(ReadStage.Record, ReadStage.Item) !== undefined;
    this.deletesByItem = this.hasItemKeys || this.deleteWhen?.within(ReadStage.Item) !== undefined;
    this.replaceWhen = spec.replace && MessageCondition.compile(spec.replace.when, resolver, spec.limits);
    this.deleteRecordWhen = this.deleteWhen?.within(ReadStage.Item) ? undefined : this.deleteWhen;
    this.truncates = spec.envelope === 'debezium' ? new TruncateCheck(spec, fields) : undefined;
    const carriesValues = !this.explode && fields.some((field) => field.mayBePlaceholder);
    this.keyHeader = carriesValues ? new KeyHeader(spec, this.decoder.cells) : undefined;
    const refs = [
      ...fields.flatMap(({ values }) => values.map(({ ref }) => ref)),
      ...(this.explode?.refs ?? []),
    ];
    const scopes = new Set([
      ...refs.map(({ scope }) => scope),
      ...(this.keyHeader ? [this.keyHeader.scope] : []),
    ]);
    this.plan = new RowPlan(
      [...scopes],
      fields.filter((field) => field.when),
    );
    this.expansion = new ExpansionLimit(spec.limits, fields, this.plan);
  }

  /** Whether the topic, headers and key already show that the message sets no column and deletes nothing. */
  ignores(hasValue: boolean): boolean {
    if (!this.emptyRows.rulesOut() || (hasValue && this.replaceWhen !== undefined)) return false;
    if (this.deleteWhen === undefined || (this.deleteReadsValue && !hasValue)) return true;
    return this.earlyDeleteWhen?.holds() === false;
  }

  /** A refusal may leave rows in the plan. */
  map(): BadMessage | undefined {
    const { records } = this.decoder;
    const { expansion, plan } = this;
    expansion.begin();
    plan.record = plan.item = NOT_REPEATED;
    this.truncates?.noteTopic(this.decoder.message.topic);
    this.hasReplaced = false;
    if (records.count === 1) return this.mapRecord(0);
    if (this.replaceWhen !== undefined && this.explode === undefined) this.replaceAhead();
    const bytesPerRow = expansion.bytesPerRow(records.count, ReadStage.Key);
    for (let index = 0; index < records.count; index++) {
      plan.record = index;
      plan.item = NOT_REPEATED;
      const refusal = this.mapRecord(index) ?? expansion.charge(bytesPerRow);
      if (refusal !== undefined) return within(`record ${index + 1}`, refusal);
    }
    return undefined;
  }

  mapTombstone(): undefined {
    this.plan.record = this.plan.item = NOT_REPEATED;
    return this.addTombstone();
  }

  /** A truncate has no key, so what the key says of other messages does not hold for it. */
  mapOnlyTruncate(value: Span): BadMessage | undefined {
    const { decoder } = this;
    if (this.truncates === undefined || !this.isKeyed || decoder.readValue(value) !== undefined)
      return undefined;
    return decoder.records.count === 1 && decoder.openRecord(0) === Change.Truncate ? this.map() : undefined;
  }

  /** Where each record is one row, all the records of a message make up one snapshot. */
  private replaceAhead(): void {
    for (let index = 0; index < this.decoder.records.count; index++) {
      this.plan.record = index;
      const change = this.decoder.openRecord(index);
      const isRow = change === Change.Row || change === Change.Create || change === Change.Update;
      if (isRow && this.whereRecord?.holds() !== false && this.replaceWhen?.holds())
        this.add(RowAction.Replace, ReadStage.Record);
    }
    this.hasReplaced = true;
  }

  private mapRecord(index: number): BadMessage | undefined {
    const change = this.decoder.openRecord(index);
    return change === Change.Row ? this.mapRow() : this.mapChange(change, index);
  }

  private mapChange(change: Change, index: number): BadMessage | undefined {
    switch (change) {
      case Change.Create:
        return this.keyHeader ? this.mapHalf(false, this.keyHeader) : this.mapRow();
      case Change.Update:
        return this.mapUpdate();
      case Change.Delete:
        if (this.keyHeader) return this.mapHalf(true, this.keyHeader);
        return this.isKeyed ? this.mapDelete() : this.mapRow();
      case Change.Tombstone:
        return this.takesTombstones ? this.addTombstone() : undefined;
      case Change.Truncate:
        if (this.whereRecord?.mayHoldForDeleted() === false) return undefined;
        return (
          this.truncates?.refusal(this.decoder.message, index) ??
          this.add(RowAction.Truncate, ReadStage.Record)
        );
      default:
        return undefined;
    }
  }

  private mapRow(): BadMessage | undefined {
    if (this.whereRecord !== undefined && !this.whereRecord.holds()) return undefined;
    if (this.replaceWhen?.holds()) {
      // A snapshot that is a delete as well has no rows.
      if (this.deleteRecordWhen?.holds()) return this.add(RowAction.Replace, ReadStage.Record);
      if (!this.hasReplaced) this.add(RowAction.Replace, ReadStage.Record);
    }
    if (!this.deletesByItem && this.deleteWhen?.holds()) return this.add(RowAction.Delete, ReadStage.Record);
    return this.explode === undefined ? this.addUpsert() : this.mapItems(this.explode, false);
  }

  /** The version in a deleted row is that of its last update or a placeholder, and cannot order the delete. */
  private mapDelete(): BadMessage | undefined {
    if (this.whereRecord?.mayHoldForDeleted() === false) return undefined;
    if (this.explode !== undefined && this.hasItemKeys)
      return this.replaceWhen?.holds()
        ? this.add(RowAction.ReplaceOldRow, ReadStage.Record)
        : this.mapItems(this.explode, true);
    return this.add(RowAction.DeleteOfOldRow, ReadStage.Record);
  }

  /** Debezium sends a delete when the primary key changes, but the table may be keyed by other columns. */
  private mapUpdate(): BadMessage | undefined {
    const { envelope } = this.decoder;
    if (!(envelope instanceof DebeziumEnvelope) || !envelope.hasChanged(this.keysInValue))
      return this.mapRow();
    const carries = this.keyHeader !== undefined && this.fields.some((field) => field.isPlaceholder());
    let start = this.plan.length;
    envelope.show('Before');
    const badDelete = this.mapDelete();
    this.plan.item = NOT_REPEATED;
    envelope.show('After');
    if (badDelete !== undefined) return badDelete;
    if (carries && this.plan.length > start) this.add(RowAction.OtherKey, ReadStage.Record);
    start = this.plan.length;
    const refusal = this.mapRow();
    if (refusal !== undefined || !carries || this.plan.length === start) return refusal;
    envelope.show('Before');
    this.add(RowAction.OtherKey, ReadStage.Record);
    envelope.show('After');
    return undefined;
  }

  /** Maps a create or a delete that may be one half of a change of primary key. */
  private mapHalf(isDelete: boolean, header: KeyHeader): BadMessage | undefined {
    const start = this.plan.length;
    const refusal = isDelete ? this.mapDelete() : this.mapRow();
    if (refusal !== undefined || this.plan.length === start) return refusal;
    if (header.read(this.decoder.message, isDelete ? '__debezium.newkey' : '__debezium.oldkey'))
      this.add(RowAction.OtherKeyInHeader, ReadStage.Record);
    return undefined;
  }

  private mapItems(explode: Explode, deletesAll: boolean): BadMessage | undefined {
    const misfit = explode.check();
    if (misfit !== undefined) return misfit;
    for (let branch = 0; branch < explode.branchCount; branch++) {
      this.plan.branch = branch;
      const count = explode.enter(branch);
      const bytesPerRow = this.expansion.bytesPerRow(count, ReadStage.Record);
      for (let index = 0; index < count; index++) {
        explode.select(index);
        this.plan.item = index;
        if (this.whereItem !== undefined && !this.whereItem.holds()) continue;
        const deletes = deletesAll || (this.deletesByItem && this.deleteWhen?.holds() === true);
        const refusal = deletes
          ? this.add(deletesAll ? RowAction.DeleteOfOldRow : RowAction.Delete, ReadStage.Item)
          : this.addUpsert();
        if (refusal !== undefined) return within(explode.describe(branch, index), refusal);
        const excess = this.expansion.charge(bytesPerRow);
        if (excess !== undefined) return excess;
      }
    }
    return undefined;
  }

  private addUpsert(): BadMessage | undefined {
    if (!this.emptyRows.activate()) return undefined;
    return this.emptyRows.check() ?? this.add(RowAction.Upsert, ReadStage.Item);
  }

  /** A message with no value clears, in a merge, the columns whose `when` names it. Otherwise it may delete. */
  private addTombstone(): undefined {
    if (this.merges && this.emptyRows.activateEarly()) return this.add(RowAction.Clear, ReadStage.Key);
    const deletes =
      this.tombstoneDeletes || (!this.deleteReadsValue && this.earlyDeleteWhen?.holds() === true);
    return deletes ? this.add(RowAction.DeleteOfOldRow, ReadStage.Key) : undefined;
  }

  private add(action: RowAction, stage: ReadStage): undefined {
    this.plan.add(action, stage);
    return undefined;
  }
}
