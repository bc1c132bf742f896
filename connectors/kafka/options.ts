import { settings, z } from '../../src/plugin.ts';

const { duration, list, path, secret, section, size, text, tls, url } = settings;

export interface BrokerAddress {
  readonly host: string;
  readonly port: number;
}

export const DEFAULT_PORT = 9092;

export function addressText({ host, port }: BrokerAddress): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

/** Other clients take `a:9092,b:9092` and `PLAINTEXT://a:9092`, so those get pasted here. */
const addresses = text.transform((written, context) =>
  written.split(',').map((part): BrokerAddress => {
    const [, name, ipv6, port = DEFAULT_PORT] =
      /^(?:\w+:\/\/)?(?:([\w.-]+)|\[([\da-f:.]+)\])(?::(\d+))?\/?$/i.exec(part.trim()) ?? [];
    if (!(name ?? ipv6) || Number(port) < 1 || Number(port) > 65535) {
      context.addIssue({ code: 'custom', message: 'must be host:port, such as localhost:9092' });
    }
    return { host: name ?? ipv6, port: Number(port) };
  }),
);

const topic = text.refine(
  (name) => /^[\w.-]{1,249}$/.test(name),
  'must be one topic name, of letters, digits, ".", "_" and "-"; patterns go in topic_pattern',
);

const topicPattern = text.transform((written, context) => {
  try {
    return new RegExp(`^(?:${new RegExp(written).source})$`);
  } catch {
    context.addIssue({ code: 'custom', message: 'must be a regular expression, such as orders-.*' });
    return z.NEVER;
  }
});

export type Start = 'earliest' | 'latest' | { readonly at: number } | { readonly ago: number };

const zonedTime = z.iso.datetime({ offset: true });

const start = text.transform((written, context): Start => {
  if (written === 'earliest' || written === 'latest') return written;
  const ago = duration.safeParse(written.replace(/ ago$/, ''));
  if (ago.success) return { ago: ago.data };
  const time = written.replace(' ', 'T').replace(/(?<=T\d\d:\d\d)(?=[Z+-])/, ':00');
  if (zonedTime.safeParse(time).success) return { at: Date.parse(time) };
  const message =
    'must be earliest, latest, a duration such as 2h, or a time with a zone such as 2024-03-05T12:00:00Z';
  context.addIssue({ code: 'custom', message });
  return z.NEVER;
});

const sasl = section(
  {
    mechanism: z
      .preprocess(
        (written) => (typeof written === 'string' ? written.toUpperCase() : written),
        z.enum(['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512', 'OAUTHBEARER']),
      )
      .describe('How to log in.'),
    username: text.optional().describe('For PLAIN and SCRAM.'),
    password: secret.optional().describe('For PLAIN and SCRAM.'),
    token: secret.optional().describe('For OAUTHBEARER: a fixed token.'),
    token_file: path.optional().describe('For OAUTHBEARER: a file that is read afresh for each login.'),
    token_url: url('https', 'http').optional().describe('For OAUTHBEARER: the OAuth token endpoint.'),
    client_id: text.optional().describe('The OAuth client, with token_url.'),
    client_secret: secret.optional().describe("The OAuth client's secret, with token_url."),
    scope: text.optional().describe('The OAuth scope to ask for, with token_url.'),
    extensions: z
      .record(z.string(), text)
      .optional()
      .describe('SASL extensions for OAUTHBEARER, such as logicalCluster.'),
  },
  ['password', 'client_secret'],
).superRefine((block, context) => {
  const given = Object.entries(block).flatMap(([key, value]) => (value === undefined ? [] : [key]));
  const oauth = block.mechanism === 'OAUTHBEARER';
  const ways = oauth
    ? [['token'], ['token_file'], ['token_url', 'client_id', 'client_secret']]
    : [['username', 'password']];
  const needed = ways.find((keys) => keys.every((key) => given.includes(key)));
  if (!needed) {
    const choices = ways.map((keys) => keys.join(' and ')).join(', or ');
    return context.addIssue({ code: 'custom', message: `needs ${choices} for ${block.mechanism}` });
  }
  const allowed = ['mechanism', ...needed, oauth && 'extensions', needed[0] === 'token_url' && 'scope'];
  for (const key of given.filter((name) => !allowed.includes(name))) {
    context.addIssue({ code: 'custom', path: [key], message: `cannot be given together with ${needed[0]}` });
  }
});

export type SaslOptions = z.output<typeof sasl>;

export const kafkaOptions = section({
  brokers: list(addresses)
    .transform((groups) => groups.flat())
    .describe('Some brokers of the cluster, as host:port.'),
  group: text.describe('The consumer group. Replicas share it; nothing else may.'),
  topics: list(topic).optional().describe('The topics to read.'),
  topic_pattern: topicPattern.optional().describe('Also read every topic whose whole name matches this.'),
  start: start
    .optional()
    .describe('Where a new pipeline begins: earliest, latest (default for blink), a time or a duration ago.'),
  tls: z
    .preprocess((written) => {
      const wanted = settings.flag.safeParse(written).data;
      return wanted === undefined ? written : (wanted && {}) || undefined;
    }, tls.optional())
    .optional()
    .describe("Connect with TLS. Write {} to trust Node's own certificates."),
  sasl: sasl.optional().describe('Log in with SASL.'),
  client_id: text.default('deephaven-bridge').describe("The name in the brokers' logs and quotas."),
  session_timeout: duration
    .refine((ms) => ms >= 1000 && ms <= 36e5, 'must be between 1s and 1h')
    .prefault('10s')
    .describe("How long a dead replica keeps its partitions. Within the brokers' limits."),
  request_timeout: duration
    .refine((ms) => ms >= 1000 && ms <= 36e5, 'must be between 1s and 1h')
    .prefault('30s')
    .describe('How long a broker may stay silent before its connection is replaced.'),
  metadata_interval: duration
    .refine((ms) => ms >= 100 && ms <= 864e5, 'must be between 100ms and 1d')
    .prefault('5s')
    .describe('How often to look for new topics and partitions.'),
  max_batch_bytes: size
    .refine((bytes) => bytes > 0 && bytes <= 2 ** 30, 'must be between 1B and 1GiB')
    .prefault('64MiB')
    .describe('The most that one compressed record batch may expand to.'),
}).refine((block) => block.topics || block.topic_pattern, 'needs topics or topic_pattern');

export type KafkaOptions = z.output<typeof kafkaOptions>;
