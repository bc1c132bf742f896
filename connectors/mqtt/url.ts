import { unescape as decodePercents } from 'node:querystring';
import { loginOptions, parseAddress } from '../common/address.ts';
import { SCHEMES } from './options.ts';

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
