import { sleep } from '../core/clock.ts';
import { Condition } from '../core/condition.ts';
import { BridgeError, describeError, isFatal, NotReady } from '../core/errors.ts';
import type { Message } from '../core/message.ts';
import type { CloseMode } from '../core/source.ts';
import type { Backlog } from '../core/status-tracker.ts';
import { MessageDecoder } from '../mapping/message-decoder.ts';
import type { MappingSpec } from '../mapping/spec.ts';
import type { Batcher } from './batcher.ts';
import type { PipelineContext } from './context.ts';
import type { PositionStore } from './position-store.ts';

const SCHEMA_RETRY_MS = 1000;

/**
 * What a source has opened: a queue or an assignment of logs. It decodes each chunk once and gives it to every
 * table's batcher. After a fault a table attaches a new batcher, and reading goes back to where that one begins.
 */
export abstract class SourceBuffer<Store extends PositionStore = PositionStore> {
  /** Empty unless every table is attached. */
  protected batchers: readonly Batcher[] = [];
  protected isDraining: boolean = false;
  private readonly attached: Map<Store, { readonly batcher: Batcher; readonly mapping: MappingSpec }> =
    new Map();
  private decoding:
    | { readonly mappings: readonly MappingSpec[]; readonly decoder: MessageDecoder }
    | undefined;
  private waitsForSchema: boolean = false;
  private readonly changed: Condition = new Condition();
  private readonly lifetime: AbortController = new AbortController();

  constructor(
    protected readonly context: PipelineContext,
    /** One for each table. */
    readonly stores: readonly Store[],
    /** Ends the source's connection. */
    private readonly connection: AbortController,
  ) {}

  get closed(): AbortSignal {
    return this.lifetime.signal;
  }

  abstract backlog(): Backlog;
  /** Resolves once there is a reason to take the table over. */
  abstract needsTable(signal: AbortSignal): Promise<void>;
  /** Called after a takeover, before any row is written. */
  abstract announce(signal: AbortSignal): Promise<void>;
  /** Tells the broker of all that every table has settled. */
  abstract acknowledge(): Promise<void>;
  /** Whether the source should go on reading. */
  protected abstract get hasRoom(): boolean;
  protected abstract get isDrained(): boolean;
  /** Goes back to the first message that some batcher lacks. */
  protected abstract rewind(): void;

  attach(store: Store, batcher: Batcher, mapping: MappingSpec): void {
    this.attached.set(store, { batcher, mapping });
    const tables = this.stores.flatMap((each) => this.attached.get(each) ?? []);
    if (tables.length < this.stores.length) return;
    const mappings = tables.map((table) => table.mapping);
    if (!this.decoding?.mappings.every((each, index) => each === mappings[index]))
      this.decoding = { mappings, decoder: new MessageDecoder(mappings) };
    this.batchers = tables.map((table) => table.batcher);
    this.rewind();
    this.resume();
  }

  detach(store: Store): void {
    this.attached.delete(store);
    this.batchers = [];
    this.changed.notify();
  }

  /** Called when a batcher may have room again. */
  resume(): void {
    this.changed.notify();
  }

  room(): Promise<void> {
    return this.changed.until(() => this.closed.aborted || this.hasRoom);
  }

  flush(): void {
    for (const { batcher } of this.attached.values()) batcher.flush();
  }

  async close(how: CloseMode): Promise<void> {
    if (how === 'drain' && !this.closed.aborted) {
      this.isDraining = true;
      this.flush();
      await this.changed.until(() => this.closed.aborted || this.isDrained);
      if (!this.closed.aborted)
        await Promise.race([this.finish(), this.changed.until(() => this.closed.aborted)]);
    }
    if (this.closed.aborted) return;
    this.batchers = [];
    this.context.status.waitingSince = undefined;
    this.lifetime.abort();
    this.changed.notify();
  }

  /** Drops what is not settled and ends the source's connection. A fatal reason stops the pipeline. */
  abort(reason: unknown): void {
    void this.close('lost');
    this.connection.abort(reason);
  }

  /** The last step of a drain. Never rejects. */
  protected async finish(): Promise<void> {}

  protected get batchersAreIdle(): boolean {
    return [...this.attached.values()].every(({ batcher }) => batcher.isIdle);
  }

  protected isAttached(store: Store): boolean {
    return this.attached.has(store);
  }

  protected get batchersHaveRoom(): boolean {
    const { batchers } = this;
    for (let table = 0; table < batchers.length; table++) if (!batchers[table].hasRoom) return false;
    return batchers.length > 0 && !this.waitsForSchema;
  }

  /**
   * Batches the messages from `first` up to `end`, a chunk at a time, and keeps none of them.
   * Gives the index of the first that has to be given again.
   */
  protected distribute(stream: number, messages: readonly Message[], first: number, end: number): number {
    const { batchers, decoding } = this;
    if (decoding === undefined) return first;
    const { decoder } = decoding;
    let next = first;
    try {
      while (next < end && this.batchersHaveRoom) {
        for (const batcher of batchers) batcher.beginChunk(stream);
        const chunkEnd = decoder.readChunk(messages, next, end, batchers);
        for (let table = 0; table < batchers.length; table++)
          batchers[table].addChunk(messages, next, chunkEnd, decoder.mappers[table]);
        next = chunkEnd;
      }
    } catch (error) {
      if (error instanceof NotReady) void this.waitForSchema(error.ready);
      else this.abort(isFatal(error) ? error : mappingFailure(error, decoder.message));
    }
    return next;
  }

  private async waitForSchema(ready: Promise<void>): Promise<void> {
    const { status, runtime } = this.context;
    this.waitsForSchema = true;
    try {
      await ready;
      status.resume('schema');
    } catch (error) {
      status.pause('schema', error);
      await sleep(runtime.clock, SCHEMA_RETRY_MS, this.closed).catch(() => status.resume('schema'));
    }
    this.waitsForSchema = false;
    this.resume();
  }
}

/** Only a message's own content makes a dead letter. Any other failure would make one of every message. */
function mappingFailure(cause: unknown, { topic, position }: Message): BridgeError {
  const message = `the bridge failed on message ${position} of ${topic}, which stays in the broker: ${describeError(cause)}`;
  return new BridgeError('MAPPING_FAILED', message, { retry: false, cause });
}
