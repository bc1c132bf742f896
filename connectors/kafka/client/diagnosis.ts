// Turns what went wrong into one line that names the cause and the fix.
import {
  BridgeError,
  type ConnectionSettingNames,
  connectionHint,
  describeError,
  tlsHint,
} from '../../../src/plugin.ts';
import { addressText, type BrokerAddress } from '../options.ts';
import { errorName } from './kafkajs.ts';

export type ConnectStage = 'connecting' | 'greeting' | 'login' | 'first request' | 'working';

export interface LinkFailure {
  readonly cause: unknown;
  /** The broker's answer to a login, if it refused one. */
  readonly refusal: Error | undefined;
  readonly stage: ConnectStage;
  readonly greeting: string;
  readonly address: BrokerAddress;
  readonly advertised: boolean;
  readonly settings: { readonly tls: unknown; readonly sasl: { readonly mechanism: string } | undefined };
}

const TLS_ALERT = '\x15\x03';
const SETTING_NAMES: ConnectionSettingNames = {
  address: 'source.brokers',
  tls: 'source.tls',
  turnOffTls: 'remove source.tls',
};

export function explainLinkFailure(failure: LinkFailure): BridgeError {
  const { cause, refusal, stage } = failure;
  if (cause instanceof BridgeError) return cause;
  // When a renewal is refused, the next connection's login tells whether that lasts.
  if (refusal && stage === 'login') {
    return new BridgeError('KAFKA_LOGIN_REFUSED', loginProblem(failure), { retry: false, cause: refusal });
  }
  return new BridgeError('KAFKA_UNREACHABLE', connectionProblem(failure), { retry: true, cause });
}

function loginProblem({ refusal, address, settings }: LinkFailure): string {
  const broker = `Kafka at ${addressText(address)}`;
  const mechanism = settings.sasl?.mechanism;
  switch (errorName(refusal)) {
    case 'ILLEGAL_SASL_STATE':
      return `${broker} takes no SASL login on this port; remove source.sasl, or use the port of a SASL listener`;
    case 'UNSUPPORTED_SASL_MECHANISM':
      return `${broker} does not offer ${mechanism}; set source.sasl.mechanism to one of its sasl.enabled.mechanisms`;
    default:
      return `${broker} refused the ${mechanism} login; check the user name and password in source.sasl`;
  }
}

function connectionProblem({ cause, stage, greeting, address, advertised, settings }: LinkFailure): string {
  const where = addressText(address);
  const detail = (cause as { reason?: string }).reason ?? describeError(cause);
  // source.brokers cannot correct an address that the cluster advertises.
  const hint = (stage === 'connecting' && !advertised ? connectionHint : tlsHint)(cause, SETTING_NAMES);
  if (hint) return `Cannot connect to Kafka at ${where} (${detail}): ${hint}`;
  if (greeting.startsWith(TLS_ALERT))
    return `${where} expects TLS; add source.tls, or use the port of a plain listener`;
  if (stage === 'connecting' && advertised) {
    return `Cannot reach the Kafka broker that the cluster advertises as ${where} (${detail}); if it is running, its advertised.listeners must give an address that works from here`;
  }
  if (stage === 'connecting') {
    return `Cannot reach Kafka at ${where} (${detail}); check that it is running, the host and port in source.brokers, and whether that port takes source.tls`;
  }
  if (stage === 'greeting') {
    const answer = greeting === 'HTTP' ? 'it is a web server' : detail;
    return `${where} did not answer as a Kafka broker (${answer}); check the port in source.brokers, and whether it needs source.tls`;
  }
  if (stage === 'first request' && !settings.sasl) {
    return `Kafka at ${where} hung up at the first request (${detail}); if this port needs a login, add source.sasl`;
  }
  return `Lost the connection to Kafka at ${where}: ${detail}`;
}

const LASTING_REFUSALS: Readonly<Record<string, string>> = {
  GROUP_AUTHORIZATION_FAILED: 'Kafka denies this user the consumer group; grant it Read on source.group',
  TOPIC_AUTHORIZATION_FAILED: 'Kafka denies this user a topic; grant it Read on every topic of the source',
  INVALID_SESSION_TIMEOUT:
    "Kafka refuses source.session_timeout; keep it between the brokers' group.min.session.timeout.ms and group.max.session.timeout.ms",
  OFFSET_METADATA_TOO_LARGE:
    "Kafka refuses the commit's metadata; restore the brokers' offset.metadata.max.bytes",
};

/** Error codes that a person must mend become fatal. The rest stay as they are, for callers to act on. */
export function explainRefusal(error: unknown, subject?: string): unknown {
  const problem = LASTING_REFUSALS[errorName(error) ?? ''];
  if (!problem) return error;
  const message = subject ? `${problem} (${subject})` : problem;
  return new BridgeError('KAFKA_REFUSED', message, { retry: false, cause: error });
}
