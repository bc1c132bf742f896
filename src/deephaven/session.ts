import { type Client, status } from '@grpc/grpc-js';
import { BridgeError } from '../core/errors.ts';
import { Caller, type Limits } from './caller.ts';
import { hasStatus } from './errors.ts';
import { Lanes } from './lanes.ts';
import { credentials } from './login.ts';
import type { DeephavenOptions } from './options.ts';
import { exportTicket, type TableDescription, type Ticket } from './protocol.ts';

const DEFAULT_TOKEN_LIFE_MS = 300_000;

/** An object on the server that lives until it is released. Only its own session can name it. */
export interface Export {
  readonly session: Session;
  readonly id: number;
  readonly ticket: Ticket;
  /** Idempotent, and never rejects. */
  release(): Promise<void>;
}

/** One login, and the exports made under it. */
export class Session extends Caller {
  /** The server keeps a stub of each export until the session ends. */
  exportsMade = 0;
  /** A newer session took its place while the connection was sound. */
  wasRotated = false;
  readonly lanes: Lanes;
  private holds = 0;
  private onIdle: (() => void) | undefined;
  private keepAlive: NodeJS.Timeout | undefined;

  constructor(channel: Client, options: DeephavenOptions) {
    super(channel, options, credentials(options));
    this.lanes = new Lanes(options);
  }

  async logIn(): Promise<void> {
    const { values } = await this.call('GetConfigurationConstants', {});
    if (!this.hasToken) {
      const message =
        'Deephaven sent no session token; let the proxy pass the authorization header both ways';
      throw new BridgeError('NO_SESSION_TOKEN', message, { retry: true });
    }
    const tokenLife = Number(values['http.session.durationMs']?.text) || DEFAULT_TOKEN_LIFE_MS;
    // If the session is lost all the same, the next real call says so.
    const ping = (): unknown => this.call('GetConfigurationConstants', {}).catch(() => {});
    this.keepAlive = setInterval(ping, Math.min(tokenLife, DEFAULT_TOKEN_LIFE_MS) / 4).unref();
  }

  /** Keeps the session from being replaced until the returned function is called, once. */
  hold(): () => void {
    this.holds++;
    return (): void => {
      if (--this.holds === 0) this.onIdle?.();
    };
  }

  /** Makes an export with `define`. If that fails, none is left behind. */
  async export(define: (target: Export) => Promise<unknown>): Promise<Export> {
    const letGo = this.hold();
    const id = ++this.exportsMade;
    const ticket = exportTicket(id);
    let released: Promise<void> | undefined;
    // A Release that fails needs no second try: closing the session frees everything.
    const release = (): Promise<void> =>
      (released ??= this.call('Release', { id: ticket }).then(letGo, letGo));
    const target = { session: this, id, ticket, release };
    try {
      await define(target);
    } catch (error) {
      void release();
      throw error;
    }
    return target;
  }

  async lookUp(ticket: Ticket): Promise<TableDescription | 'missing' | 'no table'> {
    try {
      return await this.call('GetExportedTableCreationResponse', ticket);
    } catch (error) {
      if (hasStatus(error, status.NOT_FOUND)) return 'missing';
      if (hasStatus(error, status.FAILED_PRECONDITION)) return 'no table';
      throw error;
    }
  }

  whenIdle(listener: () => void): void {
    if (this.holds === 0) listener();
    else this.onIdle = listener;
  }

  override stop(): void {
    this.onIdle = undefined;
    clearInterval(this.keepAlive);
    super.stop();
    this.lanes.close();
  }

  /** Once this resolves, no write of this session can start any more. */
  async close(channel: Client, limits: Limits = {}): Promise<void> {
    this.stop();
    if (!this.hasToken) return;
    try {
      await this.logOut(channel, limits);
    } catch (error) {
      if (!hasStatus(error, status.UNAUTHENTICATED)) throw error;
    }
  }
}
