// A shared ticket points at an export, and looking it up after that export was released, or its session closed,
// prints an error in the server's console. An export that has failed is never released. So a token is the failed
// fetch of a variable that does not exist, and a lookup repeats that failure, with the variable's name in it.
import { status } from '@grpc/grpc-js';
import type { SharedToken } from './api.ts';
import { hasStatus } from './errors.ts';
import { scopeTicket, sharedTicket } from './protocol.ts';
import type { DeephavenSession } from './session.ts';

const PREFIX = '_bridge_token_';
const TOKEN_ID = new RegExp(`${PREFIX}(\\w+)`);

function notFoundText(error: unknown): string {
  if (hasStatus(error, status.NOT_FOUND)) return error.details;
  throw error;
}

export async function createToken(session: DeephavenSession, id: string): Promise<SharedToken> {
  const source = { ticket: scopeTicket(PREFIX + id) };
  const token = await session.export(({ ticket }) =>
    session.call('FetchTable', { source, result: ticket }).catch(notFoundText),
  );
  return {
    async publish(name: string): Promise<boolean> {
      try {
        await session.call('PublishFromTicket', { source: token.ticket, result: sharedTicket(name) });
        return true;
      } catch (error) {
        if (hasStatus(error, status.ALREADY_EXISTS)) return false;
        throw error;
      }
    },
    async read(name: string): Promise<string | undefined> {
      const lookup = session.call('GetExportedTableCreationResponse', sharedTicket(name));
      return TOKEN_ID.exec(await lookup.then(() => '', notFoundText))?.[1];
    },
    release: () => void token.release(),
  };
}
