import { sleep } from '../../core/clock.ts';
import type { Layout, RowChanges } from './layout.ts';
import type { Segment } from './segment.ts';
import type { Store } from './store.ts';

export interface DecodedEntry extends RowChanges {
  readonly sequence: number;
  readonly time: number;
  readonly layout: Layout;
}

const TURN_MS: number = 10;

/** Decodes the entries after a sequence number that are within the retention. Each is valid until the next. */
export async function* walkEntries(
  store: Store,
  segments: readonly Segment[],
  after: number = 0,
): AsyncGenerator<DecodedEntry> {
  const { oldestTime } = store;
  const { clock } = store.host;
  const decoders = new Map<Layout, ReturnType<Layout['decoder']>>();
  let last = after;
  for (const segment of segments) {
    const stored =
      segment.lastSequence > last && segment.lastTime >= oldestTime && (await store.read(segment));
    if (!stored) continue;
    const { layout, entries } = stored;
    const decode = decoders.get(layout) ?? layout.decoder();
    decoders.set(layout, decode);
    let turnEnd = clock.monotonic() + TURN_MS;
    for (const { sequence, time, payload } of entries) {
      if (sequence <= last || time < oldestTime) continue;
      last = sequence;
      yield { sequence, time, layout, ...decode(payload) };
      if (clock.monotonic() > turnEnd)
        turnEnd = await sleep(clock, 0).then(() => clock.monotonic() + TURN_MS);
    }
  }
}
