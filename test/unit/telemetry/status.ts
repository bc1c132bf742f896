export function statusOf(changes = {}) {
  return {
    pipeline: 'orders',
    table: 'orders',
    state: 'live',
    reason: '',
    guarantee: 'exactly once',
    ready: true,
    stalled: false,
    messages: 0,
    rows: 0,
    deletes: 0,
    skipped: 0,
    deadLetters: 0,
    missingValues: 0,
    restores: 0,
    lag: 0,
    oldestUnacknowledgedMs: 0,
    progress: undefined,
    heapBytes: 0,
    budgetShare: 0,
    ...changes,
  };
}

export function rejectionOf(offset, changes = {}) {
  const position = `orders/0@${offset}`;
  return {
    pipeline: 'orders',
    position,
    column: 'Price',
    reason: 'is not a number',
    time: offset,
    ...changes,
  };
}

/** An output that keeps what is written to it. */
export function recordingOutput(traits = {}) {
  const writes = [];
  return { writes, write: (text) => writes.push(text), on() {}, ...traits };
}
