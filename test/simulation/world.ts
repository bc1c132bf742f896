// A whole deployment: a broker, a server, replicas of the bridge and their disks, and all that can be done to them.
import type { Plan } from '../../src/config/plan.ts';
import { describeError } from '../../src/core/errors.ts';
import { bytesOf } from '../../src/core/message.ts';
import type { Source } from '../../src/core/source.ts';
import type { PipelineStatus } from '../../src/core/status.ts';
import type { DeephavenClient } from '../../src/deephaven/api.ts';
import { openDeadLetters } from '../../src/pipeline/context.ts';
import { Pipeline } from '../../src/pipeline/pipeline.ts';
import { replay } from '../../src/pipeline/replay.ts';
import { lockJournal, resetTable } from '../../src/pipeline/reset.ts';
import { Rows } from '../../src/table/rows.ts';
import { BridgeProcess, StateDirectory, type Surroundings } from './bridge.ts';
import { SimulatedDeephaven } from './deephaven.ts';
import type { SimulatedTable } from './deephaven-table.ts';
import { BY_HAND, Ledger, type Outcome, type Row } from './ledger.ts';
import { LogBroker } from './log-broker.ts';
import { LogSource } from './log-source.ts';
import { Losses } from './losses.ts';
import type { CallFault, Network } from './network.ts';
import { Queue } from './queue-broker.ts';
import { QueueSource } from './queue-source.ts';
import type { Scheduler } from './scheduler.ts';
import { type Setup, TABLE } from './setup.ts';
import { type Content, idOf, Published, randomContent, scopeOf } from './workload.ts';

export const GROUP = 'bridge';
const SHUTDOWN_TIMEOUT_MS = 8000;

/** Breaks the bridge from outside, to show that the ledger notices. */
export interface Sabotage {
  client?(client: DeephavenClient): DeephavenClient;
  source?(source: Source): Source;
}

export interface Bridge {
  readonly process: BridgeProcess;
  readonly stopping: AbortController;
  status(): PipelineStatus;
}

export interface Replica {
  readonly name: string;
  readonly host: string;
  directory: StateDirectory;
  /** The process that was started last. */
  bridge?: Bridge;
}

/** Is told of each call before it is sent, and may spoil it. Disk steps are calls named `disk`. */
export type CallWatcher = (process: BridgeProcess, name: string) => CallFault | undefined;

export class World implements Surroundings {
  readonly server: SimulatedDeephaven;
  readonly log: LogBroker | undefined;
  readonly queues: Queue[] = [];
  readonly replicas: Replica[] = [];
  readonly ledger: Ledger;
  readonly losses: Losses;
  readonly watchers = new Set<CallWatcher>();
  /** Those that are running, with `reset` and `replay` among them. */
  readonly processes = new Set<BridgeProcess>();
  /** When the last request that a fault has held back arrives. */
  delayedUntil = 0;
  /** Publishers have stopped, because on this broker a shortened log that grows again leaves no trace. */
  isPublishingHeld = false;
  /** What was found wrong in mid-run. */
  violation: string | undefined;
  private readonly tables = new Set<SimulatedTable>();
  private launched = 0;
  private isAddingRows = false;

  constructor(
    readonly scheduler: Scheduler,
    readonly setup: Setup,
    readonly plans: { readonly original: Plan; readonly mended: Plan },
    private readonly sabotage: Sabotage = {},
  ) {
    this.ledger = new Ledger(setup);
    this.losses = new Losses(this);
    this.server = this.createServer();
    for (const name of 'ABC'.slice(0, setup.replicas)) {
      const shared = setup.sharesStateDirectory ? this.replicas.at(0) : undefined;
      const host = shared && scheduler.chance.chance(0.5) ? shared.host : `host-${name}`;
      this.replicas.push({ name, host, directory: shared?.directory ?? new StateDirectory() });
      const hasOwnSession = setup.broker === 'mqtt' && !shared;
      if (setup.broker !== 'log' && (name === 'A' || hasOwnSession))
        this.queues.push(new Queue(scheduler, `queue-${name}`));
    }
    if (setup.broker === 'log') this.log = new LogBroker(scheduler, setup, setup.partitions);
  }

