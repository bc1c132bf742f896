import { isIP } from 'node:net';
import { checkServerIdentity, createSecureContext, type SecureContext } from 'node:tls';
import { ChannelCredentials, type ChannelOptions, Client } from '@grpc/grpc-js';
import { BridgeError, describeError } from '../core/errors.ts';
import type { TlsSettings } from '../core/settings.ts';
import type { DeephavenOptions } from './options.ts';

const MAX_POOL_SIZE = 8;
const CHANNEL_OPTIONS: ChannelOptions = {
  // A shared subchannel would make a new channel sit out the back-off of an old one.
  'grpc.use_local_subchannel_pool': 1,
  'grpc.max_reconnect_backoff_ms': 1000,
  // A write that is sent again may land twice.
  'grpc.enable_retries': 0,
  'grpc.enable_channelz': 0,
  'grpc.enable_http_proxy': 0,
  'grpc.service_config_disable_resolution': 1,
  'grpc.max_receive_message_length': -1,
  'grpc-node.flow_control_window': 8 * 2 ** 20,
  // Calls with no time limit must still notice a dead connection.
  'grpc.keepalive_time_ms': 30_000,
};

/** A connection of its own, which is dialled by the first call. */
export function openChannel(options: DeephavenOptions): Client {
  const { protocol, hostname, port } = new URL(options.url);
  const settings: ChannelOptions = { ...CHANNEL_OPTIONS, 'grpc.keepalive_timeout_ms': options.timeout };
  if (protocol === 'grpc:') {
    return new Client(`dns:${hostname}:${port || 10000}`, ChannelCredentials.createInsecure(), settings);
  }
  const name = options.tls?.servername ?? hostname;
  const expected = name.replace(/^\[|\]$/g, '');
  const credentials = ChannelCredentials.createFromSecureContext(secureContext(options.tls), {
    rejectUnauthorized: options.tls?.rejectUnauthorized ?? true,
    checkServerIdentity: (_, certificate) => checkServerIdentity(expected, certificate),
  });
  return new Client(`dns:${hostname}:${port || 443}`, credentials, {
    ...settings,
    // Deephaven compares the authority with its own certificate.
    'grpc.default_authority': `${name}:${port || 443}`,
    // grpc-js always sends a server name, and TLS forbids an IP address there.
    'grpc.ssl_target_name_override': isIP(expected) ? 'unnamed.invalid' : expected,
  });
}

function secureContext(tls: TlsSettings | undefined): SecureContext {
  try {
    return createSecureContext({ ca: tls?.ca, cert: tls?.cert, key: tls?.key });
  } catch (cause) {
    const problem = 'deephaven.tls.cert_file and key_file must be a PEM certificate and its unencrypted key';
    throw new BridgeError('BAD_TLS_FILES', `${problem}: ${describeError(cause)}`, { retry: false, cause });
  }
}

/** Further connections for large uploads to a distant server. Each has a flow-control window of its own. */
export class ChannelPool {
  private readonly members: { readonly channel: Client; uploads: number }[] = [];

  constructor(private readonly options: DeephavenOptions) {}

  /** Runs `work` on the least busy. */
  async use(work: (channel: Client) => Promise<void>): Promise<void> {
    if (this.members.length < MAX_POOL_SIZE && this.members.every(({ uploads }) => uploads > 0)) {
      this.members.push({ channel: openChannel(this.options), uploads: 0 });
    }
    const member = this.members.reduce((best, each) => (each.uploads < best.uploads ? each : best));
    member.uploads++;
    try {
      await work(member.channel);
    } finally {
      member.uploads--;
    }
  }

  close(): void {
    for (const { channel } of this.members.splice(0)) channel.close();
  }
}
