import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, it, onTestFinished } from 'vitest';
import { GenerationReader } from '../../../connectors/kafka/generation-reader.ts';
import { sharedKafka } from '../../services/shared.ts';
import { eventually } from '../../support/eventually.ts';
import { createTopic } from '../../support/kafka.ts';
import { startSource } from './harness.ts';

it('lets go of a generation after a rebalance', async () => {
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');
  const readers = [];
  const { run } = GenerationReader.prototype;
  // A spy would keep the readers.
  GenerationReader.prototype.run = function (signal) {
    readers.push(new WeakRef(this));
    return run.call(this, signal);
  };
  onTestFinished(() => {
    GenerationReader.prototype.run = run;
  });

  const kafka = await sharedKafka();
  const options = { brokers: kafka.brokers, topics: [await createTopic(kafka, { partitions: 2 })] };
  const first = startSource(options);
  await first.ready();
  await startSource({ ...options, group: first.group }).ready();
  // The record of the earlier assignment holds its callbacks.
  await eventually(() => first.intake.assignments.length === 2);
  first.intake.assignments.shift();
  await eventually(
    () => {
      collect();
      expect(readers[0].deref() === undefined).toBe(true);
    },
    { timeout: 5000 },
  );
});