  get running(): Replica[] {
    return this.replicas.filter(({ bridge }) => bridge?.process.isAlive);
  }

  note(what: string): void {
    this.scheduler.note('-->', what);
  }

  publish(count: number, given: Partial<Content> & { partition?: number } = {}): Published[] {
    const { scheduler, setup, ledger, log } = this;
    const { chance } = scheduler;
    const first = ledger.messages.length;
    for (let id = first; id < first + count && !this.isPublishingHeld; id++) {
      const content = { ...randomContent(chance, id, setup.update, setup.badKinds), ...given };
      const message = new Published(id, scheduler.now(), content);
      ledger.messages.push(message);
      if (log) {
        message.isBeforeStart = setup.start === 'latest' && this.launched === 0;
        message.isOptional = setup.start === 'latest' && !this.losses.hasStarted;
        // Without a version, only a key that stays in its partition has an order.
        const ordered = setup.update === 'replace' ? scopeOf(content.key) : content.key;
        const spread = setup.update && setup.update !== 'version' ? ordered : chance.between(0, 59);
        log.publish(message, given.partition ?? spread % log.partitions.length);
      } else {
        chance.pick(this.queues).publish(message);
        this.losses.dateLoss(message);
      }
      if (scheduler.trace) {
        const offset =
          log && ` at ${message.partition}/${log.partitions[message.partition].highWatermark - 1}`;
        this.note(`publish ${message.value}${offset ?? ''}`);
      }
    }
    return ledger.messages.slice(first);
  }

  /** Does nothing if the replica is running. */
  start(replica: Replica, { plan = this.plans.original, group = GROUP } = {}): Bridge {
    if (replica.bridge?.process.isAlive) return replica.bridge;
    const process = this.launch(replica, replica.name);
    const pipeline = new Pipeline(
      process.adopt(plan, this.sourceFor(replica, process, group)),
      process.runtime,
    );
    const stopping = new AbortController();
    process.receive(0, () => void pipeline.run(stopping.signal).then(() => this.exit(process, 'exits')));
    replica.bridge = { process, stopping, status: () => pipeline.status() };
    return replica.bridge;
  }

  kill(process: BridgeProcess): void {
    this.disturb(process);
    this.exit(process, 'is killed');
  }

  /** As SIGTERM does. Resolves once the process has ended. */
  async stop({ bridge }: Replica): Promise<void> {
    if (!bridge?.process.isAlive) return;
    const { process, stopping } = bridge;
    this.note(`${process.name} is told to stop`);
    this.losses.noteInterruption();
    process.receive(0, () => stopping.abort());
    process.schedule(SHUTDOWN_TIMEOUT_MS, () => this.kill(process));
    await new Promise<void>((resolve) => process.onExit.add(resolve));
  }

  pause(process: BridgeProcess): void {
    this.note(`${process.name} is paused`);
    this.disturb(process);
    process.pause();
  }

  resume(process: BridgeProcess): void {
    if (!process.overdue || !process.isAlive) return;
    this.note(`${process.name} wakes`);
    process.resume();
  }

  restartServer(downMs = 0): void {
    this.note('Deephaven stops');
    this.disturb();
    this.losses.noteServerLoss();
    this.server.stop();
    this.delayedUntil = Math.max(this.delayedUntil, this.scheduler.monotonic() + downMs);
    this.scheduler.add(downMs, () => this.server.start());
  }

  replaceTable(how: 'redefines' | 'deletes'): void {
    if (!this.server.table(TABLE)) return;
    this.note(`a script ${how} the table`);
    this.disturb();
    this.losses.noteTableLoss();
    if (how === 'redefines') this.server.redefine(TABLE);
    else this.server.deleteVariable(TABLE);
  }

  addRowByHand(offset: bigint | null): void {
    const columns = this.server.table(TABLE)?.header.columns;
    if (!columns) return;
    this.note('a row is added by hand');
    const values = {
      Id: BY_HAND,
      Key: BY_HAND,
      KafkaTopic: 'events',
      KafkaPartition: 0,
      KafkaOffset: offset,
    };
    const rows = [Object.fromEntries(columns.map(({ name }) => [name, values[name] ?? null]))];
    const request = { variable: TABLE, columns, rows, isDelete: false };
    this.server.write(this.server.openSession(), request, ignore, ignore);
  }

