import fc from 'fast-check';
import { expect, it } from 'vitest';
import { sharedPrefixEnd } from '../../../connectors/kafka/client/epochs.ts';

/** A log is the epoch of each of its records. This is a leader's answer to OffsetForLeaderEpoch. */
function epochEnd(log, asked) {
  const end = log.filter((epoch) => epoch <= asked).length;
  return { epoch: log[end - 1] ?? asked, end };
}

it('finds the first offset at which two replicas differ, after any unclean elections', () => {
  // Each election: which replica leads, how many records it writes, and how many the other then copies, if it follows.
  const election = fc.tuple(fc.nat(1), fc.nat(3), fc.option(fc.nat(12), { freq: 2 }));
  const property = fc.property(fc.array(election, { minLength: 1, maxLength: 8 }), (elections) => {
    const logs = [[], []];
    for (const [epoch, [leader, written, copied]] of elections.entries()) {
      logs[leader].push(...Array(written).fill(epoch));
      if (copied !== null) logs[1 - leader] = logs[leader].slice(0, copied);
    }
    const leader = elections.at(-1)[0];
    const [read, next] = [logs[leader], logs[1 - leader]];
    const history = [{ epoch: elections.length - 1, end: Number.POSITIVE_INFINITY }];
    while (history.at(-1).epoch > 0) history.push(epochEnd(read, history.at(-1).epoch - 1));
    const answers = history.map(({ epoch }) => epochEnd(next, epoch));
    const differs = read.findIndex((epoch, offset) => epoch !== next[offset]);
    expect(sharedPrefixEnd(history, answers)).toBe(differs < 0 ? read.length : differs);
  });
  fc.assert(property, { seed: 320, numRuns: 2000 });
});
