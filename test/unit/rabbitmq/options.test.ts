import { expect, test } from 'vitest';
import { rabbitmqSource } from '../../../connectors/rabbitmq/index.ts';
import { Numeral } from '../../../src/plugin.ts';
import { createSource } from '../../support/queue-intake.ts';

const least = { url: 'amqp://ann:secret@broker', queue: 'q' };
const sourceWith = (options) => createSource(rabbitmqSource, { ...least, ...options });

test('a queue is claimed on each of its brokers, without the login', () => {
  expect(sourceWith({ url: [least.url, 'amqps://other/a%2Fb'] }).claims).toEqual([
    'RabbitMQ queue "q" in "/" on broker:5672',
    'RabbitMQ queue "q" in "a/b" on other:5671',
  ]);
});

test.each([
  ['{site}.*.{kind}', 'north.pump.alarm', { site: 'north', kind: 'alarm' }],
  ['#.{kind}', 'alarm', { kind: 'alarm' }],
  ['a.#.{kind}', 'a.b.c.alarm', { kind: 'alarm' }],
  ['{path+}.end', 'a.b.end', { path: 'a.b' }],
  ['a.{b}', 'x.y', {}],
])('%s captures from %s', (captures, routingKey, expected) => {
  expect(sourceWith({ captures }).capturesOf(routingKey)).toEqual(expected);
});

test.each([
  [{}, undefined],
  [{ 'x-max-length': 10, 'x-delivery-limit': '-1' }, undefined],
  [{ 'x-max-length': 10, 'x-overflow': 'drop-head' }, 'the queue drops messages by x-max-length'],
  [
    { 'x-message-ttl': 1, 'x-delivery-limit': 5 },
    'the queue drops messages by x-message-ttl and x-delivery-limit',
  ],
])('a queue declared with %o has the caveat %s', (written, caveat) => {
  expect(sourceWith({ declare: { arguments: written } }).caveat).toBe(caveat);
});

test('arguments keep their type and their digits', () => {
  const written = {
    'x-max-length': '10',
    'x-dead-letter-routing-key': '10',
    id: new Numeral('9007199254740993'),
  };
  expect(
    rabbitmqSource.options.parse({ ...least, declare: { arguments: written } }).declare.arguments,
  ).toEqual({
    'x-max-length': 10,
    'x-dead-letter-routing-key': '10',
    id: { '!': 'long', value: 9007199254740993n },
  });
});

test.each([
  [{ prefetch: 65_536 }, /65535/],
  [{ mechanism: 'external' }, /needs tls.cert_file/],
  [{ tls: { insecure_skip_verify: true } }, /no effect unless/],
  [{ declare: { arguments: { 'x-queue-type': 'stream' } } }, /use declare.type/],
])('%o is refused', (options, problem) => {
  expect(() => sourceWith(options)).toThrow(problem);
});

test.each([
  ['amqp://host/vhost?queue=a+b', { url: 'amqp://host/vhost', queue: 'a+b' }],
  [
    'amqps://ann:s%23cret@host:5000/%2F?queue=q',
    { url: 'amqps://host:5000/%2F', queue: 'q', username: 'ann', password: `\${RABBITMQ_PASSWORD}` },
  ],
  [
    'amqp://host?exchange=e&routing_key=plant.#',
    {
      url: 'amqp://host',
      queue: 'alarms',
      declare: {},
      bindings: [{ exchange: 'e', routing_key: 'plant.#' }],
    },
  ],
])('options for %s', (url, expected) => {
  const options = rabbitmqSource.optionsFromUrl(url, 'alarms');
  expect(options).toEqual(expected);
  expect(rabbitmqSource.options.safeParse(options).error).toBeUndefined();
});
