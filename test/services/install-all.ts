/** Installs every service ahead of the tests, so that no download counts against a test's time limit. */
import { installReader } from '../support/reader.ts';
import { installDeephaven } from './deephaven.ts';
import { installKafka } from './kafka.ts';
import { installMoquette } from './moquette.ts';
import { installMosquitto } from './mosquitto.ts';
import { openssl } from './prerequisites.ts';
import { installOldRabbitMq, installRabbitMq } from './rabbitmq.ts';
import { installRegistry } from './registry.ts';

// One lane for each package manager.
const outcomes = await Promise.allSettled([
  installDeephaven().then(installReader),
  installKafka().then(installRegistry).then(installMoquette),
  installMosquitto().then(installRabbitMq).then(installOldRabbitMq),
  Promise.resolve().then(openssl),
]);
const failures = outcomes.filter((outcome) => outcome.status === 'rejected').map(({ reason }) => reason);
for (const text of new Set(failures.map((error) => error.stack))) {
  console.error(text);
}
process.exitCode = failures.length > 0 ? 1 : 0;
