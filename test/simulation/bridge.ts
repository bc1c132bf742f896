// One process of the bridge, with the real runtime on a simulated clock, disk and network.
import type { Plan } from '../../src/config/plan.ts';
import type { Log } from '../../src/core/log.ts';
import type { Source } from '../../src/core/source.ts';
import type { DeephavenClient } from '../../src/deephaven/api.ts';
import type { Runtime } from '../../src/pipeline/context.ts';
import { SimulatedDisk } from './disk.ts';
import { Network, type NetworkEvents } from './network.ts';
import { type Scheduler, SimulatedProcess } from './scheduler.ts';
import { silentLog } from './setup.ts';

const DISK_STEP_MS = 0.3;

export class StateDirectory {
  readonly disk = new SimulatedDisk();
  isLost = false;
  isFull = false;
  /** It was full at some time since all was last well, so it may have missed what it was meant to remember. */
  wasFull = false;
}

export interface Surroundings extends NetworkEvents {
  readonly scheduler: Scheduler;
  usingDisk(process: BridgeProcess): void;
  createClient(process: BridgeProcess): DeephavenClient;
}

export class BridgeProcess extends SimulatedProcess {
  readonly toServer: Network;
  readonly toBroker: Network;
  readonly runtime: Runtime;
  /** It has been told of a failure, or has been paused. */
  wasDisturbed = false;
  client: DeephavenClient | undefined;

  constructor(
    surroundings: Surroundings,
    name: string,
    readonly directory: StateDirectory,
    { pid, host }: { pid: number; host: string },
  ) {
    const { scheduler } = surroundings;
    const { chance } = scheduler;
    super(scheduler, name, chance.between(-200, 200));
    this.toServer = new Network(this, 'Deephaven', chance.pick([0.3, 0.3, 1, 5]), surroundings);
    this.toBroker = new Network(this, 'broker', chance.pick([0.3, 1, 5, 80]), surroundings);
    const schedule = <Result>(step: () => Result) =>
      new Promise<Result>((resolve, reject) => {
        surroundings.usingDisk(this);
        this.receive(DISK_STEP_MS * (0.1 + this.random()), () => {
          try {
            resolve(step());
          } catch (error) {
            reject(error);
          }
        });
      });
    this.runtime = {
      clock: this,
      disk: directory.disk.forProcess({ pid, host, clock: this, schedule }),
      observer: { acknowledged() {}, rejected() {} },
      createClient: () => {
        this.client = surroundings.createClient(this);
        return this.client;
      },
    };
    this.onExit.add(() => directory.disk.markDead(pid));
  }

  /** The plan with this process's own source and log. */
  adopt(plan: Plan, source: Source): Plan {
    const write = (message: string) => this.isAlive && this.scheduler.note(this.name, `logs: ${message}`);
    const log: Log = { debug: write, info: write, warn: write, error: write, child: () => log };
    return { ...plan, source, log: this.scheduler.trace ? log : silentLog };
  }
}
