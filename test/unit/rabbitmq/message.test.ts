import { expect, test } from 'vitest';
import { TopicMatcher } from '../../../connectors/common/topic-matcher.ts';
import { RabbitMqMessage } from '../../../connectors/rabbitmq/message.ts';
import { headersOf } from '../../support/queue-intake.ts';

/** The flags announce content-type, a header table and a timestamp of 5 seconds. */
function messageWith(table: string) {
  const text = `..\xa0\x40\x03a/b\0\0\0${String.fromCharCode(table.length)}${table}\0\0\0\0\0\0\0\x05`;
  const bytes = Buffer.from(text, 'latin1');
  const properties = { bytes, start: 2, end: bytes.length };
  return new RabbitMqMessage({ tag: 1, routingKey: '', properties, body: properties }, new TopicMatcher([]));
}

test('a header is found among others of every size, and an absent one is absent', () => {
  const message = messageWith(
    '\x01vV\x01ss\xff\xfe\x01aA\0\0\0\x03Vt\0\x01xS\0\0\0\x02on\x02\xc3\xa9b\x07\x02ont\x01',
  );
  for (const name of ['Content-Encoding', 'content-encoding', 'message-id', 'headers', 'v', 'o', 'no']) {
    expect(message.header(name)).toBeUndefined();
  }
  expect(headersOf(message)).toEqual({
    'content-type': 'a/b',
    s: '-2',
    a: '[null,false]',
    x: 'on',
    é: '7',
    on: 'true',
    timestamp: '5',
  });
});

test('the last header of a name wins, and a void one leaves the property', () => {
  expect(headersOf(messageWith('\x01nB\x01\x01nB\x02\x0ccontent-typeV\x09timestampB\x09'))).toEqual({
    'content-type': 'a/b',
    n: '2',
    timestamp: '9',
  });
});

test("the broker's stamp is the time, if it is a number", () => {
  const stamps = ['l\0\0\0\0\0\0\x13\x89', 'S\0\0\0\x017', 't\x01'];
  expect(stamps.map((stamp) => messageWith(`\x0ftimestamp_in_ms${stamp}`).timestamp)).toEqual([
    5001, 5000, 5000,
  ]);
});
