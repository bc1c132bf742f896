import { BadMessage } from '../core/errors.ts';
import type { Batch } from '../table/batch.ts';
import { MessageCondition } from './condition.ts';
import type { MessageDecoder } from './message-decoder.ts';
import { PathResolver, ReadStage } from './path-resolver.ts';
import { RecordMapper } from './record-mapper.ts';
import { RowWriter } from './row-writer.ts';
import type { MappingSpec } from './spec.ts';

/** Turns messages into one table's rows. It skips a message before decoding its key or value where it can. */
export class TableMapper {
  readonly readsKey: boolean;
  private readonly records: RecordMapper;
  private readonly whereMessage: MessageCondition | undefined;
  private readonly whereKey: MessageCondition | undefined;

  constructor(
    spec: MappingSpec,
    private readonly decoder: MessageDecoder,
  ) {
    const resolver = new PathResolver(spec, decoder);
    const where = MessageCondition.compile(spec.where, resolver, spec.limits);
    this.records = new RecordMapper(spec, resolver, new RowWriter(spec, resolver), where);
    this.whereMessage = where.within(ReadStage.Message);
    this.whereKey = where.within(ReadStage.Key);
    this.readsKey = resolver.readsKey;
  }

  /** Appends the loaded message's rows, if it has any. On BadMessage or NotReady the batch is left as it was. */
  map(batch: Batch): void {
    const { decoder } = this;
    const { value, rejection } = decoder.message;
    if (rejection !== undefined) throw new BadMessage(rejection);
    if (value === null && !this.records.takesTombstones) return;
    decoder.readMetadata();
    if (this.whereMessage !== undefined && !this.whereMessage.holds()) return;
    const badKey = this.readsKey ? decoder.readKey() : undefined;
    if (badKey !== undefined) throw badKey;
    if ((this.whereKey !== undefined && !this.whereKey.holds()) || this.records.ignores(value !== null))
      return;

    const start = batch.length;
    let failure: unknown;
    try {
      failure =
        value === null
          ? this.records.mapTombstone(batch)
          : (decoder.readValue(value) ?? this.records.map(batch));
    } catch (error) {
      failure = error;
    }
    if (failure === undefined) return;
    batch.truncate(start);
    throw failure;
  }
}
