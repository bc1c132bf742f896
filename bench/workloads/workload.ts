/** What a workload is, and the seeded stream of messages that it stands for. */
export type Random = () => number;
export type Row = Record<string, unknown>;

export interface Column {
  name: string;
  type: 'string' | 'boolean' | 'int' | 'long' | 'double' | 'instant' | 'decimal' | 'map<string, int>';
  /** Where a JSON message holds it, if not under its name. `[]` stands for each element of an array. */
  path?: string[];
}

export interface Message {
  value: string | Uint8Array;
  /** What it must leave in the table. Each row has the message's key in `Id` and its number in `Seq`. */
  rows: Row[];
  deletes?: boolean;
}

export interface Workload {
  columns: Column[];
  /** How many distinct keys there are; 50,000 unless given. */
  keys?: number;
  /** For the registry. Without one, the format is JSON. */
  schema?: { format: 'avro' | 'protobuf'; text: string };
  /** Further settings for the bridge's pipeline, and for its `table` block. */
  pipeline?: object;
  table?: object;
  /** For Deephaven's consumer: the field that wraps the record, and table operations that finish the job. */
  peer?: { within?: string; finish?: string };
  start(random: Random, schemaId: number): (seq: number, id: string) => Message;
}

const SEED = 20_270_102;

/** Marsaglia's xorshift, for numbers in [0, 1). */
function seededRandom(seed: number): Random {
  let state = seed;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
}

/** Message `seq` belongs in partition `seq % partitions`, and so does every other message with its key. */
export function* messagesOf(workload: Workload, count: number, partitions = 1, schemaId = 0) {
  const { keys = 50_000 } = workload;
  const random = seededRandom(SEED);
  const make = workload.start(random, schemaId);
  const keysPerPartition = Math.floor(keys / partitions);
  for (let seq = 0; seq < count; seq++) {
    const key = seq < keys ? seq : Math.floor(random() * keysPerPartition) * partitions + (seq % partitions);
    const id = `ord-${1_000_000 + key}`;
    yield { id, seq, message: make(seq, id) };
  }
}

/** The bridge's pipeline for a workload, apart from its source and table. */
export function mappingOf({ columns, pipeline }: Workload) {
  const from = (path: string[]) =>
    (path.includes('[]') ? ['item', ...path.slice(path.indexOf('[]') + 1)] : ['value', ...path]).join('.');
  const entries = columns.map(({ name, type, path }) => [name, path ? { type, from: from(path) } : type]);
  return { columns: Object.fromEntries(entries), ...pipeline };
}
