/** Shapes that show how the bridge does on input that it was not tuned for. Replace any that is used for tuning. */
import { avroRecords } from './features.ts';
import {
  below,
  type Field,
  flag,
  IDENTITY,
  micros,
  oneOf,
  optional,
  quantity,
  records,
  words,
} from './fields.ts';
import type { Random } from './workload.ts';

const signed = (name: string, range: number, places: number): Field => ({
  name,
  type: 'double',
  make: (random) => Number(((2 * random() - 1) * range).toFixed(places)) || 1,
});
const text = (name: string, make: (random: Random) => string): Field => ({ name, type: 'string', make });
const within = (parent: string, field: Field): Field => ({ ...field, path: [parent, field.name] });

/** With a space after each comma and colon, as Python writes it, and an array that no column wants. */
export const vehicles = records(
  [
    ...IDENTITY,
    micros('Time'),
    within('position', signed('Latitude', 90, 6)),
    within('position', signed('Longitude', 180, 6)),
    signed('Speed', 140, 1),
    optional(signed('Temperature', 40, 2), 0.3),
    oneOf('State', ['moving', 'idling', 'parked', 'towed']),
    flag('Ignition'),
  ],
  ({ Latitude, Longitude, ...top }, random) => {
    const tyres = Array.from({ length: 4 }, () => 200 + below(random, 60));
    return JSON.stringify({ ...top, position: { Latitude, Longitude }, tyres }).replace(/[,:]/g, '$& ');
  },
);

const AGENTS = Array.from(
  { length: 60 },
  (_, version) =>
    `Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/${70 + version}.0`,
);

/** Long strings, some unique and some repeated. */
export const accessLog = records(
  [
    ...IDENTITY,
    text('Client', (random) => `10.${below(random, 40)}.${below(random, 256)}.${below(random, 256)}`),
    oneOf('Method', ['GET', 'GET', 'GET', 'POST', 'DELETE']),
    text('Path', (random) => `/api/v2/items/${below(random, 1e6)}?page=${below(random, 20)}&sort=price`),
    oneOf('Agent', AGENTS),
    quantity('Bytes'),
    signed('Skew', 5, 3),
  ],
  (row, random) =>
    JSON.stringify({ level: 'info', ...row, upstream: { zone: 'b', tries: 1 + below(random, 3) } }),
);

/** Forty Avro fields, most of them often null. */
export const machineStates = avroRecords(
  [
    ...IDENTITY,
    ...words('Channel', 28).map((name) => optional(signed(name, 1000, 4), 0.4)),
    ...words('Alarm', 6).map((name) => optional(flag(name), 0.1)),
    ...words('Mode', 4).map((name) =>
      optional(oneOf(name, ['automatic', 'manual', 'maintenance-hold']), 0.1),
    ),
  ],
  ({ type }) => ['null', type],
);
