import type { Position } from '../core/message.ts';
import type { QueueConsumer, QueueRecovery } from '../recovery/queue-recovery.ts';
import type { Changes } from '../table/batch.ts';
import type { PendingBatch } from './pending-batch.ts';
import type { PositionStore, StreamCursor } from './position-store.ts';
import type { Target } from './target.ts';

/** Where one table stands in one connection's messages. A message is settled once its rows are in the journal too. */
export class QueuePosition implements PositionStore {
  next: Position = 0;

  constructor(
    private readonly consumer: QueueConsumer,
    private readonly recovery: Pick<QueueRecovery, 'takeOver' | 'append'>,
  ) {}

  takeOver({ table }: Target, signal: AbortSignal): Promise<string> {
    return this.recovery.takeOver(table, this.consumer, signal);
  }

  cursors(): StreamCursor[] {
    return [{ name: this.consumer.name, next: this.next }];
  }

  async settle({ ends }: PendingBatch, changes: Changes, signal: AbortSignal): Promise<void> {
    await this.recovery.append(changes, signal);
    this.next = ends[0];
  }

  /** A blink table answers before its rows are applied, so it needs this for back pressure. */
  async checkpoint({ table }: Target): Promise<void> {
    if (table.header.kind === 'blink') await table.checkpoints.nextCycle();
  }
}
