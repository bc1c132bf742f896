import { describe, expect, it } from 'vitest';
import { kafkaSource } from '../../../connectors/kafka/index.ts';

const base = { brokers: 'localhost:9092', group: 'g', topics: 'orders' };
const parse = (changes) => kafkaSource.options.parse({ ...base, ...changes });
const problem = (changes) => {
  const [{ path, message }] = kafkaSource.options.safeParse({ ...base, ...changes }).error.issues;
  return `${path.join('.')}: ${message}`;
};

describe('Kafka options', () => {
  it('takes brokers as other clients write them', () => {
    expect(parse({ brokers: ['a:1, b', 'SASL_SSL://c.example:9093', '[::1]:2'] }).brokers).toEqual([
      { host: 'a', port: 1 },
      { host: 'b', port: 9092 },
      { host: 'c.example', port: 9093 },
      { host: '::1', port: 2 },
    ]);
  });

  it.each([
    ['latest', 'latest'],
    ['90m', { ago: 5_400_000 }],
    ['2h ago', { ago: 7_200_000 }],
    ['2024-03-05T12:00:00Z', { at: 1709640000000 }],
    ['2024-03-05 13:00+01:00', { at: 1709640000000 }],
  ])('starts at %s', (start, expected) => {
    expect(parse({ start }).start).toEqual(expected);
  });

  it('matches a pattern against whole names', () => {
    const pattern = parse({ topic_pattern: 'a|b.*' }).topic_pattern;
    expect(['a', 'ab', 'bc', 'cb'].filter((name) => pattern.test(name))).toEqual(['a', 'bc']);
  });

  it('takes tls as a block or a switch', () => {
    expect([{}, true, false].map((tls) => parse({ tls }).tls?.rejectUnauthorized)).toEqual([
      true,
      true,
      undefined,
    ]);
  });

  it.each([
    [{ group: undefined }, /^group/],
    [{ topics: undefined }, /needs topics or topic_pattern/],
    [{ topics: 'orders-*' }, /patterns go in topic_pattern/],
    [{ topic_pattern: '*' }, /regular expression/],
    [{ brokers: 'a:99999' }, /host:port/],
    [{ start: '2024-03-05T12:00:00' }, /a time with a zone/],
    [{ start: '2024-02-31T12:00:00Z' }, /a time with a zone/],
    [{ sasl: { mechanism: 'plain', username: 'u' } }, /needs username and password for PLAIN/],
    [{ sasl: { mechanism: 'OAUTHBEARER', client_id: 'c' } }, /needs token, or token_file, or token_url/],
    [{ sasl: { mechanism: 'OAUTHBEARER', token: 't', token_file: 'f' } }, /^sasl.token_file: cannot/],
  ])('refuses %j', (changes, expected) => {
    expect(problem(changes)).toMatch(expected);
  });

  it('makes options from an address', () => {
    const from = (url) => kafkaSource.optionsFromUrl(url, 'orders');
    expect(from('kafka://host/orders')).toEqual({
      brokers: ['host:9092'],
      group: 'orders-bridge',
      topics: ['orders'],
    });
    expect(from('kafkas://me:p%40w@a:1,b:2/x,y?group=g&mechanism=SCRAM-SHA-512')).toEqual({
      brokers: ['a:1', 'b:2'],
      group: 'g',
      topics: ['x', 'y'],
      tls: {},
      sasl: { mechanism: 'SCRAM-SHA-512', username: 'me', password: `\${KAFKA_PASSWORD}` },
    });
    expect(from('mqtt://host/a')).toBeUndefined();
  });

  it('claims the group on each broker, so that overlapping lists collide', () => {
    expect(kafkaSource.create(parse({ brokers: 'a:1,b:2' }), {})).toMatchObject({
      claims: ['Kafka group "g" on a:1', 'Kafka group "g" on b:2'],
      topics: ['orders'],
      positionColumnPrefix: 'Kafka',
    });
  });
});