  setDiskFull(directory: StateDirectory, isFull: boolean): void {
    if (directory.isFull !== isFull) this.note(`a disk ${isFull ? 'is full' : 'has room again'}`);
    directory.isFull = isFull;
    directory.wasFull ||= isFull;
    directory.disk.setFull(isFull);
  }

  losePower(directory: StateDirectory): void {
    this.note('a machine loses power');
    for (const process of this.processes) if (process.directory === directory) this.kill(process);
    directory.disk.powerLoss(() => this.scheduler.random());
  }

  loseStateDirectory(directory: StateDirectory): void {
    this.losePower(directory);
    const fresh = new StateDirectory();
    for (const replica of this.replicas.filter((each) => each.directory === directory)) {
      this.note(`${replica.name} loses its state_dir`);
      replica.directory = fresh;
    }
    this.losses.noteDirectoryLoss(directory);
  }

  /** Runs `dead-letters replay` with the mended config. Gives the error that ended it, if one did. */
  async replay(replica: Replica): Promise<unknown> {
    this.ledger.isMended = true;
    this.losses.noteRevision();
    this.disturb();
    const { error, process } = await this.command(replica, 'replay', this.plans.mended, (plan, { runtime }) =>
      replay(plan, runtime, { delivered() {}, failed() {} }),
    );
    // A full disk interrupts it too, between its write and the retiring of its letters.
    if (process.wasDisturbed || /ENOSPC/.test(describeError(error)))
      this.losses.noteDisturbedReplay(replica.directory);
    return error;
  }

  async reset(replica: Replica, given = this.plans.original): Promise<unknown> {
    this.disturb();
    this.losses.noteReset();
    const { error } = await this.command(replica, 'reset', given, async (plan, { runtime }) => {
      const { columns } = plan.mapping;
      await resetTable(plan, runtime, columns, await lockJournal(plan, runtime, columns));
    });
    this.losses.noteReset();
    return error;
  }

  /** As in `Outcome`. */
  tableRows(): Row[][] {
    const present = this.server.table(TABLE);
    const earlier = [...this.tables].filter((table) => table !== present);
    return [...earlier, present].map((table) => (table?.rows() ?? []) as unknown as Row[]);
  }

  async outcome(): Promise<Outcome> {
    const tables = this.tableRows();
    const letters = new Set<number>();
    for (const { disk } of new Set(this.replicas.map(({ directory }) => directory))) {
      if (!disk.exists(this.plans.original.deadLetters.directory)) continue;
      const clock = this.scheduler;
      const host = {
        clock,
        disk: disk.forProcess({ pid: 0, host: '', clock, schedule: async (step) => step() }),
      };
      for await (const { message } of (await openDeadLetters(host, this.plans.original)).list())
        if (message.value) letters.add(idOf(bytesOf(message.value)));
    }
    return { tables, letters, now: this.scheduler.now() };
  }

  /** Counts a fault, which may repeat the messages that are under way from a queue. */
  disturb(process?: BridgeProcess): void {
    this.losses.noteFault();
    for (const each of process ? [process] : this.processes) each.wasDisturbed = true;
    for (const { consumers, returned } of this.queues) {
      for (const message of returned) message.repeatsAllowed++;
      for (const { unacknowledged } of consumers) {
        for (const { message } of unacknowledged) message.repeatsAllowed++;
      }
    }
    if (!this.log) this.ledger.repeatBudget += this.setup.window * (process ? 1 : this.replicas.length);
  }

  sending(network: Network, name: string): CallFault | undefined {
    const process = network.process as BridgeProcess;
    const fault = this.watch(process, this.isAddingRows ? 'add rows' : name);
    if (fault) this.disturb(process);
    return fault;
  }

  failed(network: Network): void {
    this.disturb(network.process as BridgeProcess);
  }

  delayed(until: number): void {
    this.delayedUntil = Math.max(this.delayedUntil, until);
  }

