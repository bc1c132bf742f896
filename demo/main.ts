/** `npm run demo`: Deephaven, an MQTT broker, simulated sensors and the bridge, all on loopback. */
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { fileURLToPath } from 'node:url';
import { Aedes } from 'aedes';
import { startDeephaven } from '../test/services/deephaven.ts';
import { freePort, LOOPBACK } from '../test/services/ports.ts';
import { scratchFolder, spawnOwned } from '../test/services/process.ts';
import { simulatePlant } from './plant.ts';

const COMMAND = fileURLToPath(new URL('../dist/src/cli/main.js', import.meta.url));
const CONFIG = fileURLToPath(new URL('connector.yaml', import.meta.url));
const PIPELINES = 3;

// What is started here dies with this process, so until the bridge runs there is nothing to wind down.
let stop: () => void = () => process.exit(130);
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => stop());

console.log('Starting Deephaven. The first time, it is installed into .services/ (about 260 MB).');
const deephaven = await startDeephaven({ psk: randomBytes(16).toString('hex') });

const broker = await Aedes.createBroker();
const mqttPort = await freePort();
await once(createServer({ noDelay: true }, broker.handle).listen(mqttPort, LOOPBACK), 'listening');
const mqttUrl = `mqtt://${LOOPBACK}:${mqttPort}`;

const subscribers = new Set<string>();
let stopPlant: (() => void) | undefined;
broker.on('subscribe', (_, client) => {
  if (subscribers.add(client.id).size < PIPELINES || stopPlant) return;
  stopPlant = simulatePlant((topic, payload) => {
    broker.publish({ cmd: 'publish', topic, payload, qos: 1, dup: false, retain: false }, () => {});
  });
});

// Before the bridge starts, since it then keeps the foot of the terminal for its display.
console.log(`
  Open ${deephaven.webUrl}

  Under Panels, these tables tick:
    device_status     keyed: one row for each device, deleted when it retires
    reading_history   append: every reading
    vibration         blink: the latest cycle, averaged in vibration_by_site

  The config is demo/connector.yaml, and the broker is at ${mqttUrl}. Ctrl-C stops everything.
`);

const bridge = spawnOwned(process.execPath, [COMMAND, 'run', CONFIG], {
  stdio: ['ignore', 'inherit', 'inherit'],
  env: {
    DEEPHAVEN_URL: deephaven.url,
    DEEPHAVEN_PSK: deephaven.psk,
    MQTT_URL: mqttUrl,
    STATE_DIR: scratchFolder('demo'),
  },
});
stop = () => {
  // npm passes on the Ctrl-C that the terminal has sent here too, and a second signal would cut the drain short.
  stop = () => {};
  stopPlant?.();
  bridge.kill('SIGTERM');
};

const [exitCode] = await once(bridge, 'exit');
await deephaven.stop('SIGKILL');
process.exit(exitCode ?? 1);
