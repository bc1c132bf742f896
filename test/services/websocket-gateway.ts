import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { type AddressInfo, connect } from 'node:net';
import { pipeline } from 'node:stream';
import { createWebSocketStream, WebSocketServer } from 'ws';
import { certificates } from '../support/certificates.ts';
import { LOOPBACK } from './ports.ts';

/**
 * Carries WebSocket frames to a TCP port and back, as a load balancer would, and gives its URL. conda-forge
 * builds Mosquitto without WebSocket support. The gateway lives as long as this process.
 */
export async function startWebSocketGateway(port: number, tls: boolean | 'mutual'): Promise<string> {
  const server = tls
    ? https.createServer({
        ca: certificates().ca.cert,
        cert: certificates().server.cert,
        key: certificates().server.key,
        requestCert: tls === 'mutual',
      })
    : http.createServer();
  new WebSocketServer({ server }).on('connection', (socket) => {
    const frames = createWebSocketStream(socket);
    const broker = connect({ port, host: LOOPBACK, noDelay: true });
    pipeline(frames, broker, frames, () => {});
    broker.once('close', () => socket.close());
    socket.once('close', () => broker.end());
  });
  await once(server.listen(0, LOOPBACK).unref(), 'listening');
  return `${tls ? 'wss://localhost' : `ws://${LOOPBACK}`}:${(server.address() as AddressInfo).port}/mqtt`;
}
