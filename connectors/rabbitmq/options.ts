import { Numeral, type SourceContext, settings, z } from '../../src/plugin.ts';
import { parseAddress, type Scheme } from '../common/address.ts';
import { parsedText, TopicPattern } from '../common/topic-pattern.ts';

export const SCHEMES: Readonly<Record<string, Scheme>> = {
  amqp: { port: 5672, secure: false },
  amqps: { port: 5671, secure: true },
};

const MAX_PREFETCH = 65_535;
/** A classic queue spends more on each message when it has many more than this unacknowledged. */
const CLASSIC_DEFAULT_PREFETCH = 8192;

const address = settings.url(...Object.keys(SCHEMES)).transform((written) => parseAddress(written, SCHEMES));

const routingKey = parsedText((written) => new TopicPattern(written, { separator: '.', oneLevel: '*' }));

/** The arguments that RabbitMQ wants as numbers, which `${X}` makes text. */
const NUMERIC_ARGUMENT = /^x-.*(ttl|expires|length|bytes|limit|priority|size|timeout|version)$/;

function argumentValue(name: string, value: unknown): unknown {
  const written = value instanceof Numeral ? value.text : String(value);
  const isWhole = /^-?\d+$/.test(written);
  if (!(value instanceof Numeral || (isWhole && NUMERIC_ARGUMENT.test(name)))) return value;
  const number = Number(written);
  return isWhole && !Number.isSafeInteger(number) ? { '!': 'long', value: BigInt(written) } : number;
}

const fieldTable = z
  .record(z.string(), z.unknown())
  .transform((table) =>
    Object.fromEntries(Object.entries(table).map(([name, value]) => [name, argumentValue(name, value)])),
  );

const declaration = settings.section({
  type: z.enum(['quorum', 'classic']).default('quorum').describe('The kind of queue.'),
  arguments: fieldTable
    .refine((table) => !('x-queue-type' in table), 'must not have x-queue-type; use declare.type')
    .default({})
    .describe('Queue arguments, such as x-dead-letter-exchange.'),
});

const binding = settings.section({
  exchange: settings.text.describe('The exchange to take messages from.'),
  exchange_type: settings.text
    .optional()
    .describe('Creates the exchange if it is missing: topic, direct, fanout or headers.'),
  routing_key: routingKey
    .prefault('#')
    .describe('The binding key, with * and #, and captures such as {site} or {path+}.'),
  arguments: fieldTable.default({}).describe('Binding arguments, for a headers exchange.'),
});

export const rabbitmqOptions = settings
  .section(
    {
      url: settings.list(address).describe('The broker and virtual host. Several are tried in turn.'),
      queue: settings.text.describe('The queue to consume.'),
      declare: declaration.optional().describe('Creates the queue, durable, if it is missing.'),
      bindings: settings.list(binding).optional().describe('Binds the queue to exchanges.'),
      captures: settings
        .list(routingKey)
        .optional()
        .describe('Patterns that name parts of the routing key, beside those in bindings.'),
      username: settings.text.optional().describe('The user to log in as. By default guest.'),
      password: settings.secret.optional().describe("The user's password."),
      mechanism: z
        .preprocess((written) => String(written).toLowerCase(), z.enum(['plain', 'external']))
        .default('plain')
        .describe('plain for a password, or external to log in by the client certificate.'),
      tls: settings.tls.optional().describe('Certificates, for amqps://.'),
      prefetch: settings
        .integer(1, MAX_PREFETCH)
        .optional()
        .describe(
          'How many unacknowledged messages the broker may send. By default it follows `batch` and `memory`.',
        ),
      heartbeat: settings.duration
        .refine((milliseconds) => milliseconds >= 1000 && milliseconds <= 3_600_000, 'must be from 1s to 1h')
        .prefault('30s')
        .describe('How often the connection is checked.'),
    },
    ['password'],
  )
  .refine((options) => !options.tls || options.url.every(({ secure }) => secure), {
    path: ['tls'],
    message: 'has no effect unless url starts with amqps://',
  })
  .refine((options) => options.mechanism !== 'external' || options.tls?.cert, {
    path: ['mechanism'],
    message: 'external needs tls.cert_file and tls.key_file',
  });

export type RabbitMqOptions = z.output<typeof rabbitmqOptions>;
export type Binding = z.output<typeof binding>;

export function maxPrefetch(
  { prefetch }: RabbitMqOptions,
  { windowMessages }: SourceContext,
  isQuorum: boolean,
): number {
  return prefetch ?? Math.min(windowMessages, isQuorum ? MAX_PREFETCH : CLASSIC_DEFAULT_PREFETCH);
}
