import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Client } from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import { noteGarbage } from '../core/runtime.ts';
import type { IpcMessage } from '../table/arrow/index.ts';
import { RowsDecoder } from '../table/arrow/index.ts';
import { openMessage } from '../table/arrow/message.ts';
import { readFields } from '../table/arrow/read-schema.ts';
import type { ColumnHeader } from '../table/header.ts';
import type { Rows } from '../table/rows.ts';
import type { RowFilter } from './api.ts';
import { method, type RequestOf, type Ticket } from './protocol.ts';
import type { DeephavenSession, Export } from './session.ts';

/** FlightData's field 1000, length-delimited. The server wants it last. */
const BODY_TAG = (1000 << 3) | 2;
const MAX_SPARE_BYTES = 8 * 2 ** 20;

/** Shared by all clients. The most recently used comes last. */
const spares: Buffer[] = [];

/** Joins the pieces of each FlightData in one reused buffer, where protobufjs would copy them twice. */
class FlightEncoder {
  private buffer: Buffer = spares.pop() ?? Buffer.alloc(0);

  /** The result is valid until the next call. */
  encode(head: RequestOf<'DoPut'>, body: readonly Uint8Array[]): Buffer {
    const bodyBytes = body.reduce((sum, piece) => sum + piece.length, 0);
    const pieces: Uint8Array[] = [method('DoPut').encode(head)];
    pieces.push(protobuf.Writer.create().uint32(BODY_TAG).uint32(bodyBytes).finish());
    const length = pieces[0].length + pieces[1].length + bodyBytes;
    if (length > this.buffer.length) this.buffer = Buffer.allocUnsafeSlow(Math.ceil(length * 1.25));
    let end = 0;
    for (const piece of pieces.concat(body)) {
      this.buffer.set(piece, end);
      end += piece.length;
    }
    return this.buffer.subarray(0, end);
  }

  recycle(): void {
    const spareBytes = spares.reduce((sum, spare) => sum + spare.length, this.buffer.length);
    if (spareBytes <= MAX_SPARE_BYTES) spares.push(this.buffer);
  }
}

/** Resolves once the server holds the messages as the table `target`. */
export async function doPut(target: Export, messages: Iterable<IpcMessage>, channel?: Client): Promise<void> {
  const { stream, finished, touch } = target.session.put(channel);
  const encoder = new FlightEncoder();
  let descriptor: RequestOf<'DoPut'>['descriptor'] = { type: 1, path: ['export', String(target.id)] };
  let written: Promise<unknown> | undefined;
  try {
    // Each message is worked out while the one before it is on its way.
    for (const { header, body } of messages) {
      if (written) await Promise.race([written, finished]);
      touch();
      const bytes = encoder.encode({ descriptor, header }, body);
      descriptor = undefined;
      noteGarbage(bytes.length);
      written = new Promise((resolve) => stream.write(bytes, resolve));
      if (bytes.length > 2 ** 16) await nextTurn();
    }
    stream.end();
    await Promise.race([written, finished]);
    encoder.recycle();
    await finished;
  } catch (error) {
    stream.cancel();
    throw error;
  }
}

export async function* doGet(
  session: DeephavenSession,
  table: Ticket,
  columns: readonly ColumnHeader[],
): AsyncGenerator<Rows> {
  const letGo = session.hold();
  try {
    const decoder = new RowsDecoder(columns);
    let isSchema = true;
    for await (const message of session.stream('DoGet', table)) {
      // The placeholder of an unbound variable must not pass for a table that has no rows.
      if (isSchema && readFields(openMessage(message.header)).length === 0)
        throw new Error('The table has no columns');
      isSchema = false;
      const rows = decoder.push(message);
      if (rows) yield rows;
    }
  } finally {
    letGo();
  }
}

export async function* doGetFiltered(
  session: DeephavenSession,
  table: Ticket,
  columns: readonly ColumnHeader[],
  { column, values }: RowFilter,
): AsyncGenerator<Rows> {
  const oneOf = {
    target: { column: { text: column } },
    candidates: values.map((text) => ({ literal: { text } })),
  };
  const request = { source: { ticket: table }, conditions: [{ oneOf }] };
  const view = await session.export(({ ticket }) => session.call('Filter', { result: ticket, ...request }));
  try {
    yield* doGet(session, view.ticket, columns);
  } finally {
    void view.release();
  }
}
