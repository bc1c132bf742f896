// A broker that forgets what was acknowledged: a RabbitMQ queue, or the sessions of an MQTT subscription.
import type { Network } from './network.ts';
import type { Scheduler } from './scheduler.ts';
import type { Published } from './workload.ts';

const HEARTBEAT_MS = 2000;

export class Queue {
  exists = true;
  /** Something has been acknowledged since it was created. */
  wasConsumed = false;
  ready: Published[] = [];
  /** Messages that came back since all was last well, and that their former consumer may still hold. */
  readonly returned = new Set<Published>();
  readonly consumers = new Set<Connection>();

  constructor(
    readonly scheduler: Scheduler,
    readonly name: string,
  ) {}

  get isDrained(): boolean {
    return (
      this.ready.length === 0 && [...this.consumers].every(({ unacknowledged }) => !unacknowledged.length)
    );
  }

  publish(message: Published): void {
    if (this.exists) this.ready.push(message);
    else message.destroyedBy = 'a deleted queue';
    this.dispatch();
  }

  delete(): void {
    for (const consumer of this.consumers) consumer.close();
    for (const message of this.ready.splice(0)) message.destroyedBy = 'a deleted queue';
    this.exists = this.wasConsumed = false;
  }

  dispatch(): void {
    while (this.ready.length > 0) {
      const open = [...this.consumers].filter(({ hasRoom }) => hasRoom);
      if (open.length === 0) return;
      this.scheduler.chance.pick(open).deliver(this.ready.shift() as Published);
    }
  }
}

export interface Client {
  readonly window: number;
  /** Stands for the client in `Published.acknowledgedBy`. */
  readonly stateDirectory: object;
  onDelivery(message: Published, tag: number): void;
  onClose(): void;
}

/** Keeps the order in both directions, as TCP does. Each end finds out by itself that it has broken. */
export class Connection {
  readonly unacknowledged: { readonly tag: number; readonly message: Published }[] = [];
  private isBroken = false;
  private isClosed = false;
  private lastTag = 0;
  private lastArrival = 0;
  private readonly closeOnExit = () => this.break(this.network.latency(), 0);

  constructor(
    private readonly queue: Queue,
    private readonly network: Network,
    private readonly client: Client,
  ) {
    network.process.onExit.add(this.closeOnExit);
    this.watch(false);
  }

  get hasRoom(): boolean {
    return this.unacknowledged.length < this.client.window;
  }

  /** Runs `act` in the broker, and gives its result to `onAnswer`, unless the connection breaks. */
  send<Answer>(name: string, act: () => Answer, onAnswer?: (answer: Answer) => void): void {
    const { network } = this;
    const { scheduler } = this.queue;
    const fault = network.faultFor(name);
    if (!network.process.isAlive || this.isBroken) return;
    const isSlow = fault === 'slow request' || fault === 'late request';
    const now = scheduler.monotonic();
    this.lastArrival = Math.max(
      this.lastArrival + 0.001,
      now + (isSlow ? network.delay() : network.latency()),
    );
    if (fault?.startsWith('lost') || fault === 'late request') this.cut();
    if (fault === 'lost request') return;
    scheduler.add(this.lastArrival - now, () => {
      if (this.isClosed) return;
      const answer = act();
      if (onAnswer) this.toClient(() => onAnswer(answer));
    });
  }

  consume(): void {
    this.queue.consumers.add(this);
    this.queue.dispatch();
  }

  deliver(message: Published): void {
    const tag = ++this.lastTag;
    this.unacknowledged.push({ tag, message });
    this.toClient(() => this.client.onDelivery(message, tag));
  }

  acknowledge(through: number): void {
    const { unacknowledged, queue } = this;
    const done = unacknowledged.splice(0, unacknowledged.filter(({ tag }) => tag <= through).length);
    for (const { message } of done) {
      message.isAcknowledged = queue.wasConsumed = true;
      message.acknowledgedBy = this.client.stateDirectory;
    }
    if (queue.scheduler.trace)
      queue.scheduler.note(
        this.network.process.name,
        `acknowledges [${done.map(({ message }) => message.id)}]`,
      );
    queue.dispatch();
  }

  /** Either end may notice at once, or only when heartbeats fail. */
  cut(): void {
    const { chance } = this.queue.scheduler;
    const notice = () => (chance.chance(0.6) ? this.network.latency() : chance.between(1, 2 * HEARTBEAT_MS));
    this.network.events.failed(this.network);
    this.break(notice(), notice());
  }

  /** In the broker. What was not acknowledged goes back to its place in the queue. */
  close(): void {
    if (this.isClosed) return;
    const { queue, network } = this;
    this.toClient(() => this.client.onClose());
    this.isClosed = true;
    network.process.onExit.delete(this.closeOnExit);
    queue.consumers.delete(this);
    const returned = this.unacknowledged.splice(0).map(({ message }) => message);
    for (const message of returned) {
      message.repeatsAllowed++;
      queue.returned.add(message);
    }
    queue.scheduler.note(queue.name, `closes the connection of ${network.process.name}`);
    queue.ready = [...returned, ...queue.ready].sort((a, b) => a.id - b.id);
    queue.dispatch();
  }

  private toClient(callback: () => void): void {
    if (!this.isBroken) this.network.notify(callback);
  }

  private break(brokerNoticesMs: number, clientNoticesMs: number): void {
    if (this.isBroken) return;
    this.isBroken = true;
    const { process } = this.network;
    this.network.events.delayed(process.monotonic() + Math.max(brokerNoticesMs, clientNoticesMs));
    process.scheduler.add(brokerNoticesMs, () => this.close());
    process.receive(clientNoticesMs, () => this.client.onClose());
  }

  private watch(wasSilent: boolean): void {
    this.queue.scheduler.add(HEARTBEAT_MS, () => {
      const isSilent = this.network.process.overdue !== undefined;
      if (this.network.isCut?.('heartbeat')) this.cut();
      else if (wasSilent && isSilent) this.close();
      else if (!this.isClosed) this.watch(isSilent);
    });
  }
}
