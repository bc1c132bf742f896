import type { Client } from '@grpc/grpc-js';
import { describeError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import { openChannel } from './channel.ts';
import { disconnected } from './errors.ts';
import { loginError } from './login.ts';
import type { DeephavenOptions } from './options.ts';
import { Session } from './session.ts';

const GOODBYE_TIMEOUT_MS = 1000;

/** The sessions of one client: the current one, and earlier ones that are not yet known to be closed. */
export class Sessions {
  private readonly options: DeephavenOptions;
  private readonly log: Log;
  private readonly exportsPerSession: number;
  private readonly unclosed = new Set<Session>();
  private channel: Client | undefined;
  private current: Session | undefined;
  private replacing = false;

  constructor(options: DeephavenOptions, log: Log, exportsPerSession: number) {
    this.options = options;
    this.log = log;
    this.exportsPerSession = exportsPerSession;
  }

  /** Closes every earlier session, then logs in over a new connection. */
  async open(): Promise<void> {
    this.stop()?.close();
    const channel = openChannel(this.options);
    this.channel = channel;
    await Promise.all([...this.unclosed].map((session) => this.end(session, channel)));
    this.current = await this.logIn(channel);
  }

  /** Runs `work` in the current session, which stays open at least that long. */
  async use<Result>(work: (session: Session) => Promise<Result>): Promise<Result> {
    const session = this.session();
    const letGo = session.hold();
    try {
      return await work(session);
    } finally {
      letGo();
    }
  }

  /** The current session. Unless it is held, it may be closed at any time. */
  session(): Session {
    const { current, channel } = this;
    if (!current || !channel) throw disconnected();
    if (current.exportsMade >= this.exportsPerSession && !this.replacing) void this.replace(current, channel);
    return current;
  }

  async close(): Promise<void> {
    const channel = this.stop();
    if (!channel) return;
    await Promise.allSettled([...this.unclosed].map((each) => this.end(each, channel, GOODBYE_TIMEOUT_MS)));
    channel.close();
  }

  private stop(): Client | undefined {
    const { channel } = this;
    this.channel = undefined;
    this.current = undefined;
    for (const session of this.unclosed) session.stop();
    return channel;
  }

  private async logIn(channel: Client): Promise<Session> {
    if (channel !== this.channel) throw disconnected();
    const session = new Session(channel, this.options);
    this.unclosed.add(session);
    try {
      await session.logIn();
    } catch (error) {
      if (!session.hasToken) this.unclosed.delete(session);
      throw loginError(error, this.options);
    }
    if (channel === this.channel) return session;
    session.stop();
    throw disconnected();
  }

  private async end(session: Session, channel: Client, timeout?: number): Promise<void> {
    await session.close(channel, { timeout });
    this.unclosed.delete(session);
  }

  /** Happens beside the writes, which go on in the old session until the new one is ready. */
  private async replace(old: Session, channel: Client): Promise<void> {
    const report = (error: unknown): void =>
      this.log.debug('Could not replace the Deephaven session', { error: describeError(error) });
    this.replacing = true;
    try {
      this.current = await this.logIn(channel);
      old.whenIdle(() => {
        old.wasRotated = true;
        this.end(old, channel).catch(report);
      });
    } catch (error) {
      report(error);
    } finally {
      this.replacing = false;
    }
  }
}
