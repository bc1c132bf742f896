/** Decoding and mapping alone, in CPU time for each message: `npm run bench:mapping -- [--against DIR] [SHAPE...]`. */
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import * as features from '../workloads/features.ts';
import * as shapes from '../workloads/shapes.ts';
import * as untuned from '../workloads/untuned.ts';
import { mappingOf, messagesOf, type Workload } from '../workloads/workload.ts';

const SHAPES: Record<string, [Workload, kind?: 'keyed']> = {
  json: [shapes.trades],
  'json-keyed': [shapes.trades, 'keyed'],
  avro: [features.avroTrades],
  '100-columns': [shapes.wide(100)],
  '1000-columns': [shapes.wide(1000)],
  '5-of-200-fields': [shapes.fewOf(200)],
  nested: [shapes.nested],
  'shuffled-optional': [shapes.shuffled],
  'pretty-printed': [shapes.pretty],
  'escaped-text': [shapes.escaped],
  'unique-strings': [shapes.uniqueStrings],
  '17-digit-doubles': [shapes.longDoubles],
  'iso-timestamps': [shapes.isoTimes],
  decimals: [shapes.decimals],
  '100kB-messages': [shapes.large],
  'avro-nullable': [features.avroNullable],
  protobuf: [features.protobufTrades],
  debezium: [features.debezium, 'keyed'],
  'explode-10': [features.readings(10)],
  'half-deletes': [features.halfDeletes, 'keyed'],
  'million-keys': [features.millionKeys, 'keyed'],
  merge: [features.partialUpdates, 'keyed'],
  maps: [features.maps],
  'dead-letters': [features.tenthBad],
  vehicles: [untuned.vehicles, 'keyed'],
  'access-log': [untuned.accessLog],
  'machine-states': [untuned.machineStates],
};
const SCHEMA_ID = 1;
const MOST_MESSAGES = 100_000;
const WARM_UP_ROUNDS = 5;

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    against: { type: 'string' },
    rounds: { type: 'string', default: '7' },
    megabytes: { type: 'string', default: '16' },
    chunk: { type: 'string', default: '256' },
  },
});

/** The messages end to end, as in a fetch. */
function payloadsOf(workload: Workload) {
  const parts: Buffer[] = [];
  const ends: number[] = [];
  let size = 0;
  for (const { message } of messagesOf(workload, MOST_MESSAGES, 1, SCHEMA_ID)) {
    parts.push(Buffer.from(message.value));
    size += parts.at(-1).length;
    ends.push(size);
    if (size >= Number(flags.megabytes) * 2 ** 20) break;
  }
  return { payloads: Buffer.concat(parts), ends: Int32Array.from(ends) };
}

let schema: Workload['schema'];
const registry = createServer((_, response) =>
  response.end(
    JSON.stringify({ id: SCHEMA_ID, schema: schema.text, schemaType: schema.format.toUpperCase() }),
  ),
);

/** The median for each checkout. They take turns, since the machine's speed drifts. */
async function measure(checkouts: string[], workload: Workload, kind: string): Promise<number[]> {
  schema = workload.schema;
  const url = `http://127.0.0.1:${(registry.address() as AddressInfo).port}`;
  const job = {
    ...payloadsOf(workload),
    mapping: mappingOf(workload),
    table: { kind, ...workload.table },
    format: schema ? { format: schema.format, registry: { url } } : { format: 'json' },
    chunk: Number(flags.chunk),
  };
  const sides = await Promise.all(
    checkouts.map(async (checkout) => {
      const child = fork(resolve('bench/mapping/side.js'), { execArgv: [], serialization: 'advanced' });
      child.send({ ...job, checkout });
      await once(child, 'message');
      return { child, times: [] as number[] };
    }),
  );
  const rowCounts = new Set<number>();
  for (let round = -WARM_UP_ROUNDS; round < Number(flags.rounds); round++) {
    for (const { child, times } of sides) {
      child.send('run');
      const [{ rows, nanos }] = await once(child, 'message');
      rowCounts.add(rows);
      if (round >= 0) times.push(nanos);
    }
  }
  for (const { child } of sides) child.kill();
  if (rowCounts.size > 1 || rowCounts.has(0)) throw new Error(`the runs gave ${[...rowCounts]} rows`);
  return sides.map(({ times }) => times.sort((a, b) => a - b)[times.length >> 1]);
}

const unknown = positionals.find((name) => !(name in SHAPES));
if (unknown) throw new Error(`there is no shape ${unknown}; choose from ${Object.keys(SHAPES).join(', ')}`);
await once(registry.listen(0, '127.0.0.1'), 'listening');
const checkouts = [resolve('.'), ...(flags.against ? [resolve(flags.against)] : [])];
const print = (name: string, cells: string[]) =>
  console.log(name.padEnd(20) + cells.map((cell) => cell.padStart(10)).join(''));
print('ns for each message', flags.against ? ['this', 'other', 'ratio'] : ['this']);
for (const name of positionals.length > 0 ? positionals : Object.keys(SHAPES)) {
  const [workload, kind = 'append'] = SHAPES[name];
  const times = await measure(checkouts, workload, kind);
  print(name, [
    ...times.map((time) => time.toFixed(0)),
    ...times.slice(1).map((other) => (times[0] / other).toFixed(2)),
  ]);
}
registry.close();
