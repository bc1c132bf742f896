import type { Decoder } from '../core/format.ts';
import type { Message } from '../core/message.ts';
import { Frames } from '../core/slots.ts';
import type { Batch } from '../table/batch.ts';
import { Condition } from './condition.ts';
import { KeyReader } from './key-reader.ts';
import { PathResolver, Stage } from './path-resolver.ts';
import { Payloads } from './payload.ts';
import { RecordMapper } from './record-mapper.ts';
import { RowWriter } from './row-writer.ts';
import type { MappingSpec } from './spec.ts';

/** Turns messages into rows. It reads no more of a message than it needs to decide that it is skipped. */
export class Mapper {
  private readonly resolver: PathResolver;
  private readonly rows: RowWriter;
  private readonly records: RecordMapper;
  private readonly whereMessage: Condition | undefined;
  private readonly whereKey: Condition | undefined;
  private readonly key: KeyReader | undefined;
  private readonly payloads: Payloads;
  private readonly decoder: Decoder;
  private readonly frames: Frames;

  /** The spec has passed `checkMapping`. */
  constructor(spec: MappingSpec) {
    const resolver = new PathResolver(spec);
    const where = Condition.compile(spec.where, resolver, spec.limits);
    this.resolver = resolver;
    this.rows = new RowWriter(spec, resolver);
    this.records = new RecordMapper(spec, resolver, this.rows, where);
    this.whereMessage = where.within(Stage.Message);
    this.whereKey = where.within(Stage.Key);
    this.payloads = new Payloads(spec.limits);
    // Only now is every path known.
    this.key = resolver.key && new KeyReader(spec, resolver.key.projection, resolver.key.envelope);
    this.decoder = spec.value.decoder(resolver.valueProjection);
    this.frames = new Frames(resolver.valueProjection);
  }

  /** Appends the message's rows, if it has any. On BadMessage or NotReady the batch is left as it was. */
  map(message: Message, batch: Batch): void {
    const { value } = message;
    if (value === null && !this.records.takesTombstones) return;
    this.resolver.metadata.read(message);
    if (this.whereMessage !== undefined && !this.whereMessage.holds()) return;
    this.key?.read(message);
    if ((this.whereKey !== undefined && !this.whereKey.holds()) || this.records.ignores(value !== null))
      return;

    // Decoding appends nothing, so what it throws need not be caught and thrown again.
    this.frames.reset();
    if (value !== null) this.decoder.decode(this.payloads.open(value, message), this.frames, message);
    const start = batch.length;
    let failure: unknown;
    try {
      failure =
        value === null ? this.rows.writeTombstone(batch) : this.records.map(this.frames, message, batch);
    } catch (error) {
      failure = error;
    }
    if (failure === undefined) return;
    batch.truncate(start);
    throw failure;
  }
}
