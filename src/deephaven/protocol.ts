// The calls in proto/, with the shapes of their messages.
import { createRequire } from 'node:module';
import protobuf from 'protobufjs';

export interface Ticket {
  readonly ticket: Uint8Array;
}

export interface TableDescription {
  readonly schema: Uint8Array;
  readonly isStatic: boolean;
  readonly size: number;
}

type Nothing = Record<never, never>;
type Write = { inputTable: Ticket; rows: Ticket };
type Aggregation = { columns: { function: { max: Nothing } | { last: Nothing }; names: string[] } };
type Condition = {
  oneOf: { target: { column: { text: string } }; candidates: { literal: { text: string } }[] };
};
type Fields = { name: string }[];

/** Each method's request and response. */
interface Methods {
  GetConfigurationConstants: [Nothing, { values: Record<string, { text: string } | undefined> }];
  CloseSession: [Nothing, Nothing];
  Release: [{ id: Ticket }, Nothing];
  PublishFromTicket: [{ source: Ticket; result: Ticket }, Nothing];
  GetExportedTableCreationResponse: [Ticket, TableDescription];
  FetchTable: [{ result: Ticket; source: { ticket: Ticket } }, TableDescription];
  Slice: [{ result: Ticket; source: { ticket: Ticket }; start: number; end: number }, TableDescription];
  View: [{ result: Ticket; source: { ticket: Ticket }; columns: string[] }, TableDescription];
  Filter: [{ result: Ticket; source: { ticket: Ticket }; conditions: Condition[] }, TableDescription];
  EmptyTable: [{ result: Ticket; size: number }, TableDescription];
  CreateInputTable: [{ result: Ticket; schema: Uint8Array; kind: object }, TableDescription];
  MergeTables: [{ result: Ticket; sources: { ticket: Ticket }[] }, TableDescription];
  Aggregate: [
    { result: Ticket; source: { ticket: Ticket }; aggregations: Aggregation[]; groupBy: string[] },
    TableDescription,
  ];
  AddTableToInputTable: [Write, Nothing];
  DeleteTableFromInputTable: [Write, Nothing];
  ListFields: [Nothing, { created: Fields; updated: Fields; removed: Fields }];
  StartConsole: [{ result: Ticket; language: string }, Nothing];
  ExecuteCommand: [{ console: Ticket; code: string }, { error: string }];
  GetHeapInfo: [Nothing, { maxBytes: number; totalBytes: number; freeBytes: number }];
  DoGet: [Ticket, { header: Uint8Array; body: Uint8Array }];
  DoPut: [{ descriptor?: { type: 1; path: string[] }; header: Uint8Array }, Nothing];
}

export type MethodName = keyof Methods;
export type RequestOf<Name extends MethodName> = Methods[Name][0];
export type ResponseOf<Name extends MethodName> = Methods[Name][1];

export interface Method<Name extends MethodName> {
  readonly path: string;
  encode(request: RequestOf<Name>): Buffer;
  decode(bytes: Buffer): ResponseOf<Name>;
}

let root: protobuf.Root | undefined;
const methods = new Map<MethodName, Method<MethodName>>();

function definitions(): protobuf.Root {
  const { resolve } = createRequire(import.meta.url);
  root ??= protobuf.loadSync([resolve('#proto/console.proto'), resolve('#proto/flight.proto')]);
  return root;
}

function decodeAs<Shape>(type: protobuf.Type, bytes: Uint8Array): Shape {
  return type.toObject(type.decode(bytes), { longs: Number, defaults: true }) as Shape;
}

export function decodeMessage<Shape>(typeName: string, bytes: Uint8Array): Shape {
  return decodeAs(definitions().lookupType(typeName), bytes);
}

export function method<Name extends MethodName>(name: Name): Method<Name> {
  if (!methods.has(name)) {
    const found = definitions().lookup(name, [protobuf.Method]) as protobuf.Method;
    const service = found.parent as protobuf.Service;
    const requestType = service.lookupType(found.requestType);
    const responseType = service.lookupType(found.responseType);
    methods.set(name, {
      path: `/${service.fullName.slice(1)}/${name}`,
      encode: (request) => requestType.encode(request).finish() as Buffer,
      decode: (bytes) => decodeAs(responseType, bytes),
    });
  }
  return methods.get(name) as Method<Name>;
}

/** An object that one session holds. */
export function exportTicket(id: number): Ticket {
  const ticket = Buffer.alloc(5, 'e');
  ticket.writeInt32LE(id, 1);
  return { ticket };
}

/** Whatever a variable of the server's scripts means at the time of each call. */
export function scopeTicket(variable: string): Ticket {
  return { ticket: Buffer.from(`s/${variable}`) };
}

/** A name that all sessions see, and that only one can publish to. */
export function sharedTicket(name: string): Ticket {
  return { ticket: Buffer.from(`hdh-bridge/${name}`) };
}
