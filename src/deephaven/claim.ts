import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { status } from '@grpc/grpc-js';
import { BridgeError } from '../core/errors.ts';
import { hasStatus } from './errors.ts';
import { sharedTicket, type Ticket } from './protocol.ts';
import { emptyTable, lookUp } from './scope.ts';
import type { Export, Session } from './session.ts';

const BEAT_MS = 1000;
const POLL_MS = 50;
/** Counted in pauses between answers, so that a stalled server does not make a claimant look dead. */
const PATIENCE_MS = 3500;
const SLOTS_PER_LOOK = 4;

/**
 * The sole right, among all processes, to do one piece of work.
 *
 * Only the first to publish to a shared ticket succeeds. A claimant publishes its token, an empty table whose
 * size names it, to a slot. Slots are numbered, because a used one lingers until the server collects it. The
 * claimant then shows that it lives by publishing numbered beats, which no script can hold up. A rival that
 * sees none for a while takes the next beat itself, and so ends the claim.
 */
export class Claim {
  private readonly subject: string;
  private readonly owner: number;
  private readonly token: Export;
  /** For each rival, its first beat that has not been seen, and how long that has been so. */
  private readonly rivals = new Map<number, { beat: number; silentMs: number }>();
  private beats = 0;
  private held: Promise<boolean> = Promise.resolve(true);
  private timer: NodeJS.Timeout | undefined;

  private constructor(subject: string, owner: number, token: Export) {
    this.subject = subject;
    this.owner = owner;
    this.token = token;
  }

  /** Undefined, after waiting for it to end, if another process has the claim. */
  static async attempt(session: Session, subject: string, signal?: AbortSignal): Promise<Claim | undefined> {
    const owner = randomInt(1, 2 ** 47);
    const claim = new Claim(subject, owner, await emptyTable(session, owner));
    let won = false;
    try {
      won = await claim.contend(signal);
    } finally {
      if (!won) await claim.release();
    }
    return won ? claim : undefined;
  }

  /** Throws if a rival has taken over. Call it before each step that must not happen twice. */
  async confirm(): Promise<void> {
    this.held = this.held.then((held) => held && this.take(this.beatTicket(this.owner, this.beats++)));
    if (await this.held) return;
    throw new BridgeError('CLAIM_LOST', `Another bridge took over the work on ${this.subject}`, {
      retry: true,
    });
  }

  release(): Promise<void> {
    clearInterval(this.timer);
    return this.token.release();
  }

  private async contend(signal: AbortSignal | undefined): Promise<boolean> {
    const { free, contested } = await this.survey();
    if (contested || !(await this.take(this.slotTicket(free)))) {
      do {
        await sleep(POLL_MS);
        signal?.throwIfAborted();
      } while ((await this.survey()).contested);
      return false;
    }
    // Two can take different slots if the server collects an old one between their looks.
    if ((await this.survey()).contested) return false;
    this.timer = setInterval(() => this.confirm().catch(() => {}), BEAT_MS);
    return true;
  }

  private async survey(): Promise<{ free: number; contested: boolean }> {
    const slots: (number | 'missing' | 'ended')[] = [];
    do {
      const numbers = Array.from({ length: SLOTS_PER_LOOK }, (_, index) => slots.length + index);
      slots.push(...(await Promise.all(numbers.map((slot) => this.ownerOf(this.slotTicket(slot))))));
    } while (slots.at(-1) !== 'missing');
    const others = slots.filter(
      (owner): owner is number => typeof owner === 'number' && owner !== this.owner,
    );
    const alive = await Promise.all(others.map((rival) => this.isAlive(rival)));
    return { free: slots.indexOf('missing'), contested: alive.includes(true) };
  }

  private async isAlive(rival: number): Promise<boolean> {
    const seen = this.rivals.get(rival) ?? { beat: 0, silentMs: 0 };
    this.rivals.set(rival, seen);
    for (; ; seen.beat++, seen.silentMs = 0) {
      const owner = await this.ownerOf(this.beatTicket(rival, seen.beat));
      if (owner === 'missing') break;
      if (owner !== rival) return false;
    }
    seen.silentMs += POLL_MS;
    return seen.silentMs < PATIENCE_MS || !(await this.take(this.beatTicket(rival, seen.beat)));
  }

  private async ownerOf(ticket: Ticket): Promise<number | 'missing' | 'ended'> {
    const found = await lookUp(this.token.session, ticket);
    if (found === 'no table') return 'ended';
    return found === 'missing' ? found : found.size;
  }

  private async take(result: Ticket): Promise<boolean> {
    try {
      await this.token.session.call('PublishFromTicket', { source: this.token.ticket, result });
      return true;
    } catch (error) {
      if (hasStatus(error, status.ALREADY_EXISTS)) return false;
      throw error;
    }
  }

  private slotTicket(slot: number): Ticket {
    return sharedTicket(`dh-bridge/claim/${this.subject}/${slot}`);
  }

  private beatTicket(owner: number, beat: number): Ticket {
    return sharedTicket(`dh-bridge/beat/${owner}/${beat}`);
  }
}
