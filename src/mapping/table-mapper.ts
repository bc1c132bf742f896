import { BadMessage } from '../core/errors.ts';
import type { Message } from '../core/message.ts';
import type { Batch } from '../table/batch.ts';
import { MessageCondition } from './condition.ts';
import { MappedField } from './field.ts';
import type { MessageDecoder } from './message-decoder.ts';
import { PathResolver, ReadStage } from './path-resolver.ts';
import { RecordMapper } from './record-mapper.ts';
import type { RowPlan } from './row-plan.ts';
import { RowWriter } from './row-writer.ts';
import type { MappingSpec } from './spec.ts';

/** Turns a chunk into one table's rows. It skips a message before decoding its key or value where it can. */
export class TableMapper {
  readonly readsKey: boolean;
  readonly plan: RowPlan;
  /** After `write`, what became of each message of the chunk: a refusal, or so many rows. */
  readonly refusals: readonly (BadMessage | undefined)[];
  readonly rowCounts: Int32Array;
  private readonly records: RecordMapper;
  private readonly writer: RowWriter;
  private readonly whereMessage: MessageCondition | undefined;
  private readonly whereKey: MessageCondition | undefined;

  constructor(
    spec: MappingSpec,
    private readonly decoder: MessageDecoder,
  ) {
    const resolver = new PathResolver(spec, decoder);
    const where = MessageCondition.compile(spec.where, resolver, spec.limits);
    const fields = spec.columns.map((column, index) => new MappedField(column, index, resolver, spec));
    this.records = new RecordMapper(spec, resolver, fields, where);
    this.plan = this.records.plan;
    this.writer = new RowWriter(
      this.plan,
      fields,
      this.records.keyHeader,
      resolver.explode,
      this.records.expansion,
    );
    this.refusals = this.writer.refusals;
    this.rowCounts = this.writer.rowCounts;
    this.whereMessage = where.within(ReadStage.Message);
    this.whereKey = where.within(ReadStage.Key);
    this.readsKey = resolver.readsKey;
  }

  beginChunk(): void {
    this.writer.beginChunk();
  }

  /** Plans the rows of the decoder's message, if it is `wanted`, and gives their number. */
  planMessage(index: number, wanted: boolean | BadMessage): number {
    const { plan } = this;
    const start = plan.length;
    let refusal = typeof wanted === 'boolean' ? undefined : wanted;
    plan.message = index;
    try {
      if (wanted === true) refusal = this.planRows(this.decoder.message);
    } catch (error) {
      if (!(error instanceof BadMessage)) throw error;
      refusal = error;
    }
    this.writer.endMessage(index, plan.length - start, refusal);
    return plan.length - start;
  }

  /** Appends the rows of the chunk that the decoder has read. A refused message leaves none. */
  write(batch: Batch): void {
    try {
      this.writer.write(batch, this.decoder.chunkBytes);
    } catch (error) {
      this.decoder.pointAt(this.writer.lastMessage);
      throw error;
    }
  }

  private planRows({ value, rejection }: Message): BadMessage | undefined {
    const { decoder, records } = this;
    if (rejection !== undefined) return new BadMessage(rejection);
    if (value === null && !records.takesTombstones) return undefined;
    decoder.readMetadata();
    if (this.whereMessage !== undefined && !this.whereMessage.holds()) return undefined;
    const badKey = this.readsKey ? decoder.readKey() : undefined;
    if (badKey !== undefined) return badKey;
    if ((this.whereKey !== undefined && !this.whereKey.holds()) || records.ignores(value !== null))
      return decoder.message.key === null && value !== null ? records.mapOnlyTruncate(value) : undefined;
    return value === null ? records.mapTombstone() : (decoder.readValue(value) ?? records.map());
  }
}
