import type { Cells, Frame } from '../../core/cells.ts';
import type { Message } from '../../core/message.ts';
import type { Projection } from '../../core/slots.ts';
import { PathScope } from '../scope.ts';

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
  readonly value: PathScope;
  /** What paths call `envelope`. */
  readonly outer: PathScope;
  /** Binds both scopes. May throw BadMessage. */
  open(frame: Frame, message: Message): Change;
}

export class NoEnvelope implements Envelope {
  readonly value: PathScope;
  readonly outer: PathScope;

  constructor(cells: Cells, root: Projection) {
    this.value = new PathScope(cells, [root]);
    this.outer = this.value;
  }

  open(frame: Frame): Change {
    this.value.bind(frame, 0);
    return Change.Row;
  }
}
