import fc from 'fast-check';
import { expect, it } from 'vitest';
import { assignPartitions } from '../../../connectors/kafka/group/assignor.ts';

const view = (name, partitions, preexisting = partitions) => ({ name, id: '', partitions, preexisting });

it('gives every partition that any member knows to exactly one member that reads its topic', () => {
  const topic = fc.tuple(fc.constantFrom('a', 'b', 'c'), fc.integer({ min: 1, max: 9 }));
  const members = fc.array(fc.uniqueArray(topic, { selector: ([name]) => name }), { minLength: 1 });
  const property = fc.property(members, (lists) => {
    const shares = assignPartitions(
      lists.map((list) => ({ metadata: '', topics: list.map((pair) => view(...pair)) })),
    );
    const known = lists.flat().flatMap(([name, count]) => Array.from({ length: count }, (_, n) => name + n));
    const given = shares.flatMap(({ logs }) => logs.map(({ topic, partition }) => topic + partition));
    expect(given.toSorted()).toEqual([...new Set(known)].toSorted());
    for (const [member, { logs }] of shares.entries()) {
      for (const { topic } of logs) expect(new Map(lists[member]).has(topic)).toBe(true);
    }
  });
  fc.assert(property, { seed: 7 });
});

it('evens out the load across topics', () => {
  const member = { metadata: '', topics: ['a', 'b', 'c', 'd'].map((name) => view(name, 1)) };
  expect(assignPartitions([member, member]).map(({ logs }) => logs.length)).toEqual([2, 2]);
});

it('tells a younger member that its partition appeared while an older one was running', () => {
  const [older, younger] = assignPartitions([
    { metadata: 'old', topics: [view('a', 2, 1)] },
    { metadata: 'young', topics: [view('a', 2)] },
  ]);
  expect(older.logs).toEqual([{ topic: 'a', partition: 0, isNew: false }]);
  expect(younger).toMatchObject({
    logs: [{ topic: 'a', partition: 1, isNew: true }],
    peers: ['old', 'young'],
  });
});

it('gives a single reader every partition, and keeps the one that read last', () => {
  const member = (ownedIn, names = ['a', 'b']) => ({
    metadata: '',
    singleReader: true,
    ownedIn,
    topics: names.map((name) => view(name, 2)),
  });
  const counts = (...members) => assignPartitions(members).map(({ logs }) => logs.length);
  expect(counts(member(), member())).toEqual([4, 0]);
  expect(counts(member(), member(3), member(2))).toEqual([0, 4, 0]);
  expect(counts(member(3, ['a']), member())).toEqual([0, 4]);
  expect(assignPartitions([member(3, ['a']), member(undefined, ['b'])])[1]).toMatchObject({
    logs: [],
    unread: ['b'],
  });
});
