import type { Cells } from '../../core/cells.ts';
import type { Format } from '../../core/format.ts';
import type { Projection } from '../../core/slots.ts';
import type { EnvelopeOptions } from '../options.ts';
import { CloudEventsEnvelope } from './cloudevents.ts';
import { ConnectEnvelope } from './connect.ts';
import { DebeziumEnvelope } from './debezium.ts';
import { type Envelope, NoEnvelope } from './envelope.ts';

export function comesFromConnect(name: EnvelopeOptions | undefined): boolean {
  return name === 'connect' || name === 'debezium';
}

export function valueEnvelope(
  name: EnvelopeOptions | undefined,
  cells: Cells,
  root: Projection,
  format: Format,
): Envelope {
  if (name === 'debezium') return new DebeziumEnvelope(cells, root);
  if (name === 'cloudevents') return new CloudEventsEnvelope(cells, root, format);
  return name === 'connect' ? new ConnectEnvelope(cells, root) : new NoEnvelope(cells, root);
}

/** Kafka Connect wraps keys just as it wraps values. */
export function keyEnvelope(name: EnvelopeOptions | undefined, cells: Cells, root: Projection): Envelope {
  return comesFromConnect(name) ? new ConnectEnvelope(cells, root) : new NoEnvelope(cells, root);
}
