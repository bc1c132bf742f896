import { Claim } from './claim.ts';
import type { Sessions } from './sessions.ts';

export interface Work<Result> {
  /** Gives the result if the work has been done, by whichever process. */
  find(): Promise<Result | undefined>;
  /** Gives nothing to start over. */
  make(claim: Claim): Promise<Result | undefined>;
}

/** Does work on a subject in only one of the processes that race for it. */
export async function once<Result>(
  sessions: Sessions,
  subject: string,
  work: Work<Result>,
  signal?: AbortSignal,
): Promise<Result> {
  for (;;) {
    signal?.throwIfAborted();
    const found = await work.find();
    if (found) return found;
    const claim = await Claim.attempt(sessions.session(), subject, signal);
    if (!claim) continue;
    try {
      const made = await work.make(claim);
      if (made) return made;
    } finally {
      void claim.release();
    }
  }
}
