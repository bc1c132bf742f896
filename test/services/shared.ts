/**
 * One of each service for all test files, started on first use and gone when the run ends:
 *
 *     const [deephaven, kafka] = await Promise.all([sharedDeephaven(), sharedKafka()]);
 *
 * Keep apart from other tests with `uniqueName`. A test may pause or restart them if it leaves them running.
 * For other options, start a server of your own and stop it.
 */
import { startDeephaven } from './deephaven.ts';
import { startKafka } from './kafka.ts';
import { startMosquitto } from './mosquitto.ts';
import { startRabbitMq } from './rabbitmq.ts';
import { startRegistry } from './registry.ts';
import type { Server } from './server.ts';

export function shared<T extends Server>(start: () => Promise<T>): () => Promise<T> {
  let started: Promise<T> | undefined;
  return async () => {
    started ??= start();
    const server = await started;
    // A test that failed halfway must not fail the files after it.
    server.resume();
    return server.start();
  };
}

export const sharedDeephaven = shared(startDeephaven);
export const sharedKafka = shared(startKafka);
export const sharedMosquitto = shared(startMosquitto);
export const sharedRabbitMq = shared(startRabbitMq);
export const sharedRegistry = shared(startRegistry);
