import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Acknowledgements } from '../../../connectors/mqtt/acknowledgements.ts';
import { WindowGauge } from '../../../connectors/mqtt/window.ts';

test('PUBACKs leave in order of arrival and in one write, with left-out messages in their turn', async () => {
  const writes = [];
  const acknowledgements = new Acknowledgements((packets) => writes.push(packets.toString('hex')));
  acknowledgements.owe(9, 0);
  acknowledgements.owe(65_535, 1);
  acknowledgements.owe(1, 1);
  acknowledgements.owe(2, 2);
  await nextTurn();
  expect(writes).toEqual(['40020009']);
  acknowledgements.release(1);
  expect([writes[1], acknowledgements.owed]).toEqual(['4002ffff40020001', 1]);
});

test('a window is believed once the count has stopped there three times, until it is exceeded', () => {
  const gauge = new WindowGauge();
  const fullAt = (peak) =>
    Array.from({ length: peak }, (_, index) => index + 1).filter((count) => gauge.isFull(count));
  expect([20, 20, 7, 20, 20, 30, 20].map(fullAt)).toEqual([[], [], [], [20], [20], [20], []]);
});
