import type { LogicalType } from '../../core/slots.ts';
import type { Annotations, AvroType } from './types.ts';

const LOGICAL_TIMES: ReadonlyMap<unknown, LogicalType> = new Map<unknown, LogicalType>([
  ['date', { is: 'date' }],
  ['time-millis', { is: 'time', unit: 'ms' }],
  ['time-micros', { is: 'time', unit: 'us' }],
  ['timestamp-millis', { is: 'instant', unit: 'ms' }],
  ['timestamp-micros', { is: 'instant', unit: 'us' }],
  ['timestamp-nanos', { is: 'instant', unit: 'ns' }],
  ['local-timestamp-millis', { is: 'local-instant', unit: 'ms' }],
  ['local-timestamp-micros', { is: 'local-instant', unit: 'us' }],
  ['local-timestamp-nanos', { is: 'local-instant', unit: 'ns' }],
]);

export const CONNECT_TIMES: ReadonlyMap<unknown, LogicalType> = new Map<unknown, LogicalType>([
  ['org.apache.kafka.connect.data.Date', { is: 'date' }],
  ['org.apache.kafka.connect.data.Time', { is: 'time', unit: 'ms' }],
  ['org.apache.kafka.connect.data.Timestamp', { is: 'instant', unit: 'ms' }],
  ['io.debezium.time.Date', { is: 'date' }],
  ['io.debezium.time.Time', { is: 'time', unit: 'ms' }],
  ['io.debezium.time.MicroTime', { is: 'time', unit: 'us' }],
  ['io.debezium.time.NanoTime', { is: 'time', unit: 'ns' }],
  ['io.debezium.time.Timestamp', { is: 'local-instant', unit: 'ms' }],
  ['io.debezium.time.MicroTimestamp', { is: 'local-instant', unit: 'us' }],
  ['io.debezium.time.NanoTimestamp', { is: 'local-instant', unit: 'ns' }],
  ['io.debezium.time.MicroDuration', { is: 'duration', unit: 'us' }],
  ['io.debezium.time.NanoDuration', { is: 'duration', unit: 'ns' }],
]);

const FLOAT32: LogicalType = { is: 'float32' };
const UUID_BYTES = 16;

export interface AnnotatedJson {
  readonly logicalType?: unknown;
  readonly scale?: unknown;
  readonly size?: number;
  readonly 'connect.name'?: unknown;
  readonly 'connect.parameters'?: { readonly scale?: unknown };
}

/** As Avro prescribes, an annotation that is unknown or does not fit its type is ignored. */
export function annotationsOf(kind: AvroType['kind'], json: AnnotatedJson): Annotations {
  const { logicalType, 'connect.name': connectName } = json;
  switch (kind) {
    case 'int':
    case 'long':
      return { logicalType: LOGICAL_TIMES.get(logicalType) ?? CONNECT_TIMES.get(connectName) };
    case 'float':
      return { logicalType: FLOAT32 };
    case 'string':
      return connectName === 'io.debezium.time.ZonedTimestamp' ? { special: 'iso-instant' } : {};
    case 'bytes':
      return logicalType === 'big-decimal' ? { special: 'big-decimal' } : { logicalType: decimalOf(json) };
    case 'fixed':
      if (logicalType === 'uuid' && json.size === UUID_BYTES) return { special: 'uuid' };
      return { logicalType: decimalOf(json) };
    case 'record':
      return connectName === 'io.debezium.data.VariableScaleDecimal'
        ? { special: 'variable-scale-decimal' }
        : {};
    default:
      return {};
  }
}

function decimalOf(json: AnnotatedJson): LogicalType | undefined {
  const isConnect = json['connect.name'] === 'org.apache.kafka.connect.data.Decimal';
  if (json.logicalType !== 'decimal' && !isConnect) return undefined;
  const scale = Number(json.scale ?? json['connect.parameters']?.scale ?? 0);
  return Number.isInteger(scale) ? { is: 'decimal', scale } : undefined;
}
