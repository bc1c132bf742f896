import fc from 'fast-check';
import { expect, test } from 'vitest';
import { TopicMatcher } from '../../../connectors/common/topic-matcher.ts';
import { findOverlap, mqttPattern, parseTopic, widestTopics } from '../../../connectors/mqtt/topics.ts';

test.each([
  ['plant/{site}/{device}', 'plant/north/pump', { site: 'north', device: 'pump' }],
  ['plant/{site}/{device}', 'plant/north', undefined],
  ['plant/{site}/{device}', 'plant/north/pump/1', undefined],
  ['plant/{site}/x', 'plant//x', { site: '' }],
  ['z/{device+}/availability', 'z/hall/lamp/availability', { device: 'hall/lamp' }],
  ['z/{device+}', 'z', undefined],
  ['plant/#', 'plant', {}],
  ['plant/#', 'plants', undefined],
  ['#', '/a\nb', {}],
  ['a.b/(x)/+', 'a.b/(x)/ü', {}],
  ['a.b', 'axb', undefined],
])('%s on %s', (pattern, topic, captures) => {
  expect(mqttPattern(pattern).match(topic)).toEqual(captures);
});

test.each([
  ['plant/{site}/#', '', 'plant/+/#'],
  ['z/{device+}/availability', '', 'z/#'],
  ['$share/workers/a/{b}', '$share/workers/', 'a/+'],
  ['$exclusive/a/{b}', '$exclusive/', 'a/+'],
])('%s is subscribed to as %s%s', (written, prefix, filter) => {
  expect(parseTopic(written)).toMatchObject({ prefix, filter });
});

test.each([
  ['a/#/b', /only at its end/],
  ['a/b+', /whole level/],
  ['a/x{b}', /a capture is a whole level/],
  ['{a}/{a}', /twice/],
  ['{a+}/{b+}', /only one/],
  ['$share/group', /GROUP\/FILTER/],
])('%s is refused', (written, problem) => {
  expect(() => parseTopic(written)).toThrow(problem);
});

test('the filters subscribed to bring every topic, and each once unless an overlap is found', () => {
  const path = (...levels) => fc.array(fc.constantFrom(...levels), { minLength: 1, maxLength: 3 });
  const filter = fc
    .tuple(path('a', 'b', '+'), fc.constantFrom([], ['#']))
    .map((parts) => parts.flat().join('/'));
  const property = fc.property(fc.array(filter, { maxLength: 4 }), path('a', 'b', 'c'), (filters, levels) => {
    const topics = filters.map(parseTopic);
    const matching = (some) => some.filter(({ pattern }) => pattern.match(levels.join('/'))).length;
    const widest = widestTopics(topics);
    expect(matching(widest) > 0).toBe(matching(topics) > 0);
    if (!findOverlap(widest)) expect(matching(widest)).toBeLessThan(2);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test('# does not stand in for $SYS', () => {
  expect(widestTopics(['#', '$SYS/a', 'b'].map(parseTopic)).map(({ filter }) => filter)).toEqual([
    '#',
    '$SYS/a',
  ]);
});

test('captures are remembered, but not without bound', () => {
  const matcher = new TopicMatcher([mqttPattern('a/{id}')], [mqttPattern('a/hidden')]);
  const first = matcher.match('a/1');
  expect([matcher.match('a/1') === first, matcher.match('a/hidden'), matcher.match('b')]).toEqual([
    true,
    null,
    null,
  ]);
  for (let id = 0; id < 1000; id++) matcher.match(`a/${id}`.padEnd(10_000));
  expect(matcher.match('a/1')).not.toBe(first);
  expect(matcher.match('a/1')).toEqual({ id: '1' });
});
