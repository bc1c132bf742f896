import { setTimeout as sleep } from 'node:timers/promises';
import { BridgeError } from '../../core/errors.ts';
import type { TableHeader } from '../../table/header.ts';
import type { OffsetSummary } from '../api.ts';
import { CHECKPOINTS, CHECKPOINTS_ANCHOR, type Checkpoints } from '../checkpoints.ts';
import type { Deephaven } from '../client.ts';
import { isAliasOf } from './names.ts';
import type { Incarnation, TableRecords } from './records.ts';
import { sharedSize } from './same-table.ts';
import { openServerLife, type ServerLife } from './server-life.ts';

const TIDYING_MS = 1000;

export interface Attached {
  readonly header: TableHeader;
  readonly incarnation: Incarnation;
  readonly isNew: boolean;
}

/** A pipeline's hold on one incarnation of its table. */
export class Attachment {
  readonly header: TableHeader;
  /** Equal for all replicas, and new whenever the rows may be gone. */
  readonly incarnation: string;
  /** This attachment began the incarnation. */
  readonly isNew: boolean;
  /** The table had no rows when the incarnation began. */
  readonly startedEmpty: boolean;
  /** A variable that stays bound to this very table. */
  readonly anchor: string;
  readonly server: ServerLife;
  readonly checkpoints: Checkpoints;
  private readonly client: Deephaven;
  private readonly records: TableRecords;
  private readonly life: Incarnation;
  private readonly closed = new AbortController();
  private changed = false;
  private readonly listeners: (() => void)[] = [];
  private readonly aliases = new Set<string>();
  /** The outcome of every close look so far. */
  private verified: Promise<void> = Promise.resolve();

  constructor(records: TableRecords, server: ServerLife, attached: Attached) {
    this.header = attached.header;
    this.isNew = attached.isNew;
    this.life = attached.incarnation;
    this.incarnation = this.life.id;
    this.startedEmpty = this.life.startedEmpty;
    this.anchor = this.life.anchor;
    this.server = server;
    this.records = records;
    this.client = records.client;
    this.checkpoints = records.checkpoints;
    const watched = [records.table, this.anchor, CHECKPOINTS.name, CHECKPOINTS_ANCHOR];
    const notify = (): void => {
      this.changed = true;
      for (const listener of this.listeners) listener();
    };
    void this.client.watch(watched, notify, this.closed.signal);
  }

  /** A further variable for the table, through which a writer can be fenced. */
  async newAlias(): Promise<string> {
    const alias = await this.records.newAlias(this.life);
    this.aliases.add(alias);
    return alias;
  }

  /** The name may come from a broker, so anything but an alias of this table is left alone. */
  async retireAlias(alias: string): Promise<void> {
    if (!isAliasOf(this.records.table, alias)) {
      this.client.log.warn(`the stored position names a variable that is no alias of ${this.records.table}`, {
        alias,
      });
      return;
    }
    await this.records.retireAliases([alias]);
    this.aliases.delete(alias);
  }

  /** By `topic/partition`, for append and blink tables. Pass the barrier first. */
  async offsets(prefix: string): Promise<Map<string, OffsetSummary>> {
    const running = this.life.offsets.find((each) => each.prefix === prefix);
    return running
      ? this.client.trackedOffsets(running.variable, prefix)
      : this.client.summarizeOffsets(this.anchor, prefix);
  }

  /** Throws a retryable error once the name no longer means this table. It usually costs one round trip. */
  async check(): Promise<{ size: number }> {
    const size = await sharedSize(this.client, this.anchor, this.records.table);
    if (size === undefined) throw this.replaced();
    if (this.changed) this.verified = this.verified.then(() => this.verify());
    this.changed = false;
    await this.verified;
    return { size };
  }

  /** Calls the listener when `check` is worth calling at once. */
  onChange(listener: () => void): void {
    this.listeners.push(listener);
  }

  /** Also retires its own aliases, if the server answers soon. Never rejects. */
  async close(): Promise<void> {
    this.closed.abort();
    const tidying = this.records.retireAliases([...this.aliases]).catch(() => {});
    this.aliases.clear();
    await Promise.race([tidying, sleep(TIDYING_MS, undefined, { ref: false })]);
  }

  private async verify(): Promise<void> {
    if (!(await this.client.isSameTable(this.anchor, this.records.table))) throw this.replaced();
    await openServerLife(this.client, this.checkpoints);
    if ((await this.records.incarnation())?.anchor === this.anchor) return;
    // Nobody else can find these variables any more.
    await this.records.end(this.life);
    throw this.replaced();
  }

  private replaced(): BridgeError {
    const message = `The table ${this.records.table} was deleted or redefined, or Deephaven has restarted`;
    return new BridgeError('TABLE_REPLACED', message, { retry: true });
  }
}
