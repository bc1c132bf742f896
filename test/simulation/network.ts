// The way from one process to one service, with all that can go wrong on it.
import type { SimulatedProcess } from './scheduler.ts';

export const CALL_FAULTS = [
  'lost request',
  'late request',
  'slow request',
  'lost answer',
  'slow answer',
] as const;
export type CallFault = (typeof CALL_FAULTS)[number];

export interface NetworkEvents {
  /** A process is about to send a request. A fault that is returned befalls it. */
  sending(network: Network, name: string): CallFault | undefined;
  /** The process has been told that a call failed. */
  failed(network: Network): void;
  /** A fault holds something back until this time. */
  delayed(until: number): void;
}

type Handler<Answer> = (answer: (value: Answer) => void, fail: (error: unknown) => void) => void;

/** Calls that the service is meant to take long over. */
const LONG_POLLS = new Set(['fetch', 'join']);

export class Network {
  /** Calls for which this is true get nowhere. */
  isCut: ((name: string) => boolean) | undefined;
  private lastNotification = 0;

  constructor(
    readonly process: SimulatedProcess,
    readonly service: string,
    private readonly latencyMs: number,
    readonly events: NetworkEvents,
  ) {}

  call<Answer>(name: string, handle: Handler<Answer>): Promise<Answer> {
    const { process } = this;
    const { scheduler } = process;
    return new Promise((resolve, reject) => {
      const fault = this.faultFor(name);
      if (!process.isAlive) return;
      const note = (what: string) => scheduler.note(process.name, `${this.service} ${name} ${what}`);
      let gaveUpAfter = 0;
      if (fault === 'lost request' || fault === 'late request' || fault === 'lost answer') {
        // A reset connection shows at once, and silence only at the call's deadline.
        gaveUpAfter = scheduler.chance.chance(0.7) ? this.latency() : this.delay();
        process.receive(gaveUpAfter, () => {
          note(`fails: ${fault}`);
          this.events.failed(this);
          reject(new Error(`the connection to ${this.service} failed`));
        });
        if (fault === 'lost request') return;
      }
      const isLate = fault === 'late request' || fault === 'slow request';
      const reply = (deliver: () => void) => {
        if (gaveUpAfter === 0)
          process.receive(fault === 'slow answer' ? this.delay() : this.latency(), deliver);
      };
      const arrive = () => {
        if (scheduler.trace && !LONG_POLLS.has(name)) note(fault ? `arrives (${fault})` : 'arrives');
        const fail = (error: unknown) =>
          reply(() => {
            if (scheduler.trace) note(`is refused: ${(error as Error).message}`);
            reject(error);
          });
        handle((value) => reply(() => resolve(value)), fail);
      };
      const send = () => scheduler.add(isLate ? this.delay(gaveUpAfter) : this.latency(), arrive);
      // A process that is paused at a call has made all its checks, and sends the request when it wakes.
      if (process.overdue) process.receive(0, send);
      else send();
    });
  }

  /** Something that the service sends unasked. These keep their order. */
  notify(callback: () => void): void {
    const now = this.process.monotonic();
    this.lastNotification = Math.max(this.lastNotification + 0.001, now + this.latency());
    this.process.receive(this.lastNotification - now, callback);
  }

  faultFor(name: string): CallFault | undefined {
    return this.events.sending(this, name) ?? (this.isCut?.(name) ? 'lost request' : undefined);
  }

  latency(): number {
    return this.latencyMs * (0.5 + this.process.random());
  }

  /** From 10 ms to 10 s, with each order of magnitude as likely as the next. */
  delay(afterMs = 0): number {
    const delayMs = afterMs + 10 ** (1 + 3 * this.process.random());
    this.events.delayed(this.process.monotonic() + delayMs);
    return delayMs;
  }
}
