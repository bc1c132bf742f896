import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Acknowledgements, WindowEstimator } from '../../../connectors/mqtt/acknowledgements.ts';

const publish = (messageId, payload = '', dup = false) => ({ messageId, topic: 't', payload, dup });

test('PUBACKs leave in order of arrival and in one write, with left-out messages in their turn', async () => {
  const writes = [];
  const acknowledgements = new Acknowledgements((packets) => writes.push(packets.toString('hex')));
  acknowledgements.owe(publish(9), 0);
  acknowledgements.owe(publish(65_535), 1);
  acknowledgements.owe(publish(1), 1);
  acknowledgements.owe(publish(2), 2);
  await nextTurn();
  expect(writes).toEqual(['40020009']);
  acknowledgements.release(1);
  expect([writes[1], acknowledgements.owed]).toEqual(['4002ffff40020001', 1]);
});

test('a DUP is new if its packet id has not come yet, or last came with another message', () => {
  const acknowledgements = new Acknowledgements(() => {});
  expect(acknowledgements.isResend(publish(1, 'a', true))).toBe(false);
  for (let position = 1; position <= 2000; position++) {
    acknowledgements.owe(publish(1, 'a'), position);
    acknowledgements.release(position);
  }
  const candidates = [publish(1, 'a', true), publish(1, 'a'), publish(1, 'b', true)];
  expect(candidates.map((packet) => acknowledgements.isResend(packet))).toEqual([true, false, false]);
});

test('once the packet ids have wrapped, the same payload with DUP is a new message', () => {
  const acknowledgements = new Acknowledgements(() => {});
  for (let id = 1; id <= 65_535; id++) acknowledgements.owe(publish(id), id);
  expect(acknowledgements.isResend(publish(1, '', true))).toBe(true);
  acknowledgements.release(65_535);
  expect([1, 65_000].map((id) => acknowledgements.isResend(publish(id, '', true)))).toEqual([false, true]);
});

test('a window is taken as known once the count has stopped there three times, until it is exceeded', () => {
  const estimator = new WindowEstimator();
  const fullAt = (peak) =>
    Array.from({ length: peak }, (_, index) => index + 1).filter((count) => estimator.isFull(count));
  expect([20, 20, 7, 20, 20, 30, 20].map(fullAt)).toEqual([[], [], [], [20], [20], [20], []]);
});
