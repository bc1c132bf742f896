import { Fenced } from '../deephaven/errors.ts';
import { MessageDecoder } from '../mapping/message-decoder.ts';
import type { DeadLetters } from '../state/dead-letters.ts';
import { KeyedState } from '../table/keyed/state.ts';
import type { Capacity } from './capacity.ts';
import type { Context } from './context.ts';
import type { Feed } from './feed.ts';
import { Flow } from './flow.ts';
import { StartOver } from './lessons.ts';
import type { Target } from './target.ts';

export interface DeliveryParts {
  readonly feed: Feed;
  readonly target: Target;
  readonly capacity: Capacity;
  readonly deadLetters: Pick<DeadLetters, 'store'>;
}

/** Moves a feed's messages into a table until the feed is closed. Rejects when a write's fate is unknown. */
export async function deliver(context: Context, parts: DeliveryParts, outer: AbortSignal): Promise<void> {
  const { feed, target } = parts;
  const signal = AbortSignal.any([outer, feed.ended]);
  const mapper = new MessageDecoder([target.mapping]);
  try {
    const variable = await feed.takeOver(target, signal);
    for (;;) {
      const memory = await recall(target, variable, feed.lessons.keepsValues);
      await new Flow(context, { ...parts, variable, mapper, memory }, signal)
        .run()
        .catch((error: unknown) => {
          if (!(error instanceof StartOver)) throw error;
        });
    }
  } catch (error) {
    if (feed.ended.aborted && error === feed.ended.reason) return;
    if (error instanceof Fenced) {
      // A table that was replaced fences its writers too, and this throws for that.
      await target.attachment.check();
      feed.dismiss();
    }
    throw error;
  }
}

/** Reads back what merging and versions need to know, if anything does. */
async function recall(
  target: Target,
  variable: string,
  keptValues: boolean,
): Promise<KeyedState | undefined> {
  const { update, version } = target.mapping.table;
  const keepsValues = keptValues || update === 'merge';
  if (!keepsValues && version === undefined) return undefined;
  const memory = new KeyedState(target.attachment.header, { version, keepsValues });
  for await (const rows of target.client.read(variable, memory.columns)) memory.load(rows);
  return memory;
}
