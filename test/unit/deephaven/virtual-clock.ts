import type { Clock } from '../../../src/core/clock.ts';

/** Jumps to its next timer whenever no promise is left to settle. */
export function virtualClock(seed = 1): Clock {
  const timers: { at: number; callback?: () => void }[] = [];
  let time = 0;
  let state = seed * 7919;
  const fireNext = () => {
    const { at, callback } = timers.shift();
    if (!callback) return;
    time = at;
    callback();
  };
  return {
    now: () => time,
    monotonic: () => time,
    schedule(delayMs, callback) {
      const timer = { at: time + delayMs, callback };
      timers.splice(timers.findLastIndex(({ at }) => at <= timer.at) + 1, 0, timer);
      setImmediate(fireNext);
      return () => {
        timer.callback = undefined;
      };
    },
    random() {
      state = (state * 48271) % 2147483647;
      return state / 2147483647;
    },
  };
}
