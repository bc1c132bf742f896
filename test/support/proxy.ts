import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { freePort, LOOPBACK } from '../services/ports.ts';

/** Picks a chunk that a client sent: a text that it contains, or a test. Without one, the next chunk. */
export type Trigger = string | ((chunk: Buffer) => boolean);

export type TcpProxy = Awaited<ReturnType<typeof startProxy>>;

/** One direction of one connection. */
class Direction {
  held = false;
  readonly #from: Socket;
  readonly #to: Socket;
  /** A missing chunk is the end of the stream. */
  readonly #queue: { chunk?: Buffer; due: number }[] = [];
  #timer?: NodeJS.Timeout;

  constructor(from: Socket, to: Socket, delay: () => number) {
    this.#from = from;
    this.#to = to;
    const enqueue = (chunk?: Buffer) => {
      this.#queue.push({ chunk, due: performance.now() + delay() });
      this.flush();
    };
    from.on('data', enqueue).on('end', enqueue);
    to.on('drain', () => from.resume());
  }

  flush(): void {
    clearTimeout(this.#timer);
    while (!this.held && this.#queue.length > 0 && !this.#to.destroyed) {
      const wait = this.#queue[0].due - performance.now();
      if (wait > 0) {
        this.#timer = setTimeout(() => this.flush(), wait);
        return;
      }
      const { chunk } = this.#queue.shift();
      if (!chunk) this.#to.end();
      else if (!this.#to.write(chunk)) this.#from.pause();
    }
  }
}

/** A TCP proxy on loopback, for faults. Requests go from the client to the server, and answers come back. */
export async function startProxy(targetPort: number, options: { port?: number; delayMs?: number } = {}) {
  const links = new Set<{ requests: Direction; answers: Direction; cut(): void }>();
  const held = { requests: false, answers: false };
  let watchers: { trigger?: Trigger; fire(link): void }[] = [];
  let delayMs = options.delayMs ?? 0;
  let refusing = false;
  let accepted = 0;

  const server = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
    if (refusing) return client.resetAndDestroy();
    accepted++;
    const upstream = connect({ port: targetPort, host: LOOPBACK, noDelay: true, allowHalfOpen: true });
    // Watchers come first, so that a hold is in place before the request is passed on.
    client.on('data', (chunk) => {
      const fired = watchers.filter(({ trigger = '' }) =>
        typeof trigger === 'string' ? chunk.includes(trigger) : trigger(chunk),
      );
      watchers = watchers.filter((watcher) => !fired.includes(watcher));
      for (const watcher of fired) watcher.fire({ ...link, upstream });
    });
    const link = {
      requests: Object.assign(new Direction(client, upstream, () => delayMs), { held: held.requests }),
      answers: Object.assign(new Direction(upstream, client, () => delayMs), { held: held.answers }),
      cut() {
        links.delete(link);
        client.destroy();
        upstream.destroy();
      },
    };
    links.add(link);
    for (const socket of [client, upstream]) {
      socket.on('error', link.cut).on('close', () => client.destroyed && upstream.destroyed && link.cut());
    }
  });
  const port = options.port ?? (await freePort());
  await once(server.listen(port, LOOPBACK).unref(), 'listening');

  function hold(direction: 'requests' | 'answers', on: boolean) {
    held[direction] = on;
    for (const link of links) {
      link[direction].held = on;
      link[direction].flush();
    }
  }

  function cut() {
    for (const link of links) link.cut();
  }

  function when(trigger: Trigger | undefined, act: (link, done: () => void) => void) {
    return new Promise<void>((done) => watchers.push({ trigger, fire: (link) => act(link, done) }));
  }

  return {
    port,
    address: `${LOOPBACK}:${port}`,
    /** How many connections it has taken so far. */
    accepted: () => accepted,
    /** Keeps back what the server sends, on every connection, until `release`. */
    holdAnswers: () => hold('answers', true),
    holdRequests: () => hold('requests', true),
    /** Passes on what was held, and forgets triggers that have not fired. */
    release() {
      watchers = [];
      hold('requests', false);
      hold('answers', false);
    },
    /**
     * Passes the matching request on, then holds answers, and resolves. HTTP/2 compresses method names, so
     * match a gRPC call by its body, such as a ticket's `s/name`.
     */
    holdAnswersAfter: (trigger?: Trigger) =>
      when(trigger, (_, done) => {
        hold('answers', true);
        done();
      }),
    /** Holds the matching request and all later ones, and resolves. */
    holdRequestsFrom: (trigger?: Trigger) =>
      when(trigger, (_, done) => {
        hold('requests', true);
        done();
      }),
    /** Passes the matching request on, then cuts its connection when the server next sends, and resolves. */
    cutBeforeAnswer: (trigger?: Trigger) =>
      when(trigger, (link, done) => {
        link.answers.held = true;
        link.upstream.once('data', link.cut).once('close', done);
      }),
    /** Drops every connection, with whatever was held. New ones are taken. */
    cut,
    /** While on, the server seems to be away. */
    refuse(on = true) {
      refusing = on;
      if (on) cut();
    },
    /** Delays each direction, so a round trip takes twice this. */
    delay(milliseconds: number) {
      delayMs = milliseconds;
    },
    async close() {
      cut();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}
