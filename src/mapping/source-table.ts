// Which table a Debezium truncate is about, and whether other tables' rows can lie in the scope that it deletes.
import { Cells, Frames } from '../core/cells.ts';
import type { Decoder } from '../core/format.ts';
import type { Message, Span } from '../core/message.ts';
import { Kind, Projection } from '../core/slots.ts';
import { Operation } from '../table/keyed/row-ops.ts';
import { DebeziumEnvelope } from './envelopes/debezium.ts';
import { type Path, pathText } from './path.ts';
import { Payloads } from './payload.ts';
import type { SlotRef } from './scope.ts';
import { type MappingSpec, scopesOf } from './spec.ts';

/** A field of an event's `source`, and its value. */
type SourceName = readonly [field: string, name: string];

/** Debezium names a topic after the table, and the first of these that the database has. */
const CONTAINERS = ['schema', 'keyspace', 'db'];

/** Decodes a truncate a second time, so that the far more common events need not have their `source` read. */
export class SourceNames {
  private readonly records: Frames;
  private readonly envelope: DebeziumEnvelope;
  private readonly refs: readonly (readonly [field: string, ref: SlotRef])[];
  private readonly payloads: Payloads;
  /** It has to outlast a NotReady, since it keeps the schema that it has waited for. */
  private readonly decoder: Decoder;

  constructor({ value, limits }: MappingSpec) {
    const [cells, root] = [new Cells(), new Projection()];
    this.envelope = new DebeziumEnvelope(cells, root);
    this.refs = ['table', ...CONTAINERS].map((field) => [
      field,
      this.envelope.outer.root.at('source', field),
    ]);
    this.records = new Frames(root, cells);
    this.payloads = new Payloads(limits);
    this.decoder = value.decoder(root);
  }

  /** The names of the table and of what holds it, as far as the record has them. */
  read(message: Message, record: number): SourceName[] {
    const { records } = this;
    records.cells.reset();
    records.reset();
    this.decoder.decode(this.payloads.open(message.value as Span, message), records, message);
    this.envelope.open(records.at(record), message);
    const present = this.refs.filter(([, ref]) => ref.kind === Kind.Text);
    return present.slice(0, 2).map(([field, ref]) => [field, ref.load().text()]);
  }
}

/** Whether all rows in a truncate's scope have this name in their `source`, by the table's key or by `where`. */
export function isFixedByConfig(spec: MappingSpec, [field]: SourceName): boolean {
  const isField = (path: Path): boolean => pathText(path) === `envelope.source.${field}`;
  const scope = scopesOf(spec).get(Operation.Truncate) ?? [];
  return (
    spec.columns.some(({ name, from }) => scope.includes(name) && from.some(isField)) ||
    (spec.where ?? []).some(({ path, test }) => isField(path) && test.eq?.length === 1)
  );
}

/** Debezium puts an underscore for each character that a topic cannot have. */
export function isInTopic(topic: string, [, name]: SourceName): boolean {
  const spelled = (text: string): string => `.${text.replaceAll('/', '.').replace(/[^\w.-]/g, '_')}.`;
  return spelled(topic).includes(spelled(name));
}
