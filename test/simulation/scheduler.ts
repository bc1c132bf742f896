// Simulated time. Events run one by one, and every promise chain that an event starts ends before the next.
import type { Clock } from '../../src/core/clock.ts';
import { Random } from './random.ts';

const START = Date.UTC(2030, 0, 1);
const MAX_EVENTS = 2_000_000;
const RESOLVED = Promise.resolve();

interface Event {
  readonly time: number;
  readonly order: number;
  readonly owner: SimulatedProcess | undefined;
  readonly isTimer: boolean;
  callback: (() => void) | undefined;
}

/** Also the clock of everything outside the bridge, which is never killed or paused. */
export class Scheduler implements Clock {
  readonly chance: Random;
  /** Set it to an array to record what happens. */
  trace: string[] | undefined;
  events = 0;
  private time = 0;
  private scheduled = 0;
  private readonly heap: Event[] = [];

  constructor(seed: number) {
    this.chance = new Random(seed);
  }

  now(): number {
    return START + Math.floor(this.time);
  }

  monotonic(): number {
    return this.time;
  }

  random(): number {
    return this.chance.next();
  }

  schedule(delayMs: number, callback: () => void): () => void {
    const event = this.add(delayMs, callback);
    return () => {
      event.callback = undefined;
    };
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.add(delayMs, resolve));
  }

  note(who: string, what: string): void {
    this.trace?.push(`${(this.time / 1000).toFixed(4).padStart(9)}  ${who.padEnd(8)} ${what}`);
  }

  add(delayMs: number, callback: () => void, owner?: SimulatedProcess, isTimer = false): Event {
    const event = {
      time: this.time + Math.max(0, delayMs),
      order: this.scheduled++,
      owner,
      isTimer,
      callback,
    };
    const { heap } = this;
    let index = heap.length;
    while (index > 0 && isBefore(event, heap[(index - 1) >> 1])) {
      heap[index] = heap[(index - 1) >> 1];
      index = (index - 1) >> 1;
    }
    heap[index] = event;
    return event;
  }

  /**
   * Runs events until `main` settles. Node reports an unhandled rejection only on a turn of its event loop, so
   * `useEventLoop`, which is slower, also shows those that get their handler too late.
   */
  run<Result>(main: () => Promise<Result>, useEventLoop = false): Promise<Result> {
    return new Promise((resolve, reject) => {
      let isOver = false;
      const afterMicrotasks = () => process.nextTick(step);
      const step = () => {
        if (isOver) return;
        try {
          this.step();
        } catch (error) {
          return reject(error);
        }
        if (useEventLoop) setImmediate(step);
        else RESOLVED.then(afterMicrotasks);
      };
      main()
        .finally(() => {
          isOver = true;
        })
        .then(resolve, reject);
      RESOLVED.then(afterMicrotasks);
    });
  }

  private step(): void {
    for (;;) {
      if (this.heap.length === 0) throw new Error('nothing is left to happen');
      const event = this.takeFirst();
      const { callback, owner } = event;
      if (!callback || owner?.isAlive === false) continue;
      this.time = event.time;
      if (owner?.overdue) {
        owner.overdue.push(event);
        continue;
      }
      if (++this.events > MAX_EVENTS) throw new Error('the events never end');
      callback();
      return;
    }
  }

  private takeFirst(): Event {
    const { heap } = this;
    const first = heap[0];
    const last = heap.pop() as Event;
    if (heap.length === 0) return first;
    let index = 0;
    for (let child = 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1], heap[child])) child++;
      if (!isBefore(heap[child], last)) break;
      heap[index] = heap[child];
      index = child;
    }
    heap[index] = last;
    return first;
  }
}

function isBefore(a: Event, b: Event): boolean {
  return a.time < b.time || (a.time === b.time && a.order < b.order);
}

/** One process and its clock. Killed, it never gets another event. Paused, it gets them late. */
export class SimulatedProcess implements Clock {
  isAlive = true;
  /** While it is paused, the events that have come due. */
  overdue: Event[] | undefined;
  /** What the operating system does when the process dies, such as closing its sockets. */
  readonly onExit = new Set<() => void>();

  constructor(
    readonly scheduler: Scheduler,
    readonly name: string,
    private readonly clockSkewMs = 0,
  ) {}

  now(): number {
    return this.scheduler.now() + this.clockSkewMs;
  }

  monotonic(): number {
    return this.scheduler.monotonic();
  }

  random(): number {
    return this.scheduler.random();
  }

  schedule(delayMs: number, callback: () => void): () => void {
    const event = this.scheduler.add(delayMs, callback, this, true);
    return () => {
      event.callback = undefined;
    };
  }

  /** An event from the network or the disk. */
  receive(delayMs: number, callback: () => void): void {
    this.scheduler.add(delayMs, callback, this);
  }

  kill(): void {
    this.isAlive = false;
    for (const cleanUp of this.onExit) cleanUp();
    this.onExit.clear();
  }

  pause(): void {
    this.overdue ??= [];
  }

  resume(): void {
    const overdue = this.overdue ?? [];
    this.overdue = undefined;
    // Whether timers or sockets come first depends on where the event loop was stopped.
    const order = this.scheduler.chance.between(-1, 1);
    overdue.sort((a, b) => order * (Number(a.isTimer) - Number(b.isTimer)));
    for (const event of overdue) this.scheduler.add(0, () => event.callback?.(), this, event.isTimer);
  }
}
