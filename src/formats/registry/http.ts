import { get as getHttp, type IncomingMessage } from 'node:http';
import { get as getHttps } from 'node:https';
import { unescape as decodePercents } from 'node:querystring';
import { BridgeError, describeError } from '../../core/errors.ts';
import type { RegistryOptions } from './options.ts';

const MOST_REDIRECTS = 3;
const LARGEST_ANSWER: number = 16 * 2 ** 20;
/** Confluent's codes for an unknown subject, version and schema. */
const NOT_FOUND_CODES: readonly unknown[] = [40401, 40402, 40403];
const APICURIO_NOT_FOUND = /^(Artifact|Content|Version)NotFoundException$/;

interface Answer {
  readonly status: number;
  readonly location: string | undefined;
  readonly body: string;
}

/** GET requests to one registry. Every failure is retryable, since no message is to blame for it. */
export class RegistryHttp {
  /** With no credentials and no closing slash. */
  readonly base: string;
  private readonly authorization: string | undefined;

  constructor(private readonly options: RegistryOptions) {
    const url = new URL(options.url);
    this.base = url.origin + url.pathname.replace(/\/+$/, '');
    this.authorization = authorizationFor(url, options.auth);
  }

  /** Gives undefined only when the registry itself says that it has no such thing, or answers with one of `refusals`. */
  async get(address: string, refusals: readonly number[] = []): Promise<string | undefined> {
    let url = new URL(address);
    for (let redirects = 0; ; redirects++) {
      const { status, location, body } = await this.send(url);
      if (status === 200) return body;
      if ((status === 404 && saysNotFound(body)) || refusals.includes(status)) return undefined;
      const next = status >= 300 && status < 400 && location ? URL.parse(location, url.href) : null;
      if (!next || redirects === MOST_REDIRECTS) {
        throw this.failure(`answered ${status} to GET ${url.pathname}${adviceFor(status)}`);
      }
      if (next.origin !== url.origin) {
        throw this.failure(`redirects to ${next.origin}; set registry.url to that address if you trust it`);
      }
      url = next;
    }
  }

  failure(problem: string, cause?: unknown): BridgeError {
    const message = `the schema registry at ${this.base} ${problem}`;
    return new BridgeError('REGISTRY_UNAVAILABLE', message, { retry: true, cause });
  }

  private async send(url: URL): Promise<Answer> {
    const get = url.protocol === 'https:' ? getHttps : getHttp;
    const signal = AbortSignal.timeout(this.options.timeout);
    const headers = {
      accept: 'application/vnd.schemaregistry.v1+json, application/json, */*',
      ...(this.authorization && { authorization: this.authorization }),
    };
    try {
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        get(url, { ...this.options.tls, headers, signal, agent: false }, resolve).on('error', reject);
      });
      const body = await readBody(response);
      return { status: response.statusCode ?? 0, location: response.headers.location, body };
    } catch (error) {
      if (signal.aborted)
        throw this.failure(`gave no answer in ${this.options.timeout} ms (registry.timeout)`);
      throw this.failure(`cannot be read: ${describeError(error)}`, error);
    }
  }
}

async function readBody(response: IncomingMessage): Promise<string> {
  let body = '';
  for await (const chunk of response.setEncoding('utf8')) {
    body += chunk;
    if (body.length > LARGEST_ANSWER) throw new Error('its answer is larger than 16 MiB');
  }
  return body;
}

function authorizationFor(url: URL, auth: RegistryOptions['auth']): string | undefined {
  if (auth?.token) return `Bearer ${auth.token}`;
  const username = auth?.username ?? decodePercents(url.username);
  const password = auth?.password ?? decodePercents(url.password);
  return username ? `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}` : undefined;
}

/** A wrong path gives a 404 too, and must not turn every message into a dead letter. */
function saysNotFound(body: string): boolean {
  try {
    const { error_code: code, name } = JSON.parse(body);
    return NOT_FOUND_CODES.includes(code) || APICURIO_NOT_FOUND.test(name);
  } catch {
    return false;
  }
}

function adviceFor(status: number): string {
  if (status === 401 || status === 403) return '; check registry.auth';
  return status === 404 ? "; check registry.url (Apicurio's ends in /apis/ccompat/v6 or v7)" : '';
}
