import { readFile } from 'node:fs/promises';
import type { Mechanism, SASLOptions } from 'kafkajs';
import { BridgeError, describeError } from '../../../src/plugin.ts';
import type { SaslOptions } from '../options.ts';
import { WireWriter } from './wire.ts';

const TOKEN_TIMEOUT_MS = 8000;
/** A token is used for this much of its life, so that a login with it lasts a while. */
const TOKEN_REUSE = 0.5;

export function saslFor(options: SaslOptions): SASLOptions | Mechanism {
  const { mechanism, username, password } = options;
  return mechanism === 'OAUTHBEARER' ? oauthBearer(options) : ({ mechanism, username, password } as never);
}

/** kafkajs's own takes the broker's challenge, which is how a token is refused, for success. */
function oauthBearer(options: SaslOptions): Mechanism {
  const tokens = new Tokens(options);
  const extensions = Object.entries(options.extensions ?? {}).map(([name, value]) => `${name}=${value}`);
  return {
    mechanism: 'OAUTHBEARER',
    authenticationProvider: ({ saslAuthenticate }) => ({
      async authenticate(): Promise<void> {
        const fields = ['n,,', `auth=Bearer ${await tokens.current()}`, ...extensions, '', ''];
        const message = Buffer.from(fields.join('\x01'));
        const size = new WireWriter().int32(message.length).finish();
        const challenge = await saslAuthenticate({
          request: { encode: () => Buffer.concat([size, message]) },
          response: { decode: (bytes) => bytes.subarray(size.length), parse: String },
        });
        if (!challenge) return;
        tokens.forget();
        const problem = `Kafka refused the OAUTHBEARER token (${challenge}); check its expiry, audience and scope`;
        // A file or an endpoint may yet give a better one.
        throw new BridgeError('KAFKA_LOGIN_REFUSED', problem, { retry: options.token === undefined });
      },
    }),
  };
}

class Tokens {
  private issued: { token: string; reuseUntil: number } | undefined;

  constructor(private readonly options: SaslOptions) {}

  async current(): Promise<string> {
    const { token, token_file, token_url } = this.options;
    try {
      if (token_url) return await this.issue(token_url);
      return (token_file ? await readFile(token_file, 'utf8') : String(token)).trim();
    } catch (cause) {
      if (cause instanceof BridgeError) throw cause;
      const setting = token_url ? 'token_url' : 'token_file';
      const problem = `Cannot get a token from source.sasl.${setting}: ${describeError((cause as Error).cause ?? cause)}`;
      throw new BridgeError('KAFKA_NO_TOKEN', problem, { retry: true, cause });
    }
  }

  forget(): void {
    this.issued = undefined;
  }

  private async issue(endpoint: string): Promise<string> {
    if (this.issued && Date.now() < this.issued.reuseUntil) return this.issued.token;
    const { client_id = '', client_secret = '', scope } = this.options;
    const client = [client_id, client_secret].map(encodeURIComponent).join(':');
    const response = await fetch(endpoint, {
      method: 'POST',
      headers: { authorization: `Basic ${btoa(client)}`, accept: 'application/json' },
      body: new URLSearchParams({ grant_type: 'client_credentials', ...(scope && { scope }) }),
      signal: AbortSignal.timeout(TOKEN_TIMEOUT_MS),
    });
    // A parser's complaint would quote the body, which may hold a token.
    const answer = (await response.json().catch(() => ({}))) as {
      access_token?: string;
      expires_in?: number;
    };
    if ([400, 401, 403].includes(response.status)) {
      const problem = `The token endpoint refused the client (HTTP ${response.status}); check client_id, client_secret and scope in source.sasl`;
      throw new BridgeError('KAFKA_LOGIN_REFUSED', problem, { retry: false });
    }
    if (!answer.access_token) throw new Error(`HTTP ${response.status} without an access_token`);
    const reuseUntil = Date.now() + (answer.expires_in ?? 0) * 1000 * TOKEN_REUSE;
    this.issued = { token: answer.access_token, reuseUntil };
    return answer.access_token;
  }
}
