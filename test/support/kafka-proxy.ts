import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { freePort, LOOPBACK } from '../services/ports.ts';

export const API = {
  Fetch: 1,
  ListOffsets: 2,
  Metadata: 3,
  OffsetCommit: 8,
  OffsetFetch: 9,
  FindCoordinator: 10,
  JoinGroup: 11,
  Heartbeat: 12,
  LeaveGroup: 13,
  SyncGroup: 14,
  ApiVersions: 18,
  OffsetForLeaderEpoch: 23,
};
export const GROUP_REQUESTS = [API.OffsetCommit, API.JoinGroup, API.Heartbeat, API.LeaveGroup, API.SyncGroup];
/** What Kafka 2.4 to 2.7 offer: leader epochs, but no topic ids. */
export const WITHOUT_TOPIC_IDS = { [API.Metadata]: 9 };
/** What Kafka 2.1 and 2.2 offer: neither. */
export const WITHOUT_EPOCHS = { [API.Metadata]: 7, [API.OffsetForLeaderEpoch]: 2 };

/**
 * One client's way to a single broker, until the test ends. It advertises itself in the broker's place, so it
 * sees all of that client's requests. `maxVersions` lowers what the broker offers, by API key.
 */
export async function startKafkaProxy(kafka: { port: number }, { maxVersions = {}, delayMs = 0 } = {}) {
  const port = await freePort();
  const sockets = new Set<Socket>();
  const proxy = {
    brokers: [`${LOOPBACK}:${port}`],
    /** Requests with these API keys are swallowed. */
    dropped: [] as number[],
    /** Awaited before each answer is passed on. */
    beforeAnswer: (_apiKey: number): unknown => undefined,
  };

  function rewrite(apiKey: number, answer: Buffer) {
    if (apiKey === API.ApiVersions) {
      // Version 0: the size, correlation id, error and count, then each API's key, lowest and highest version.
      for (let at = 14; at < answer.length; at += 6) {
        answer.writeInt16BE(maxVersions[answer.readInt16BE(at)] ?? answer.readInt16BE(at + 4), at + 4);
      }
    } else if (apiKey === API.Metadata || apiKey === API.FindCoordinator) {
      const at = answer.indexOf(LOOPBACK);
      if (at >= 0) answer.writeInt32BE(port, at + LOOPBACK.length);
    }
    return answer;
  }

  const server = createServer({ noDelay: true }, (client) => {
    const broker = connect({ port: kafka.port, host: LOOPBACK, noDelay: true });
    const unanswered: number[] = [];
    let answering = Promise.resolve();
    onFrames(client, (request) => {
      const apiKey = request.readInt16BE(4);
      if (proxy.dropped.includes(apiKey)) return;
      unanswered.push(apiKey);
      broker.write(request);
    });
    onFrames(broker, (answer) => {
      const apiKey = unanswered.shift();
      const due = sleep(delayMs);
      answering = answering.then(async () => {
        await Promise.all([due, proxy.beforeAnswer(apiKey)]);
        client.write(rewrite(apiKey, answer));
      });
    });
    for (const socket of [client, broker]) {
      sockets.add(socket);
      socket.on('error', () => {}).on('close', () => [client.destroy(), broker.destroy()]);
    }
  });
  await once(server.listen(port, LOOPBACK), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return proxy;
}

function onFrames(socket: Socket, take: (frame: Buffer) => void) {
  let pending = Buffer.alloc(0);
  socket.on('data', (chunk) => {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= 4 && pending.length >= 4 + pending.readInt32BE(0)) {
      const length = 4 + pending.readInt32BE(0);
      take(pending.subarray(0, length));
      pending = pending.subarray(length);
    }
  });
}
