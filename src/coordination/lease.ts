// The sole right, among all processes, to do one piece of work. It is built from shared tickets, which only the
// first to publish gets, and which no script can hold up. Each attempt has a random id, and uses these tickets:
//
//   slot/SUBJECT/N   announces the attempt. A ticket cannot be freed, so each attempt takes the lowest free N.
//   beat/ID/N        shows, once a second, that the holder lives. A rival that takes the next one ends the lease.
//   ended/ID         says that the lease is over.
//
// A holder can stand still between its last beat and its next step. So it takes each step that must not come late
// through a variable of the lease, and whoever ends the lease unbinds those first. A rival's beat is freed some time after
// its session, so a holder that has been silent for long enough also gives up by itself.

import { type Clock, randomId, sleep } from '../core/clock.ts';
import { BridgeError } from '../core/errors.ts';
import type { DeephavenClient, SharedToken } from '../deephaven/api.ts';
import { requireFit } from '../deephaven/fit.ts';
import type { TableInfo } from '../deephaven/table-info.ts';
import type { TableHeader } from '../table/header.ts';

const BEAT_MS = 1000;
const FIRST_POLL_MS = 20;
const LONGEST_POLL_MS = 500;
/** Only the pauses between polls count, so that a stalled server does not make a holder look dead. */
const EXPIRY_MS = 3500;
const RELEASE_WAIT_MS = 500;
/** Slots are read in blocks that double in size, until a block ends with a free one. */
const FIRST_BLOCK = 4;

const VARIABLE_ROLES = ['draft', 'lease'] as const;
/** A table that is about to get its name, or the checkpoints. */
type VariableRole = (typeof VARIABLE_ROLES)[number];

export interface Lease {
  /** No earlier attempt shows, so every former holder's session has ended. */
  readonly isFirst: boolean;
  /** Throws LEASE_LOST if a rival may have taken over. Call it before each step that must not happen twice. */
  confirm(): Promise<void>;
  /** A variable that is unbound when the lease ends. Bind it, then `confirm`, and then use it. */
  variable(role: VariableRole): string;
}

export interface LeasedWork<Result> {
  /** Gives the result if the work has been done, by whichever process. */
  find(): Promise<Result | undefined>;
  /** Gives nothing to start over. Another process may have done the work since `find`. */
  make(lease: Lease): Promise<Result | undefined>;
}

/** Does work on a subject in only one at a time of the processes that race for it. */
export async function withLease<Result>(
  client: DeephavenClient,
  clock: Clock,
  subject: string,
  work: LeasedWork<Result>,
  signal?: AbortSignal,
): Promise<Result> {
  for (;;) {
    signal?.throwIfAborted();
    const found = await work.find();
    if (found !== undefined) return found;
    const id = randomId(clock);
    const attempt = new LeaseAttempt(client, await client.createToken(id), id, clock, subject);
    try {
      const made = (await attempt.acquire(signal)) ? await work.make(attempt) : undefined;
      if (made !== undefined) return made;
    } finally {
      await attempt.release();
    }
  }
}

/** A holder that has lost its lease cannot replace the table of its successor. */
export async function createUnderLease(
  client: DeephavenClient,
  lease: Lease,
  header: TableHeader,
  name: string = header.name,
): Promise<void> {
  const draft = lease.variable('draft');
  await client.createTable(header, draft);
  await lease.confirm();
  await client.bind(name, draft);
}

function variableOf(role: VariableRole, id: string): string {
  return `_bridge_${role}_${id}`;
}

/** Creates one of the bridge's own tables, once among racing processes, or checks its fit. */
export async function ensureTable(client: DeephavenClient, clock: Clock, header: TableHeader): Promise<void> {
  const find = (): Promise<TableInfo | undefined> => client.describe(header.name);
  const make = async (lease: Lease): Promise<TableInfo | undefined> => {
    if (await find()) return undefined;
    await createUnderLease(client, lease, header);
    return find();
  };
  requireFit(header, await withLease(client, clock, header.name, { find, make }));
}

class LeaseAttempt implements Lease {
  isFirst = false;
  /** The ids of attempts that are known to be over. */
  private readonly ended = new Set<string>();
  private readonly variables = new Set<string>();
  private slot: number | undefined;
  private beats = 0;
  /** When the last sign of life was sent, on the monotonic clock. */
  private beatAt = 0;
  private mayHaveExpired = false;
  private held: Promise<boolean> = Promise.resolve(true);
  private cancelBeat: (() => void) | undefined;
  private released = false;

  constructor(
    private readonly client: DeephavenClient,
    private readonly token: SharedToken,
    private readonly id: string,
    private readonly clock: Clock,
    private readonly subject: string,
  ) {}

  /** False if another process had the lease or was quicker. It waits for a holder to finish. */
  async acquire(signal: AbortSignal | undefined): Promise<boolean> {
    // Most subjects have had no attempt, so the first slot is tried unread.
    if (!(await this.takeSlot(0))) {
      const { free, rivals } = await this.readSlots();
      for (const rival of rivals) await this.awaitEnd(rival, signal);
      if (rivals.length > 0 || !(await this.takeSlot(free))) return false;
    }
    // Two can take different slots if the server frees an old one between their reads. Then both step back.
    if ((await this.readSlots()).rivals.length > 0) {
      await sleep(this.clock, this.clock.random() * FIRST_POLL_MS, signal);
      return false;
    }
    this.isFirst = this.ended.size === 0;
    this.scheduleBeat();
    return true;
  }

