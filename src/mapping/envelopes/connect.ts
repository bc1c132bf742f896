import { type Frame, Kind, type Projection } from '../../core/slots.ts';
import { PathScope, type SlotRef } from '../scope.ts';
import { ConnectSchemas } from './connect-schema.ts';
import { Change, type Envelope } from './envelope.ts';

const BARE = 0;
const WRAPPED = 1;

/** Kafka Connect's JSON, which is `{schema, payload}` or, with schemas turned off, the payload alone. */
export class ConnectEnvelope implements Envelope {
  readonly value: PathScope;
  readonly outer: PathScope;
  private readonly schema: SlotRef;
  private readonly schemaJson: SlotRef;
  private readonly payload: SlotRef;
  private readonly schemas: ConnectSchemas;

  constructor(root: Projection) {
    this.outer = new PathScope([root]);
    this.value = new PathScope([root, root.child('payload')]);
    this.schema = this.outer.root.at('schema');
    this.schemaJson = this.schema.json();
    this.payload = this.outer.root.at('payload');
    this.schemas = new ConnectSchemas(root.child('payload'));
  }

  open(frame: Frame): Change {
    this.outer.bind(frame, 0);
    const schemaKind = this.schema.slot.kind;
    const isWrapped =
      this.payload.slot.kind !== Kind.Absent && (schemaKind === Kind.Object || schemaKind === Kind.Null);
    if (isWrapped && schemaKind === Kind.Object) this.schemas.apply(this.schemaJson.slot, frame);
    this.value.bind(frame, isWrapped ? WRAPPED : BARE);
    return this.value.root.slot.kind === Kind.Null ? Change.Tombstone : Change.Row;
  }
}
