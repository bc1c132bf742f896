import { expect, test } from 'vitest';
import { mqttSource } from '../../../connectors/mqtt/index.ts';
import { createSource } from '../../support/queue-intake.ts';

const least = { url: 'mqtt://Broker', client_id: 'c', topics: 'a/{b}' };

test('the defaults lose nothing', () => {
  expect(mqttSource.options.parse(least)).toMatchObject({ qos: 1, session_expiry: 30 * 86_400 });
  const source = createSource(mqttSource, least);
  expect(source).toMatchObject({
    claims: ['MQTT client id "c" on broker:1883'],
    captures: ['b'],
    caveat: undefined,
  });
  expect([source.capturesOf('a/1'), source.capturesOf('b/1')]).toEqual([{ b: '1' }, undefined]);
});

test.each([
  [{ client_id: undefined }, /client_id/],
  [{ qos: 2 }, /arrive safely at QoS 1/],
  [{ version: 3 }, /5 or 3.1.1/],
  [{ url: 'mqtt://broker/plant' }, /topics go in/],
  [{ tls: { insecure_skip_verify: true } }, /no effect unless/],
  [{ password: 'p' }, /needs a username/],
  [{ session_expiry: '0s' }, /from 1s/],
  [{ topics: ['a/+/c', 'a/b/+'] }, /overlap, so the broker may send a message twice/],
])('%o is refused', (options, problem) => {
  expect(() => createSource(mqttSource, { ...least, ...options })).toThrow(problem);
});

test('a keyed table refuses a shared subscription', () => {
  const options = { ...least, topics: '$share/g/a' };
  expect(() => createSource(mqttSource, options, { tableKind: 'keyed' })).toThrow(/Remove "\$share\/g\/"/);
  expect(createSource(mqttSource, options).claims).toContain('MQTT subscription "$share/g/a" on broker:1883');
});

test.each([
  ['mqtt://host/plant/#', { url: 'mqtt://host', topics: ['plant/#'] }],
  ['mqtt://host:1884', { url: 'mqtt://host:1884', topics: ['#'] }],
  ['mqtt://host/#', { url: 'mqtt://host', topics: ['#'] }],
  ['mqtts://host/a%20b/+/{id}/%23', { url: 'mqtts://host', topics: ['a b/+/{id}/#'] }],
  ['wss://host/mqtt?topic=a/+/#', { url: 'wss://host/mqtt', topics: ['a/+/#'] }],
  [
    'mqtt://ann:s%23cret@host/a',
    { url: 'mqtt://host', topics: ['a'], username: 'ann', password: `\${MQTT_PASSWORD}` },
  ],
])('options for %s', (url, expected) => {
  const options = mqttSource.optionsFromUrl(url, 'plant');
  expect(options).toEqual({ client_id: 'dh-bridge-plant', ...expected });
  expect(mqttSource.options.safeParse(options).error).toBeUndefined();
});

test('other URLs are left to other sources', () => {
  expect(mqttSource.optionsFromUrl('kafka://host/topic', 'p')).toBeUndefined();
});
