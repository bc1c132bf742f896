import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseTopic } from '../../../connectors/mqtt/topics.ts';
import { nameWildcards } from '../../../src/cli/init/topics.ts';

test.each([
  ['site/#', ['site/a/status'], ['site/{level2}/{level3+}', 'site/#']],
  ['site/#', ['site/a/status', 'site/b'], ['site/{level2+}', 'site/#']],
  ['devices/+/up', ['devices/a/up'], ['devices/{device}/up']],
  ['#', ['a'], ['{level1+}']],
  ['$share/g/site/#', ['site/a/b'], ['$share/g/site/{level2}/{level3+}', '$share/g/site/#']],
])('%s with the samples %j becomes %j', (filter, samples, filters) => {
  expect(nameWildcards(filter, samples).filters).toEqual(filters);
});

test('the named filters match the same topics as the given one, whatever the samples', () => {
  const levels = (minLength, ...words) => fc.array(fc.constantFrom(...words), { minLength, maxLength: 4 });
  const topic = levels(1, 'a', 'b').map((parts) => parts.join('/'));
  const filter = fc
    .tuple(levels(0, 'a', '+'), fc.constantFrom('#', '+'))
    .map((parts) => parts.flat().join('/'));
  const matches = (pattern, text) => parseTopic(pattern).pattern.match(text) !== undefined;
  const property = fc.property(filter, fc.array(topic), topic, (given, seen, later) => {
    const samples = seen.filter((sample) => matches(given, sample));
    const { filters } = nameWildcards(given, samples);
    expect(filters.some((named) => matches(named, later))).toBe(matches(given, later));
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
