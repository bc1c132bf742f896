import { expect, test, vi } from 'vitest';
import { TopicMatcher } from '../../../connectors/common/topic-matcher.ts';
import { readHeaders } from '../../../connectors/rabbitmq/headers.ts';
import { RabbitMqMessage } from '../../../connectors/rabbitmq/message.ts';
import { headersOf } from '../../support/queue-intake.ts';

vi.mock('../../../connectors/rabbitmq/headers.ts', { spy: true });

test('an absent header is known to be absent without parsing the others', () => {
  // The flags announce content-type and a header table, which holds the boolean `on`.
  const frame = Buffer.from(`${'\0'.repeat(19)}\xa0\0\x03a/b\0\0\0\x05\x02ont\x01`, 'latin1');
  const properties = { frame, contentType: 'a/b', headers: { on: true } };
  const delivery = { fields: { deliveryTag: 1, routingKey: '' }, properties, content: Buffer.alloc(0) };
  const message = new RabbitMqMessage(delivery, new TopicMatcher([]));
  for (const name of ['Content-Encoding', 'content-encoding', 'message-id', 'ce_id', 'headers']) {
    expect(message.header(name)).toBeUndefined();
  }
  expect(readHeaders).not.toHaveBeenCalled();
  expect(headersOf(message)).toEqual({ 'content-type': 'a/b', on: 'true' });
});
