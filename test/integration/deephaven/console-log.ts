import { Client, credentials, Metadata } from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import { onTestFinished } from 'vitest';
import type { Deephaven } from '../../services/deephaven.ts';
import { eventually } from '../../support/eventually.ts';
import { uniqueName } from '../../support/names.ts';
import { readerOf } from '../../support/reader.ts';

const LogLine = protobuf.Type.fromJSON('LogLine', {
  fields: { level: { id: 2, type: 'string' }, message: { id: 3, type: 'string' } },
});

/** Follows the log that the IDE's console shows. The function gives what it has shown in red since the last call. */
export async function followConsoleErrors(server: Deephaven) {
  const client = new Client(`${server.host}:${server.port}`, credentials.createInsecure());
  const headers = new Metadata();
  headers.set('authorization', `io.deephaven.authentication.psk.PskAuthenticationHandler ${server.psk}`);
  const path = '/io.deephaven.proto.backplane.script.grpc.ConsoleService/SubscribeToLogs';
  const decode = (bytes) => LogLine.toObject(LogLine.decode(bytes), { defaults: true });
  const stream = client.makeServerStreamRequest(path, () => Buffer.alloc(0), decode, {}, headers);
  const lines = [];
  stream.on('data', (line) => lines.push(line)).on('error', () => {});
  onTestFinished(() => {
    stream.cancel();
    client.close();
  });
  const take = async (): Promise<string[]> => {
    const marker = uniqueName('marker');
    await (await readerOf(server)).script(`print("${marker}")`);
    await eventually(() => lines.some(({ message }) => message.includes(marker)));
    return lines
      .splice(0)
      .filter(({ level }) => ['ERROR', 'FATAL', 'STDERR'].includes(level))
      .map(({ message }) => message);
  };
  await take();
  return take;
}
