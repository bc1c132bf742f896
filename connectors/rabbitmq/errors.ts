import { BridgeError, describeError } from '../../src/plugin.ts';
import type { Address } from '../common/address.ts';
import { connectError, type Protocol } from '../common/network-errors.ts';
import { virtualHostOf } from './url.ts';

const AMQP: Protocol = { name: 'AMQP', usualPorts: 'usually 5672 for amqp:// and 5671 for amqps://' };

export const ACCESS_REFUSED = 403;
export const NOT_FOUND = 404;
export const RESOURCE_LOCKED = 405;
export const PRECONDITION_FAILED = 406;

export function replyCode(error: unknown): unknown {
  return (error as { code?: unknown } | undefined)?.code;
}

/** The broker's own words, without what amqplib puts around them. */
export function replyText(error: unknown): string {
  const message = describeError(error);
  return /with message "(?:[A-Z_]+ - )?(.*)"$/s.exec(message)?.[1] ?? message;
}

/** The argument that a refused declaration names, with the value that the queue has. */
export function actualArgument(refusal: string): { name: string; value: unknown } | undefined {
  const found =
    /^inequivalent arg '(x-.+?)'.* current is (?:none|(?:the value )?'(.*?)'(?: of type '(\w+)')?)$/s.exec(
      refusal,
    );
  if (!found) return undefined;
  const [, name, text, type] = found;
  const isText = type === 'longstr' || !/^(-?\d+|true|false)$/.test(text);
  return { name, value: isText ? text : JSON.parse(text) };
}

export function handshakeError(error: unknown, address: Address): BridgeError {
  const message = describeError(error);
  const broker = `RabbitMQ at ${address.label}`;
  const fatal = (code: string, text: string): BridgeError =>
    new BridgeError(code, text, { retry: false, cause: error });
  if (/ACCESS.REFUSED/.test(message)) {
    const fix =
      'Check username and password, or the client certificate; guest may log in only from localhost.';
    return fatal('RABBITMQ_LOGIN_REFUSED', `${broker} refused the login. ${fix}`);
  }
  if (message.startsWith('SASL mechanism')) {
    const fix =
      'Change mechanism, or add it to auth_mechanisms there; external needs rabbitmq_auth_mechanism_ssl.';
    return fatal('RABBITMQ_LOGIN_REFUSED', `${broker} does not offer this way to log in. ${fix}`);
  }
  if (message.startsWith('Expected ConnectionOpenOk')) {
    // It answers the same while the virtual host is still starting.
    const text = `${broker} would not open the virtual host "${virtualHostOf(address)}". Check the path of url, and that the user has permissions there.`;
    return new BridgeError('RABBITMQ_VHOST_REFUSED', text, { retry: true, cause: error });
  }
  return connectError(error, address, AMQP);
}

export function connectionLost(error: unknown, { label }: Address): BridgeError {
  const message = `Lost the connection to RabbitMQ at ${label}: ${replyText(error)}.`;
  return new BridgeError('BROKER_DISCONNECTED', message, { retry: true, cause: error });
}

/** Explains a request that the broker answered by closing the channel. */
export function requestError(error: unknown, { label }: Address): unknown {
  const code = replyCode(error);
  if (error instanceof BridgeError || typeof code !== 'number') return error;
  const words = replyText(error);
  const explained = (name: string, fix: string, retry: boolean): BridgeError =>
    new BridgeError(name, `RabbitMQ at ${label} says: ${words}.${fix}`, { retry, cause: error });
  if (words.startsWith('no queue')) {
    return explained('RABBITMQ_NO_QUEUE', ' Correct queue, or add `declare: {}` to create it.', true);
  }
  if (words.startsWith('no exchange')) {
    return explained(
      'RABBITMQ_NO_EXCHANGE',
      ' Correct the binding, or give it an exchange_type to create it.',
      true,
    );
  }
  if (code === ACCESS_REFUSED && !words.includes('exclusive use')) {
    return explained('RABBITMQ_ACCESS_REFUSED', ' Grant it with rabbitmqctl set_permissions.', false);
  }
  if (code === PRECONDITION_FAILED && words.startsWith('invalid arg')) {
    return explained('RABBITMQ_BAD_ARGUMENT', ' Correct the arguments in declare or bindings.', false);
  }
  return explained('RABBITMQ_REFUSED', '', true);
}
