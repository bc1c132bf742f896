import { expect, test } from 'vitest';
import { RetainedFilter } from '../../../connectors/mqtt/retained.ts';
import { scratchFolder } from '../../services/process.ts';

test('ever new retained topics do not prolong the wait for answers without end', async () => {
  const filter = await RetainedFilter.open({ version: 5 }, 'c', true, {
    stateDirectory: scratchFolder('state'),
  });
  filter.expectAnswers(['#']);
  for (let order = 0; order < 100_100; order++) filter.isRepeat({ topic: `${order}`, payload: 'x', qos: 1 });
  expect(filter.answeredTopics).toBe(100_000);
});
