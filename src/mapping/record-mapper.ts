import { BadMessage } from '../core/errors.ts';
import type { Batch } from '../table/batch.ts';
import { MessageCondition } from './condition.ts';
import { DebeziumEnvelope } from './envelopes/debezium.ts';
import { KeyHeader } from './envelopes/debezium-key-header.ts';
import { Change } from './envelopes/envelope.ts';
import { ExpansionLimit } from './expansion-limit.ts';
import type { Explode } from './explode.ts';
import type { MessageDecoder } from './message-decoder.ts';
import { type PathResolver, ReadStage } from './path-resolver.ts';
import type { RowWriter } from './row-writer.ts';
import type { MappingSpec } from './spec.ts';
import { tombstoneDeletes } from './tombstones.ts';

const TRUNCATE =
  'the source table was truncated, which the bridge does not repeat; rebuild the table with dh-bridge reset, or skip truncates with where: { envelope.op: { not: t } }';

/** Decides what each decoded record does to the table: nothing, rows or deletes. */
export class RecordMapper {
  /** Debezium's tombstones only repeat the delete before them. */
  readonly takesTombstones: boolean;
  private readonly tombstoneDeletes: boolean;
  private readonly isKeyed: boolean;
  private readonly decoder: MessageDecoder;
  private readonly explode: Explode | undefined;
  private readonly rows: RowWriter;
  private readonly whereRecord: MessageCondition | undefined;
  private readonly whereItem: MessageCondition | undefined;
  private readonly deleteWhen: MessageCondition | undefined;
  private readonly earlyDeleteWhen: MessageCondition | undefined;
  private readonly deleteReadsValue: boolean;
  /** Whether a delete has to look at each item. If not, it needs no array. */
  private readonly deletesByItem: boolean;
  private readonly expansion: ExpansionLimit;
  /** Only where a change of key can have values to carry over. */
  private readonly keyHeader: KeyHeader | undefined;

  constructor(spec: MappingSpec, resolver: PathResolver, rows: RowWriter, where: MessageCondition) {
    this.isKeyed = spec.table.kind === 'keyed';
    this.takesTombstones =
      this.isKeyed && (spec.tombstones ? spec.tombstones === 'delete' : spec.envelope !== 'debezium');
    this.tombstoneDeletes = tombstoneDeletes(spec);
    this.decoder = resolver.decoder;
    this.explode = resolver.explode;
    this.rows = rows;
    this.whereRecord = where.within(ReadStage.Record);
    this.whereItem = where.within(ReadStage.Item);
    this.deleteWhen = spec.deleteWhen && MessageCondition.compile(spec.deleteWhen, resolver, spec.limits);
    this.earlyDeleteWhen = this.deleteWhen?.within(ReadStage.Message, ReadStage.Key);
    this.deleteReadsValue = this.deleteWhen?.within(ReadStage.Record, ReadStage.Item) !== undefined;
    this.deletesByItem = rows.hasItemKeys || this.deleteWhen?.within(ReadStage.Item) !== undefined;
    const carriesValues = !this.explode && rows.fields.some((field) => field.mayBePlaceholder);
    this.keyHeader = carriesValues ? new KeyHeader(spec) : undefined;
    this.expansion = new ExpansionLimit(spec.limits, rows);
  }

  /** Whether the topic, headers and key already show that the message sets no column and deletes nothing. */
  ignores(hasValue: boolean): boolean {
    if (!this.rows.emptyRows.rulesOut()) return false;
    if (this.deleteWhen === undefined || (this.deleteReadsValue && !hasValue)) return true;
    return this.earlyDeleteWhen?.holds() === false;
  }

  /** A refusal may leave rows in the batch. */
  map(batch: Batch): BadMessage | undefined {
    const { records } = this.decoder;
    const { expansion } = this;
    expansion.begin(batch);
    if (records.count === 1) return this.mapRecord(0, batch);
    const bytesPerRow = expansion.bytesPerRow(records.count, ReadStage.Key);
    for (let index = 0; index < records.count; index++) {
      const refusal = this.mapRecord(index, batch) ?? expansion.charge(batch, bytesPerRow);
      if (refusal !== undefined) return within(`record ${index + 1}`, refusal);
    }
    return undefined;
  }

  mapTombstone(batch: Batch): BadMessage | undefined {
    const meetsDeleteWhen = !this.deleteReadsValue && this.earlyDeleteWhen?.holds() === true;
    return this.rows.writeTombstone(batch, this.tombstoneDeletes || meetsDeleteWhen);
  }

