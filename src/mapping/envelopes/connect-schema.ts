// JSON has no decimals, times or bytes, so Kafka Connect says what its values mean in a schema beside them.

import type { Cells, Frame } from '../../core/cells.ts';
import { BadMessage } from '../../core/errors.ts';
import { bytesOf } from '../../core/message.ts';
import { Kind, type LogicalType, type Projection, type Slot } from '../../core/slots.ts';
import { CONNECT_TIMES } from '../../formats/avro/annotations.ts';
import { decodeBase64 } from '../convert/bytes.ts';

const MAX_SCHEMAS = 256;

const DECIMAL = 'org.apache.kafka.connect.data.Decimal';
/** As it comes in a message, so any part may be missing or of another type. */
type Schema = Readonly<Record<string, unknown>> | null | undefined;

/** Marks the cells of one frame. */
type Mark = (cells: Cells, frame: Frame) => void;

/** Remembers recent schemas by their bytes, so that each is parsed once. */
export class ConnectSchemas {
  private readonly known: { readonly text: Buffer; readonly marks: readonly Mark[] }[] = [];

  constructor(
    private readonly cells: Cells,
    private readonly payload: Projection,
  ) {}

  apply(schemaJson: Slot, frame: Frame): void {
    for (const mark of this.marksOf(schemaJson)) mark(this.cells, frame);
  }

  private marksOf(json: Slot): readonly Mark[] {
    for (const { text, marks } of this.known) {
      if (text.length === json.end - json.start && text.compare(json.bytes, json.start, json.end) === 0)
        return marks;
    }
    const marks = marksFor(this.payload, parse(json.text()));
    this.known.unshift({ text: Buffer.from(bytesOf(json)), marks });
    this.known.splice(MAX_SCHEMAS);
    return marks;
  }
}

function parse(text: string): Schema {
  try {
    return JSON.parse(text);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw new BadMessage('the schema beside the payload is not valid JSON');
  }
}

function marksFor(projection: Projection, schema: Schema): Mark[] {
  if (!schema) return [];
  const fields = new Map(
    (Array.isArray(schema.fields) ? schema.fields : []).map((field) => [field?.field, field]),
  );
  const child = (schema.items ?? schema.values) as Schema;
  return [
    ...ownMarks(projection.slot, schema),
    ...[...projection.fields].flatMap(([name, member]) => marksFor(member, fields.get(name) ?? child)),
    ...[...projection.elements.values()].flatMap((element) => marksFor(element, child)),
    ...(projection.each
      ? childMarks(projection.slot, projection.each, child ? [child] : [...fields.values()])
      : []),
  ];
}

function ownMarks(index: number, schema: NonNullable<Schema>): Mark[] {
  if (schema.type === 'bytes') {
    const written = (schema.parameters as Schema)?.scale;
    const scale = typeof written === 'object' ? Number.NaN : Number(written);
    const logicalType: LogicalType | undefined =
      schema.name === DECIMAL && Number.isInteger(scale) ? { is: 'decimal', scale } : undefined;
    // With decimal.format=NUMERIC a decimal is a number, and already scaled.
    const markBytes: Mark = (cells, frame) => {
      const slot = cells.load(frame + index);
      if (slot.kind !== Kind.Text || !decodeBase64(slot, slot)) return;
      slot.logicalType = logicalType;
      cells.store(frame + index, slot);
    };
    return [markBytes];
  }
  const logicalType = CONNECT_TIMES.get(schema.name);
  const markNumber: Mark = (cells, frame) => {
    const kind = cells.kindOf(frame + index);
    if (kind >= Kind.Integer && kind <= Kind.Digits) cells.setLogicalType(frame + index, logicalType);
  };
  return logicalType ? [markNumber] : [];
}

/** The children of an array or a map share one schema. Connect writes all of a struct's members, in its order. */
function childMarks(index: number, each: Projection, schemas: readonly Schema[]): Mark[] {
  const marksByChild = schemas.map((schema) => marksFor(each, schema));
  const markChildren: Mark = (cells, frame) => {
    const children = cells.children(frame + index);
    if (schemas.length > 1 && children.length !== schemas.length) return;
    for (let child = 0; child < children.length; child++) {
      for (const mark of marksByChild[child % schemas.length]) mark(cells, children[child]);
    }
  };
  return marksByChild.some((marks) => marks.length > 0) ? [markChildren] : [];
}
