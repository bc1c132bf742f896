/** Simulated sensors. Every few seconds the oldest device is retired and a new one takes its place. */
import { randomInt } from 'node:crypto';

const SITES = ['north', 'south', 'harbour'];
const KINDS = ['pump', 'fan', 'press', 'chiller'];
const DEVICES = 12;
const TICK_MS = 100;
const TICKS_TO_RETIREMENT = 30;

type Publish = (topic: string, payload: string) => void;

class Device {
  private readonly topic: string;
  private battery = randomInt(60, 101);
  private temperature = randomInt(40, 70);

  constructor(
    serial: number,
    private readonly publish: Publish,
  ) {
    this.topic = `plant/${SITES[serial % SITES.length]}/${KINDS[serial % KINDS.length]}-${serial}`;
    this.report();
  }

  report(): void {
    this.battery = Math.max(1, this.battery - randomInt(2));
    this.temperature += (Math.random() - 0.5) * 4;
    this.send('status', { status: this.temperature > 65 ? 'hot' : 'ok', battery: this.battery });
    const readings = { temperature: rounded(this.temperature), pressure: rounded(3 + Math.random()) };
    this.send('readings', { readings });
  }

  vibrate(): void {
    this.publish(`${this.topic}/vibration`, String(rounded((this.temperature / 20) * (0.5 + Math.random()))));
  }

  retire(): void {
    this.send('status', { status: 'retired' });
  }

  private send(subject: string, fields: object): void {
    this.publish(`${this.topic}/${subject}`, JSON.stringify({ ts: Date.now(), ...fields }));
  }
}

function rounded(value: number): number {
  return Math.round(value * 100) / 100;
}

/** Runs until the returned function is called. */
export function simulatePlant(publish: Publish): () => void {
  let serial = 0;
  let tick = 0;
  const devices = Array.from({ length: DEVICES }, () => new Device(++serial, publish));
  const timer = setInterval(() => {
    tick++;
    for (const device of devices) device.vibrate();
    devices[tick % DEVICES].report();
    if (tick % TICKS_TO_RETIREMENT === 0) {
      devices.shift()?.retire();
      devices.push(new Device(++serial, publish));
    }
  }, TICK_MS);
  return () => clearInterval(timer);
}
