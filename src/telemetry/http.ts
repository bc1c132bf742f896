import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { BridgeError, describeError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import type { PipelineStatus } from '../core/status.ts';
import { Metrics } from './metrics.ts';

export interface ListenAddress {
  readonly host: string;
  readonly port: number;
}

export interface Endpoints {
  readonly metrics: Metrics;
  readonly port: number;
  close(): Promise<void>;
}

interface Answer {
  readonly code: number;
  readonly body: string;
  readonly type?: string;
}

/** Serves /metrics, /healthz and /readyz. Anyone who can connect may read them, so they give no reasons. */
export async function serve(
  address: ListenAddress,
  statuses: () => PipelineStatus[],
  log: Log,
): Promise<Endpoints> {
  const metrics = new Metrics();
  async function answer(method: string | undefined, path: string | undefined): Promise<Answer> {
    if (method !== 'GET' && method !== 'HEAD') return { code: 405, body: 'use GET\n' };
    const all = statuses();
    if (path === '/metrics') return { code: 200, body: await metrics.scrape(all), type: metrics.contentType };
    if (path === '/healthz') return probe(all, 'stalled', ({ stalled }) => stalled);
    if (path !== '/readyz') return { code: 404, body: 'try /metrics, /healthz or /readyz\n' };
    if (all.length === 0) return { code: 503, body: 'starting\n' };
    return probe(all, 'not ready', ({ ready }) => !ready);
  }

  const server = createServer(async (request, response) => {
    const { code, body, type } = await answer(request.method, request.url?.split('?')[0]).catch(
      (error: unknown): Answer => {
        log.warn(`an HTTP request failed: ${describeError(error)}`);
        return { code: 500, body: 'see the log\n' };
      },
    );
    const headers = {
      'content-type': type ?? 'text/plain; charset=utf-8',
      'x-content-type-options': 'nosniff',
      allow: 'GET, HEAD',
    };
    response.writeHead(code, headers).end(body);
  });
  await once(server.listen(address.port, address.host), 'listening').catch((cause: unknown) => {
    const message = `Cannot listen for HTTP (${describeError(cause)}); choose another address in http.listen`;
    throw new BridgeError('HTTP_LISTEN', message, { retry: false, cause });
  });
  server.on('error', (error) => log.warn(`the HTTP listener failed: ${error.message}`));
  const { port } = server.address() as AddressInfo;
  log.info('serving /metrics, /healthz and /readyz', { host: address.host, port });
  return {
    metrics,
    port,
    async close(): Promise<void> {
      const closed = once(server.close(), 'close');
      server.closeAllConnections();
      await closed;
    },
  };
}

function probe(all: PipelineStatus[], problem: string, has: (status: PipelineStatus) => boolean): Answer {
  const affected = all.filter(has);
  if (affected.length === 0) return { code: 200, body: 'ok\n' };
  return { code: 503, body: `${problem}: ${affected.map((status) => status.pipeline).join(', ')}\n` };
}
