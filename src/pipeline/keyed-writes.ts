// What the write loop has to know and do for a keyed table, beyond adding rows.
import type { Log } from '../core/log.ts';
import { needsSingleReader, scopesOf } from '../mapping/spec.ts';
import type { Batch, Changes } from '../table/batch.ts';
import { type DeletedVersions, VersionedKeys } from '../table/keyed/deleted-versions.ts';
import { KeyTimes } from '../table/keyed/key-times.ts';
import { Operation } from '../table/keyed/row-ops.ts';
import { KeyedState } from '../table/keyed/state.ts';
import type { Rows } from '../table/rows.ts';
import type { PendingBatch } from './pending-batch.ts';
import type { StreamCursor } from './position-store.ts';
import { ScopeSpread } from './scope-spread.ts';
import type { Target } from './target.ts';

export class KeyedWrites {
  /** A message has asked to keep a value, so the table's rows must be remembered. */
  private keepsValues: boolean = false;
  /** The keys are read back for a truncate that is about to come again. */
  private awaitsTruncate: boolean = false;
  private validates: { readonly target: Target; readonly answer: boolean } | undefined = undefined;
  private hasRefused: boolean = false;
  private readonly spread: ScopeSpread;
  /** Undefined while no timestamps are compared. */
  private times: KeyTimes | undefined = undefined;
  private timedEpoch: string | undefined = undefined;
  private cursors: readonly StreamCursor[] = [];

  constructor(
    private readonly deletedVersions: DeletedVersions,
    log: Log,
  ) {
    this.spread = new ScopeSpread(log);
  }

  /** Whether a batch needs more than the state has. Where others may write too, each truncate reads the keys afresh. */
  lacksState({ mapping }: Target, batch: Batch, state: KeyedState | undefined): boolean {
    if (batch.keepsValues && !state?.keepsValues) return true;
    return batch.deletesScopes && !this.awaitsTruncate && !needsSingleReader(mapping);
  }

  /** Has the next `load` bring what the batch lacks. */
  require({ keepsValues, deletesScopes }: Batch): void {
    this.keepsValues ||= keepsValues;
    this.awaitsTruncate ||= deletesScopes;
  }

  /** Whether batches must note where their rows came from. It can only turn false until the next `begin`. */
  get comparesTimes(): boolean {
    return this.times !== undefined;
  }

  /** Timestamps decide between the streams, unless a version does, or scopes need their messages as they come. */
  begin({ table, mapping }: Target, cursors: readonly StreamCursor[]): void {
    const { kind, version, update } = mapping.table;
    this.cursors = cursors;
    this.times?.rewind();
    if (kind !== 'keyed' || cursors.length < 2 || version !== undefined || mapping.replace) return;
    if (this.timedEpoch !== table.epoch)
      this.times = new KeyTimes(table.header, update === 'merge', cursors.length);
    this.timedEpoch = table.epoch;
  }

  /** Folds a batch to what it does to the table. */
  reduce(target: Target, { rows, origins }: PendingBatch, state: KeyedState | undefined): Changes {
    if (this.lacksState(target, rows, state)) return rows.reduce();
    const { times } = this;
    if (!times) return rows.reduce(state);
    const changes = rows.reduce(state, (numbered) => times.markOutdated(numbered, origins));
    if (!times.isNeeded) this.times = undefined;
    return changes;
  }

  /** Reads back what merging, versions and scopes need to know, if anything does. */
  async load(
    { table, mapping }: Target,
    variable: string,
    truncates?: Rows,
  ): Promise<KeyedState | undefined> {
    const { update, version } = mapping.table;
    const keepsValues = this.keepsValues || update === 'merge';
    if (!keepsValues && !this.awaitsTruncate && !needsSingleReader(mapping)) return undefined;
    const { header, checkpoints } = table;
    const { deletedVersions } = this;
    const scopes = scopesOf(mapping);
    const state = new KeyedState(header, { version, keepsValues, scopes, deletedVersions });
    // A read just after a write's answer can still lack its rows.
    await checkpoints.nextCycle();
    for await (const rows of table.readRows(variable, state.columns, mapping.columns)) state.load(rows);
    const scope = scopes.get(Operation.Truncate) ?? [];
    deletedVersions.restart(
      truncates && version !== undefined ? new VersionedKeys(truncates, scope, version) : undefined,
    );
    return state;
  }

  /**
   * An Add and a Delete land in different update cycles. With the Delete first, the rows in between were all there
   * before, so that an order book is never crossed. But a batch whose Add is refused must have changed nothing, and a
   * change of key that is interrupted must still find its old row.
   */
  async deletesFirst(target: Target, batch: Batch, { adds, deletes }: Changes): Promise<boolean> {
    if (adds.length === 0 || deletes.length === 0 || batch.changesKeys || this.hasRefused) return false;
    if (this.validates?.target !== target) {
      const info = await target.table.client.describe(target.table.anchor);
      this.validates = { target, answer: info?.isValidating === true };
    }
    return !this.validates.answer;
  }

  /** A validator need not declare itself. */
  noteRefusal(): void {
    this.hasRefused = true;
  }

  /** Called for each batch in turn. False once the state that it was folded with is of no more use. */
  noteSettled({ mapping }: Target, batch: PendingBatch, state: KeyedState | undefined): boolean {
    this.times?.settle((log) => batch.ends[log] < (this.cursors[log].backlogEnd ?? 0));
    if (!state) return true;
    this.spread.check(batch, mapping);
    this.deletedVersions.settleBatch();
    if (batch.rows.deletesScopes) this.awaitsTruncate = false;
    return this.awaitsTruncate || this.keepsValues || needsSingleReader(mapping);
  }
}
