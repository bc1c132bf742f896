import { type Client, status } from '@grpc/grpc-js';
import { BridgeError, describeError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import { openChannel } from './channel.ts';
import { disconnected, hasStatus } from './errors.ts';
import type { DeephavenOptions } from './options.ts';
import { DeephavenSession } from './session.ts';

const CLOSE_TIMEOUT_MS = 1000;

/** The channel and the sessions of one client: the current one, and earlier ones that are not yet known to be closed. */
export class DeephavenConnection {
  private readonly unclosed = new Set<DeephavenSession>();
  private channel: Client | undefined;
  private current: DeephavenSession | undefined;
  private rotating = false;

  constructor(
    private readonly options: DeephavenOptions,
    private readonly log: Log,
    private readonly exportsPerSession: number,
  ) {}

  /** Closes every earlier session, then logs in over a new connection. */
  async open(): Promise<void> {
    this.stop()?.close();
    const channel = openChannel(this.options);
    this.channel = channel;
    await Promise.all([...this.unclosed].map((session) => this.end(session, channel)));
    this.current = await this.logIn(channel);
  }

  /** Runs `work` in the current session, which stays open at least that long. */
  async use<Result>(work: (session: DeephavenSession) => Promise<Result>): Promise<Result> {
    const session = this.session();
    const letGo = session.hold();
    try {
      return await work(session);
    } finally {
      letGo();
    }
  }

  /** The current session. Unless it is held, it may be closed at any time. */
  session(): DeephavenSession {
    const { current, channel } = this;
    if (!current || !channel) throw disconnected();
    if (current.exportsMade >= this.exportsPerSession && !this.rotating) void this.rotate(current, channel);
    return current;
  }

  async close(): Promise<void> {
    const channel = this.stop();
    if (!channel) return;
    await Promise.allSettled([...this.unclosed].map((each) => this.end(each, channel, CLOSE_TIMEOUT_MS)));
    channel.close();
  }

  private stop(): Client | undefined {
    const { channel } = this;
    this.channel = undefined;
    this.current = undefined;
    for (const session of this.unclosed) session.stop();
    return channel;
  }

  private async logIn(channel: Client): Promise<DeephavenSession> {
    if (channel !== this.channel) throw disconnected();
    const session = new DeephavenSession(channel, this.options, credentials(this.options));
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

  private async end(session: DeephavenSession, channel: Client, timeout?: number): Promise<void> {
    await session.close(channel, { timeout });
    this.unclosed.delete(session);
  }

  /** Replaces a session that has made many exports. Writes go on in the old one until the new one is ready. */
  private async rotate(old: DeephavenSession, channel: Client): Promise<void> {
    const report = (error: unknown): void =>
      this.log.debug('Could not replace the Deephaven session', { error: describeError(error) });
    this.rotating = true;
    try {
      this.current = await this.logIn(channel);
      old.whenIdle(() => {
        old.wasRotated = true;
        this.end(old, channel).catch(report);
      });
    } catch (error) {
      report(error);
    } finally {
      this.rotating = false;
    }
  }
}

/** The `authorization` header that opens a session. */
function credentials({ auth }: DeephavenOptions): string {
  if (auth?.psk) return `io.deephaven.authentication.psk.PskAuthenticationHandler ${auth.psk}`;
  if (auth?.username) return `Basic ${Buffer.from(`${auth.username}:${auth.password}`).toString('base64')}`;
  if (auth?.type) return auth.token ? `${auth.type} ${auth.token}` : auth.type;
  return 'Anonymous';
}

function refusedCredentials({ auth }: DeephavenOptions): string {
  if (auth?.psk) return "the key; set deephaven.auth.psk to the server's authentication.psk";
  if (auth?.username) return 'the user or password; check deephaven.auth.username and password';
  if (auth?.type) return "the token; check deephaven.auth.token, and type against the server's AuthHandlers";
  return 'an anonymous login; set deephaven.auth, such as { psk: KEY }';
}

/** Only at login does UNAUTHENTICATED mean that trying again cannot help. */
function loginError(error: unknown, options: DeephavenOptions): unknown {
  if (!hasStatus(error, status.UNAUTHENTICATED)) return error;
  const message = `Deephaven at ${options.url} refused ${refusedCredentials(options)}`;
  return new BridgeError('LOGIN_REFUSED', message, { retry: false });
}
