import type { Cells, Frame } from '../../core/cells.ts';
import { Kind, type Projection } from '../../core/slots.ts';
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

  constructor(cells: Cells, root: Projection) {
    this.outer = new PathScope(cells, [root]);
    this.value = new PathScope(cells, [root, root.child('payload')]);
    this.schema = this.outer.root.at('schema');
    this.schemaJson = this.schema.json();
    this.payload = this.outer.root.at('payload');
    this.schemas = new ConnectSchemas(cells, root.child('payload'));
  }

  open(frame: Frame): Change {
    this.outer.bind(frame, 0);
    const schemaKind = this.schema.kind;
    const isWrapped =
      this.payload.kind !== Kind.Absent && (schemaKind === Kind.Object || schemaKind === Kind.Null);
    if (isWrapped && schemaKind === Kind.Object) this.schemas.apply(this.schemaJson.load(), frame);
    this.value.bind(frame, isWrapped ? WRAPPED : BARE);
    return this.value.root.kind === Kind.Null ? Change.Tombstone : Change.Row;
  }
}
