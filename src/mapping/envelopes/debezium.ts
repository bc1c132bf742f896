import type { Cells, Frame } from '../../core/cells.ts';
import { BadMessage } from '../../core/errors.ts';
import type { Message } from '../../core/message.ts';
import { Kind, type Projection, Slot } from '../../core/slots.ts';
import { describeSlot, isSameScalar } from '../convert/spelling.ts';
import { PathScope, type SlotRef } from '../scope.ts';
import { ConnectEnvelope } from './connect.ts';
import { Change, type Envelope } from './envelope.ts';

/** Each layout of the event has these layouts of the row. A flattened event is the row itself. */
const Part = { After: 0, Before: 1, Flattened: 2 } as const;
const PARTS = 3;

const HEARTBEAT_TOPICS = '__debezium-heartbeat';

const CHANGES: ReadonlyMap<number, Change> = new Map(
  Object.entries({
    c: Change.Create,
    r: Change.Row,
    u: Change.Update,
    d: Change.Delete,
    t: Change.Truncate,
    m: Change.None,
  }).map(([op, change]) => [op.charCodeAt(0), change]),
);

export class DebeziumEnvelope implements Envelope {
  readonly value: PathScope;
  readonly outer: PathScope;
  private readonly wrapper: ConnectEnvelope;
  private readonly op: SlotRef;
  private readonly before: SlotRef;
  private readonly after: SlotRef;
  private readonly source: SlotRef;
  private readonly ddl: SlotRef;
  private readonly status: SlotRef;
  private readonly collections: SlotRef;
  private readonly time: SlotRef;
  private readonly old: Slot = new Slot();

  constructor(cells: Cells, root: Projection) {
    this.wrapper = new ConnectEnvelope(cells, root);
    this.outer = this.wrapper.value;
    const event = this.outer.root;
    this.op = event.at('op');
    this.before = event.at('before');
    this.after = event.at('after');
    this.source = event.at('source');
    this.ddl = event.at('ddl');
    this.status = event.at('status');
    this.collections = event.at('data_collections');
    this.time = event.at('ts_ms');
    this.value = new PathScope(
      cells,
      event.projections.flatMap((projection) => [
        projection.child('after'),
        projection.child('before'),
        projection,
      ]),
    );
  }

  open(frame: Frame, message: Message): Change {
    const wrapped = this.wrapper.open(frame);
    const isEvent = this.isEvent();
    const change = isEvent ? this.readOp() : wrapped;
    const part = change === Change.Delete ? Part.Before : Part.After;
    this.value.bind(frame, this.layoutOf(isEvent ? part : Part.Flattened));
    return isEvent || !this.isBookkeeping(message) ? change : Change.None;
  }

  /** Whether an update shows an old value for all of these paths in `value`, and one of them differs. */
  hasChanged(refs: readonly SlotRef[]): boolean {
    if (this.before.kind !== Kind.Object) return false;
    let differs = false;
    for (const ref of refs) {
      const old = ref.cells.load(this.value.frame + ref.slotIndexes[this.layoutOf(Part.Before)], this.old);
      if (old.kind <= Kind.Null && ref.kind > Kind.Null) return false;
      differs ||= old.kind > Kind.Null && !isSameScalar(old, ref.load());
    }
    return differs;
  }

  /** Makes `value` the row before an update, or after it. */
  show(part: 'Before' | 'After'): void {
    this.value.layout = this.layoutOf(Part[part]);
  }

  private layoutOf(part: number): number {
    return this.outer.layout * PARTS + part;
  }

  private isEvent(): boolean {
    if (this.op.kind !== Kind.Text) return false;
    const hasRow = this.after.kind !== Kind.Absent || this.before.kind !== Kind.Absent;
    return hasRow || this.source.kind === Kind.Object;
  }

  /** Tells schema changes, transaction records and heartbeats from flattened rows, which have no `op` either. */
  private isBookkeeping({ topic }: Message): boolean {
    if (this.source.kind === Kind.Object && this.ddl.kind !== Kind.Absent) return true;
    const { status } = this;
    if (status.kind === Kind.Text && this.collections.kind !== Kind.Absent)
      return ['BEGIN', 'END'].includes(status.load().text());
    if (this.time.kind !== Kind.Integer) return false;
    if (topic.startsWith(HEARTBEAT_TOPICS)) return true;
    // A heartbeat has only its time, whereas a row has all of its fields, also those that are null.
    const others = [...this.value.root.members].filter(([name]) => name !== 'ts_ms');
    return others.length > 0 && others.every(([, { kind }]) => kind === Kind.Absent);
  }

  private readOp(): Change {
    const op = this.op.load();
    const change = op.end - op.start === 1 ? CHANGES.get(op.bytes[op.start]) : undefined;
    if (change !== undefined) return change;
    throw new BadMessage(
      `envelope.op is ${describeSlot(op)}, which is none of Debezium's c, r, u, d, t and m`,
    );
  }
}