  async confirm(): Promise<void> {
    if ((await this.renew()) && !this.mayHaveExpired) return;
    throw new BridgeError('LEASE_LOST', `Another bridge may have taken over the work on ${this.subject}`, {
      retry: true,
    });
  }

  variable(role: VariableRole): string {
    this.variables.add(variableOf(role, this.id));
    return variableOf(role, this.id);
  }

  /** Never rejects, and does not wait long: a lease that is not released expires. */
  async release(): Promise<void> {
    this.released = true;
    this.cancelBeat?.();
    if (this.slot !== undefined) {
      await new Promise<void>((resolve) => {
        const cancel = this.clock.schedule(RELEASE_WAIT_MS, resolve);
        const finish = (): void => {
          this.token.release();
          cancel();
          resolve();
        };
        this.end(this.id, [...this.variables]).then(finish, finish);
      });
    } else {
      this.token.release();
    }
  }

  private async takeSlot(slot: number): Promise<boolean> {
    // Set first, since the slot may be taken even if the answer is lost.
    this.slot = slot;
    this.beatAt = this.clock.monotonic();
    if (!(await this.token.publish(this.slotTicket(slot)))) this.slot = undefined;
    return this.slot !== undefined;
  }

  private scheduleBeat(): void {
    if (this.released) return;
    this.cancelBeat = this.clock.schedule(BEAT_MS, () => {
      // The holder learns of a failure from its own next `confirm`.
      this.renew().then(
        (held) => held && this.scheduleBeat(),
        () => {},
      );
    });
  }

  private renew(): Promise<boolean> {
    this.held = this.held.then((held) => held && !this.released && this.beat());
    return this.held;
  }

  private async beat(): Promise<boolean> {
    const sentAt = this.clock.monotonic();
    if (!(await this.token.publish(`beat/${this.id}/${this.beats++}`))) return false;
    this.mayHaveExpired ||= this.clock.monotonic() - this.beatAt >= EXPIRY_MS;
    this.beatAt = sentAt;
    // Once the server frees the last slot of an earlier block, newcomers stop reading before this one's slot.
    // So the holder fills such a gap, and gives way to anyone who has come in through it.
    let hadGap = false;
    for (let end = FIRST_BLOCK; end <= (this.slot ?? 0); end *= 2) {
      if (await this.token.publish(this.slotTicket(end - 1))) hadGap = true;
    }
    return !hadGap || (await this.readSlots()).rivals.length === 0;
  }

  /** The lowest free slot, and the other attempts that have not ended. */
  private async readSlots(): Promise<{ free: number; rivals: string[] }> {
    const ids: (string | undefined)[] = [];
    do {
      const block = Array.from({ length: ids.length || FIRST_BLOCK }, (_, index) => ids.length + index);
      ids.push(...(await Promise.all(block.map((slot) => this.token.read(this.slotTicket(slot))))));
    } while (ids.at(-1) !== undefined);
    const others = [...new Set(ids)].filter((id) => id !== undefined).filter((id) => id !== this.id);
    const ended = await Promise.all(others.map((id) => this.hasEnded(id)));
    return { free: ids.indexOf(undefined), rivals: others.filter((_, index) => !ended[index]) };
  }

  private async hasEnded(rival: string): Promise<boolean> {
    if (!this.ended.has(rival) && (await this.token.read(`ended/${rival}`))) this.ended.add(rival);
    return this.ended.has(rival);
  }

  /** Waits until the rival has released its lease, or ends the lease of one that has fallen silent. */
  private async awaitEnd(rival: string, signal: AbortSignal | undefined): Promise<void> {
    let beats = 0;
    let silentMs = 0;
    for (let pause = FIRST_POLL_MS; ; pause = Math.min(pause * 1.5, LONGEST_POLL_MS)) {
      await sleep(this.clock, pause, signal);
      if (await this.hasEnded(rival)) return;
      const counted = await this.countBeats(rival, beats);
      if (counted === undefined) break;
      silentMs = counted > beats ? 0 : silentMs + pause;
      beats = counted;
      if (silentMs >= EXPIRY_MS && (await this.token.publish(`beat/${rival}/${beats}`))) break;
    }
    await this.end(
      rival,
      VARIABLE_ROLES.map((role) => variableOf(role, rival)),
    );
  }

  private async end(id: string, variables: readonly string[]): Promise<void> {
    if (variables.length > 0) await this.client.unbind(variables);
    await this.token.publish(`ended/${id}`);
  }

  /** Undefined if someone else has taken a beat. The step doubles, since a lease of an hour has thousands. */
  private async countBeats(rival: string, known: number): Promise<number | undefined> {
    for (let count = known, step = 1; ; ) {
      const id = await this.token.read(`beat/${rival}/${count + step - 1}`);
      if (id === rival) {
        count += step;
        step *= 2;
      } else if (id !== undefined) return undefined;
      else if (step === 1) return count;
      else step = 1;
    }
  }

  private slotTicket(slot: number): string {
    return `slot/${this.subject}/${slot}`;
  }
}
