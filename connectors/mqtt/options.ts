import { unescape as decodePercents } from 'node:querystring';
import { settings, z } from '../../src/plugin.ts';
import { loginOptions, parseAddress, type Scheme } from '../common/address.ts';
import { parsedText } from '../common/topic-pattern.ts';
import { mqttPattern, parseTopic } from './topics.ts';

const SCHEMES: Readonly<Record<string, Scheme>> = {
  mqtt: { port: 1883, secure: false },
  mqtts: { port: 8883, secure: true },
  ws: { port: 80, secure: false },
  wss: { port: 443, secure: true },
  // As Paho spells the first two.
  tcp: { port: 1883, secure: false },
  ssl: { port: 8883, secure: true },
};

export const MAX_WINDOW = 65_535;

const address = settings
  .url(...Object.keys(SCHEMES))
  .transform((written) => parseAddress(written, SCHEMES))
  .refine(
    ({ url }) => url.protocol.startsWith('ws') || url.pathname.length <= 1,
    'must not have a path; topics go in `topics`',
  );

const version = parsedText((written): 4 | 5 => {
  if (written === '5' || written === '5.0') return 5;
  if (written === '3.1.1') return 4;
  throw new Error('must be 5 or 3.1.1');
});

function seconds(most: number): z.ZodType<number> {
  return settings.duration
    .transform((milliseconds) => Math.ceil(milliseconds / 1000))
    .refine((value) => value >= 1 && value <= most, `must be from 1s to ${most}s`);
}

export const mqttOptions = settings
  .section(
    {
      url: address.describe('The broker: mqtt://, mqtts://, ws:// or wss://.'),
      client_id: settings.text.describe(
        'Names the session in which the broker keeps messages. One process each.',
      ),
      topics: settings
        .list(parsedText(parseTopic))
        .describe('Topic filters, with + and #, captures such as {site} or {path+}, and $share/GROUP/.'),
      exclude: settings.list(parsedText(mqttPattern)).optional().describe('Topic filters to leave out.'),
      username: settings.text.optional().describe('The user to log in as.'),
      password: settings.secret.optional().describe("The user's password."),
      tls: settings.tls.optional().describe('Certificates, for mqtts:// and wss://.'),
      version: version.optional().describe('5 or 3.1.1. By default 5, or 3.1.1 if the broker refuses that.'),
      qos: settings
        .integer(0, 2)
        .refine((qos) => qos < 2, 'must be 0 or 1; messages published at QoS 2 arrive safely at QoS 1')
        .transform((qos) => qos as 0 | 1)
        .prefault(1)
        .describe('1, or 0 for a broker that allows nothing else. QoS 0 can lose messages.'),
      retained: z
        .enum(['always', 'once', 'never'])
        .optional()
        .describe(
          'When retained messages are read. By default always for a keyed table, and otherwise once.',
        ),
      window: settings
        .integer(1, MAX_WINDOW)
        .optional()
        .describe(
          'How many unacknowledged messages an MQTT 5 broker may send. By default it follows `batch`.',
        ),
      session_expiry: seconds(2 ** 32 - 1)
        .prefault('30d')
        .describe('How long an MQTT 5 broker keeps messages while the bridge is away.'),
      keep_alive: seconds(65_535).prefault('30s').describe('How often the connection is checked.'),
    },
    ['password'],
  )
  .refine((options) => !options.tls || options.url.secure, {
    path: ['tls'],
    message: 'has no effect unless url starts with mqtts:// or wss://',
  })
  .refine(
    (options) => !(options.password ?? options.url.password) || (options.username ?? options.url.username),
    {
      path: ['password'],
      message: 'needs a username',
    },
  );

export type MqttOptions = z.output<typeof mqttOptions>;
export type RetainedPolicy = NonNullable<MqttOptions['retained']>;

// Split by hand, because to a URL parser the wildcard # begins a fragment.
const PLAIN = /^(mqtts?:\/\/[^/]+)\/?(.*)$/is;
const WEB_SOCKET = /^(wss?:\/\/.+?)(?:[?&]topic=(.*))?$/is;

/** Reads `mqtt://host/plant/#`, or `ws://host/path?topic=plant/#`. */
export function optionsFromUrl(written: string, pipeline: string): Record<string, unknown> | undefined {
  const [, broker, topic] = PLAIN.exec(written) ?? WEB_SOCKET.exec(written) ?? [];
  if (!URL.canParse(broker)) return undefined;
  const address = parseAddress(broker, SCHEMES);
  const { protocol, host, pathname, search } = address.url;
  return {
    url: `${protocol}//${host}${pathname}${search}`,
    ...loginOptions(address, 'MQTT_PASSWORD'),
    client_id: `dh-bridge-${pipeline}`,
    topics: [decodePercents(topic || '#')],
  };
}
