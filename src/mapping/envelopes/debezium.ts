import { BadMessage } from '../../core/errors.ts';
import { type Frame, Kind, type Projection, type Slot } from '../../core/slots.ts';
import { describeSlot, hasSpan, isSameScalar, spanEquals } from '../convert/spelling.ts';
import { Scope, type SlotRef } from '../scope.ts';
import { ConnectEnvelope } from './connect.ts';
import { Change, type Envelope } from './envelope.ts';

/** Each layout of the event has these layouts of the row. A flattened event is the row itself. */
const Part = { After: 0, Before: 1, Flattened: 2 } as const;
const PARTS = 3;

const CHANGES: ReadonlyMap<number, Change> = new Map(
  Object.entries({
    c: Change.Row,
    r: Change.Row,
    u: Change.Update,
    d: Change.Delete,
    t: Change.Truncate,
    m: Change.None,
  }).map(([op, change]) => [op.charCodeAt(0), change]),
);

export class DebeziumEnvelope implements Envelope {
  readonly value: Scope;
  readonly outer: Scope;
  private readonly wrapper: ConnectEnvelope;
  private readonly op: SlotRef;
  private readonly before: SlotRef;
  private readonly after: SlotRef;
  private readonly source: SlotRef;

  constructor(root: Projection) {
    this.wrapper = new ConnectEnvelope(root);
    this.outer = this.wrapper.value;
    const event = this.outer.root;
    this.op = event.at('op');
    this.before = event.at('before');
    this.after = event.at('after');
    this.source = event.at('source');
    this.value = new Scope(
      event.projections.flatMap((projection) => [
        projection.child('after'),
        projection.child('before'),
        projection,
      ]),
    );
  }

  open(frame: Frame): Change {
    const wrapped = this.wrapper.open(frame);
    const isEvent = this.isEvent();
    const change = isEvent ? this.readOp() : wrapped;
    const part = change === Change.Delete ? Part.Before : Part.After;
    this.value.bind(frame, this.layoutOf(isEvent ? part : Part.Flattened));
    return change;
  }

  /** Whether an update shows an old value for all of these places in `value`, and one of them differs. */
  hasChanged(refs: readonly SlotRef[]): boolean {
    if (this.before.slot.kind !== Kind.Object) return false;
    let differs = false;
    for (const ref of refs) {
      const old = this.value.peek(ref, this.layoutOf(Part.Before));
      if (old.kind <= Kind.Null && ref.slot.kind > Kind.Null) return false;
      differs ||= old.kind > Kind.Null && !isSameScalar(old, ref.slot);
    }
    return differs;
  }

  /** Makes `value` the row before an update, or after it. */
  show(part: 'Before' | 'After'): void {
    this.value.switchTo(this.layoutOf(Part[part]));
  }

  private layoutOf(part: number): number {
    return this.outer.layout * PARTS + part;
  }

  private isEvent(): boolean {
    if (this.op.slot.kind !== Kind.Text) return false;
    const hasRow = this.after.slot.kind !== Kind.Absent || this.before.slot.kind !== Kind.Absent;
    return hasRow || this.source.slot.kind === Kind.Object;
  }

  private readOp(): Change {
    const op = this.op.slot;
    const change = op.end - op.start === 1 ? CHANGES.get(op.bytes[op.start]) : undefined;
    if (change !== undefined) return change;
    throw new BadMessage(
      `envelope.op is ${describeSlot(op)}, which is none of Debezium's c, r, u, d, t and m`,
    );
  }
}

const UNAVAILABLE: Buffer = Buffer.from('__debezium_unavailable_value');
const UNAVAILABLE_BASE64: Buffer = Buffer.from(UNAVAILABLE.toString('base64'));

/** Whether this stands in for a large value that did not change, and that the database therefore left out. */
export function isUnavailable(slot: Slot): boolean {
  if (hasSpan(slot)) return spanEquals(slot, UNAVAILABLE) || spanEquals(slot, UNAVAILABLE_BASE64);
  const children = slot.kind >= Kind.Object ? slot.children : undefined;
  if (children?.count === 1) return isUnavailable(children.at(0)[0]);
  // In an array of integers, each byte of the placeholder is an element.
  if (children?.count !== UNAVAILABLE.length) return false;
  return UNAVAILABLE.every((byte, index) => {
    const [element] = children.at(index);
    return element.kind === Kind.Integer && element.number === byte;
  });
}
