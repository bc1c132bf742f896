import { unescape as decodePercents } from 'node:querystring';
import { type Address, loginOptions, parseAddress } from '../common/address.ts';
import { SCHEMES } from './options.ts';

export function virtualHostOf({ url }: Address): string {
  return decodePercents(url.pathname.slice(1)) || '/';
}

/** Reads `amqp://host/vhost?queue=q`. With `&exchange=e&routing_key=k` it declares and binds the queue. */
export function optionsFromUrl(written: string, pipeline: string): Record<string, unknown> | undefined {
  // To a URL parser the wildcard # begins a fragment, and + in a query is a space.
  const escaped = written.replace(/[#+]/g, encodeURIComponent);
  if (!/^amqps?:\/\//i.test(written) || !URL.canParse(escaped)) return undefined;
  const address = parseAddress(escaped, SCHEMES);
  const { protocol, host, pathname, searchParams } = address.url;
  const exchange = searchParams.get('exchange');
  return {
    url: `${protocol}//${host}${pathname}`,
    ...loginOptions(address, 'RABBITMQ_PASSWORD'),
    queue: searchParams.get('queue') || pipeline,
    ...(exchange && {
      declare: {},
      bindings: [{ exchange, routing_key: searchParams.get('routing_key') || '#' }],
    }),
  };
}
