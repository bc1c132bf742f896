// The three columns in which an append or blink table holds the log position of each row.
import type { ColumnHeader } from './header.ts';

export function positionNames(prefix: string): [topic: string, partition: string, offset: string] {
  return [`${prefix}Topic`, `${prefix}Partition`, `${prefix}Offset`];
}

export function positionColumns(prefix: string): ColumnHeader[] {
  const [topic, partition, offset] = positionNames(prefix);
  return [
    { name: topic, type: { name: 'string' } },
    { name: partition, type: { name: 'int' } },
    { name: offset, type: { name: 'long' } },
  ];
}

/** Such as `Kafka`, for a table with KafkaTopic, KafkaPartition and KafkaOffset. */
export function positionPrefixes(table: {
  readonly columns: readonly { readonly name: string; readonly javaType: string }[];
}): string[] {
  const names = new Set(table.columns.map(({ name }) => name));
  return table.columns
    .filter(({ name, javaType }) => name.endsWith('Offset') && javaType === 'long')
    .map(({ name }) => name.slice(0, -'Offset'.length))
    .filter((prefix) => positionNames(prefix).every((name) => names.has(name)));
}
