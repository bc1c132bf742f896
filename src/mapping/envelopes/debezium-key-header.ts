import { type Cells, Frames } from '../../core/cells.ts';
import { BadMessage } from '../../core/errors.ts';
import type { Decoder } from '../../core/format.ts';
import { bytesOf, type Message, spanOf } from '../../core/message.ts';
import { Kind, Projection } from '../../core/slots.ts';
import { jsonDecoder } from '../../formats/json/index.ts';
import { valueAt } from '../convert/index.ts';
import type { Value } from '../convert/value.ts';
import { type MappedField, settingsOf } from '../field.ts';
import { ReadStage } from '../path-resolver.ts';
import type { PathScope } from '../scope.ts';
import type { MappingSpec } from '../spec.ts';
import { ConnectEnvelope } from './connect.ts';
import { stepsInRow } from './debezium-placeholder.ts';

/**
 * Debezium sends a change of primary key as a delete and a create, and each names the other's key in a header.
 * Kafka Connect writes that header as JSON, whatever format the key has.
 */
export class KeyHeader {
  readonly scope: PathScope;
  private readonly envelope: ConnectEnvelope;
  private readonly decoder: Decoder;
  private readonly frames: Frames;
  /** For each key column, what each of its paths finds in the header. */
  private readonly values: (Value | undefined)[][];

  constructor(spec: MappingSpec, cells: Cells) {
    const projection = new Projection();
    this.envelope = new ConnectEnvelope(cells, projection);
    this.scope = this.envelope.value;
    const { root } = this.envelope.value;
    this.values = spec.columns.map((column) => {
      const settings = settingsOf(column, spec);
      return (settings.isKey ? column.from : []).map((path) => {
        const steps = path.root === 'key' ? path.steps : stepsInRow(path);
        return steps && valueAt(steps.length > 0 ? root.at(...steps) : root.json(), column.type, settings);
      });
    });
    this.decoder = jsonDecoder(projection, spec.limits);
    this.frames = new Frames(projection, cells);
  }

  /** False if the message has no such header, or one that cannot be read. The change itself is good without it. */
  read(message: Message, name: '__debezium.oldkey' | '__debezium.newkey'): boolean {
    const header = message.header(name);
    if (header === undefined) return false;
    this.frames.reset();
    try {
      // A copy, since the message may reuse the bytes for its next header.
      this.decoder.decode(spanOf(Buffer.from(bytesOf(header))), this.frames, message);
      this.envelope.open(this.frames.at(0));
      return true;
    } catch (error) {
      if (error instanceof BadMessage) return false;
      throw error;
    }
  }

  /** Undefined for a key column that is no part of the primary key. */
  valueFor(field: MappedField): Value | undefined {
    const own = field.firstPresent(ReadStage.Record);
    const other = own && this.values[field.index][field.values.indexOf(own)];
    if (!own || !other || other.ref.kind === Kind.Absent) return undefined;
    // Without a schema, the header does not tell the unit of a time.
    const { logicalType } = own.ref.load();
    if (logicalType?.is !== 'decimal' && other.ref.load().logicalType === undefined)
      other.ref.cells.setLogicalType(other.ref.cell, logicalType);
    return other;
  }
}
