import type { Message } from '../../core/message.ts';
import type { Frame, Projection } from '../../core/slots.ts';
import { Scope } from '../scope.ts';

/** What a record asks of the table. */
export const Change = {
  Row: 0,
  Create: 1,
  Update: 2,
  Delete: 3,
  Tombstone: 4,
  Truncate: 5,
  None: 6,
} as const;
export type Change = (typeof Change)[keyof typeof Change];

/** Finds the record within what a decoder gives. */
export interface Envelope {
  /** What paths call `value`. */
  readonly value: Scope;
  /** What paths call `envelope`. */
  readonly outer: Scope;
  /** Binds both scopes. May throw BadMessage. */
  open(frame: Frame, message: Message): Change;
}

export class NoEnvelope implements Envelope {
  readonly value: Scope;
  readonly outer: Scope;

  constructor(root: Projection) {
    this.value = new Scope([root]);
    this.outer = this.value;
  }

  open(frame: Frame): Change {
    this.value.bind(frame, 0);
    return Change.Row;
  }
}
