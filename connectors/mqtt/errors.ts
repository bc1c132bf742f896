import { BridgeError, describeError } from '../../src/plugin.ts';
import { connectError, type Protocol } from '../common/network-errors.ts';
import type { MqttOptions } from './options.ts';

const MQTT: Protocol = { name: 'MQTT', usualPorts: 'usually 1883 for mqtt:// and 8883 for mqtts://' };

export const VERSION_REFUSED = 'MQTT_VERSION_REFUSED';
export const SESSION_TAKEN = 'MQTT_SESSION_TAKEN';

const TAKEN_OVER = 142;

/** Refusals that a retry cannot fix, by their CONNACK codes in both versions. */
const REFUSALS = [
  {
    reasons: [1, 132],
    code: VERSION_REFUSED,
    advice: 'this version of the protocol. Remove `version`, or set it to the other one.',
  },
  { reasons: [2, 133], code: 'MQTT_CLIENT_ID_REFUSED', advice: 'the client id. Choose another client_id.' },
  {
    reasons: [4, 5, 134, 135, 138, 140],
    code: 'MQTT_LOGIN_REFUSED',
    advice: 'the login. Check username and password, or the client certificate.',
  },
];

export function handshakeError(error: unknown, { url }: MqttOptions): BridgeError {
  const { code: reason, message } = error as { code?: unknown; message: string };
  const broker = `The MQTT broker at ${url.label}`;
  const refusal = REFUSALS.find(({ reasons }) => reasons.includes(reason as number));
  if (refusal) {
    return new BridgeError(refusal.code, `${broker} refused ${refusal.advice}`, {
      retry: false,
      cause: error,
    });
  }
  if (!message.startsWith('Connection refused')) return connectError(error, url, MQTT);
  return new BridgeError('BROKER_UNREACHABLE', `${broker} answered "${message}".`, {
    retry: true,
    cause: error,
  });
}

export function connectionLost(error: unknown, { url }: MqttOptions): BridgeError {
  const message = `Lost the connection to the MQTT broker at ${url.label}: ${describeError(error)}.`;
  return new BridgeError('BROKER_DISCONNECTED', message, { retry: true, cause: error });
}

/** For a DISCONNECT from the broker. A takeover is not retried, or two clients would each get part of the messages. */
export function disconnectError(reason: number, words: string, options: MqttOptions): BridgeError {
  if (reason !== TAKEN_OVER) return connectionLost(`it said "${words}"`, options);
  const message = `Another client took over the MQTT session "${options.client_id}" at ${options.url.label}. Give each process its own client_id.`;
  return new BridgeError(SESSION_TAKEN, message, { retry: false });
}

/** MQTT 3.1.1, and some MQTT 5 brokers, hang up on the former owner of a session without saying why. */
export function suspectedTakeover({ url, client_id }: MqttOptions): BridgeError {
  const message = `The MQTT broker at ${url.label} is up but ended the connection. If this repeats, another client is taking over the session "${client_id}": give each process its own client_id.`;
  return new BridgeError('BROKER_DISCONNECTED', message, { retry: true });
}

export function subscriptionRefused(filter: string, why: string, { url }: MqttOptions): BridgeError {
  const message = `The MQTT broker at ${url.label} refused the subscription to "${filter}" (${why}). Allow it for this user in the broker's access rules, or change topics.`;
  return new BridgeError('MQTT_SUBSCRIPTION_REFUSED', message, { retry: false });
}

export function featureMissing(feature: string, filter: string, { url }: MqttOptions): BridgeError {
  const message = `The MQTT broker at ${url.label} has no ${feature} subscriptions, so "${filter}" would bring no messages. Change topics.`;
  return new BridgeError('MQTT_SUBSCRIPTION_REFUSED', message, { retry: false });
}

export function qosRefused(filter: string, { url }: MqttOptions): BridgeError {
  const message = `The MQTT broker at ${url.label} grants only QoS 0 for "${filter}", which can lose messages. Allow QoS 1 there, or accept that with qos: 0.`;
  return new BridgeError('MQTT_QOS_REFUSED', message, { retry: false });
}

export function oneSessionPerUser({ url }: MqttOptions): BridgeError {
  const message = `The MQTT broker at ${url.label} gives this user one session whatever the client id, so looking would take the bridge's messages. Log in as another user, or use a file of samples.`;
  return new BridgeError('MQTT_CANNOT_PEEK', message, { retry: false });
}