  usingDisk(process: BridgeProcess): void {
    this.watch(process, 'disk');
  }

  createClient(process: BridgeProcess): DeephavenClient {
    const client = this.server.client(process.toServer);
    const add = client.add.bind(client);
    // To the network, a write of the table's rows looks like one of checkpoints, and faults are aimed at the first.
    client.add = async (variable, rows) => {
      const upload = rows instanceof Rows ? await client.upload(rows) : rows;
      this.isAddingRows = true;
      const added = add(variable, upload);
      this.isAddingRows = false;
      return added;
    };
    return this.sabotage.client?.(client) ?? client;
  }

  private watch(process: BridgeProcess, name: string): CallFault | undefined {
    let fault: CallFault | undefined;
    if (this.watchers.size > 0 && process.isAlive)
      for (const watcher of [...this.watchers]) fault = watcher(process, name) ?? fault;
    return fault;
  }

  private createServer(): SimulatedDeephaven {
    const { scheduler, setup, ledger, tables } = this;
    class ValidatingServer extends SimulatedDeephaven {
      override redefine(name: string, options?: Parameters<SimulatedDeephaven['redefine']>[1]): void {
        super.redefine(name, options);
        if (this.table(name)?.header.name !== TABLE || !setup.badKinds.includes('refused')) return;
        this.setValidator(name, (row) =>
          row.Checked === -1 && !ledger.isMended ? 'is negative' : undefined,
        );
      }
    }
    return new ValidatingServer(scheduler, {
      console: setup.hasConsole,
      slowness: setup.slowness,
      heapBytes: setup.heapBytes,
      onWrite(table, { rows, isDelete }, variable) {
        if (table.header.name === TABLE) tables.add(table);
        if (!scheduler.trace || String(rows[0].Stream).startsWith('#barrier')) return;
        const shown = rows.map((row) => row.Id ?? row.Key ?? row.Note ?? row.Stream);
        scheduler.note('server', `${isDelete ? 'deletes' : 'adds'} [${shown}] through ${variable}`);
      },
    });
  }

  private launch({ directory, host }: Replica, role: string): BridgeProcess {
    const pid = ++this.launched;
    const process = new BridgeProcess(this, `${role}${pid}`, directory, { pid, host });
    this.note(`${process.name} starts`);
    this.processes.add(process);
    return process;
  }

  private exit(process: BridgeProcess, how: string): void {
    if (!this.processes.delete(process)) return;
    this.note(`${process.name} ${how}`);
    process.kill();
  }

  private command(
    replica: Replica,
    role: string,
    plan: Plan,
    run: (plan: Plan, process: BridgeProcess) => Promise<void>,
  ): Promise<{ process: BridgeProcess; error: unknown }> {
    const process = this.launch(replica, `${role}${replica.name}`);
    return new Promise((resolve) => {
      let error: unknown = 'it was killed';
      process.onExit.add(() => resolve({ process, error }));
      process.receive(0, async () => {
        const own = process.adopt(plan, this.sourceFor(replica, process, GROUP));
        error = await run(own, process).catch((cause) => cause);
        this.exit(process, error ? `fails: ${describeError(error)}` : 'succeeds');
      });
    });
  }

  private sourceFor(replica: Replica, process: BridgeProcess, group: string): Source {
    const { setup, log, queues } = this;
    const onMessage = (message: Published) => {
      message.readBy.add(process);
      this.losses.noteDelivery(message, process.directory);
    };
    const { start, update, window } = setup;
    const source = log
      ? new LogSource(log, process.toBroker, {
          group,
          start,
          singleReader: update === 'version' || update === 'merge' || update === 'replace',
          onMessage,
        })
      : new QueueSource(queues[this.replicas.indexOf(replica) % queues.length], process.toBroker, {
          protocol: setup.broker === 'mqtt' ? 'mqtt' : 'rabbitmq',
          window,
          isKeyed: setup.kind === 'keyed',
          stateDirectory: process.directory,
          onMessage,
        });
    return this.sabotage.source?.(source) ?? source;
  }
}

function ignore(): void {}
