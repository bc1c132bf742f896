import { randomBytes } from 'node:crypto';

/** A name that no other test uses, legal for a table, topic, group, queue or client id. */
export function uniqueName(prefix = 't'): string {
  return `${prefix}_${randomBytes(5).toString('hex')}`;
}