  private mapRecord(index: number, batch: Batch): BadMessage | undefined {
    const change = this.decoder.openRecord(index);
    return change === Change.Row ? this.mapRow(batch) : this.mapChange(change, batch);
  }

  private mapChange(change: Change, batch: Batch): BadMessage | undefined {
    switch (change) {
      case Change.Create:
        return this.keyHeader ? this.mapHalf(false, this.keyHeader, batch) : this.mapRow(batch);
      case Change.Update:
        return this.mapUpdate(batch);
      case Change.Delete:
        if (this.keyHeader) return this.mapHalf(true, this.keyHeader, batch);
        return this.isKeyed ? this.mapDelete(batch) : this.mapRow(batch);
      case Change.Tombstone:
        return this.takesTombstones ? this.mapTombstone(batch) : undefined;
      case Change.Truncate:
        return this.whereRecord?.mayHoldForDeleted() === false ? undefined : new BadMessage(TRUNCATE);
      default:
        return undefined;
    }
  }

  private mapRow(batch: Batch): BadMessage | undefined {
    if (this.whereRecord !== undefined && !this.whereRecord.holds()) return undefined;
    if (!this.deletesByItem && this.deleteWhen?.holds())
      return this.rows.writeDelete(batch, ReadStage.Record, true);
    return this.explode === undefined ? this.rows.writeRow(batch) : this.mapItems(this.explode, false, batch);
  }

  /** The version in a deleted row is that of its last update or a placeholder, and cannot order the delete. */
  private mapDelete(batch: Batch): BadMessage | undefined {
    if (this.whereRecord?.mayHoldForDeleted() === false) return undefined;
    if (this.explode !== undefined && this.rows.hasItemKeys) return this.mapItems(this.explode, true, batch);
    return this.rows.writeDelete(batch, ReadStage.Record, false);
  }

  /** Debezium sends a delete when the primary key changes, but the table may be keyed by other columns. */
  private mapUpdate(batch: Batch): BadMessage | undefined {
    const { envelope } = this.decoder;
    const { rows } = this;
    if (!(envelope instanceof DebeziumEnvelope) || !envelope.hasChanged(rows.keysInValue))
      return this.mapRow(batch);
    const carries = this.keyHeader !== undefined && rows.fields.some((field) => field.isPlaceholder());
    let start = batch.length;
    envelope.show('Before');
    const badDelete = this.mapDelete(batch);
    envelope.show('After');
    if (badDelete !== undefined) return badDelete;
    if (carries && batch.length > start) rows.writeOtherKey(batch);
    start = batch.length;
    const refusal = this.mapRow(batch);
    if (refusal !== undefined || !carries || batch.length === start) return refusal;
    envelope.show('Before');
    rows.writeOtherKey(batch);
    envelope.show('After');
    return undefined;
  }

  /** Maps a create or a delete that may be one half of a change of primary key. */
  private mapHalf(isDelete: boolean, header: KeyHeader, batch: Batch): BadMessage | undefined {
    const start = batch.length;
    const refusal = isDelete ? this.mapDelete(batch) : this.mapRow(batch);
    if (refusal !== undefined || batch.length === start) return refusal;
    if (header.read(this.decoder.message, isDelete ? '__debezium.newkey' : '__debezium.oldkey'))
      this.rows.writeOtherKey(batch, header);
    return undefined;
  }

  private mapItems(explode: Explode, deletesAll: boolean, batch: Batch): BadMessage | undefined {
    const misfit = explode.check();
    if (misfit !== undefined) return misfit;
    for (const branch of explode.branches) {
      const count = explode.enter(branch);
      const bytesPerRow = this.expansion.bytesPerRow(count, ReadStage.Record);
      for (let index = 0; index < count; index++) {
        explode.select(index);
        if (this.whereItem !== undefined && !this.whereItem.holds()) continue;
        const deletes = deletesAll || (this.deletesByItem && this.deleteWhen?.holds() === true);
        const refusal = deletes
          ? this.rows.writeDelete(batch, ReadStage.Item, !deletesAll)
          : this.rows.writeRow(batch);
        if (refusal !== undefined) return within(explode.describe(), refusal);
        const excess = this.expansion.charge(batch, bytesPerRow);
        if (excess !== undefined) return excess;
      }
    }
    return undefined;
  }
}

function within(part: string, { reason, column }: BadMessage): BadMessage {
  return new BadMessage(`in ${part}, ${reason}`, column);
}
