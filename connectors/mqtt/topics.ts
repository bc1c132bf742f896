import { type Level, TopicPattern, type TopicSyntax } from '../common/topic-pattern.ts';

/** An entry of `topics`. */
export interface Topic {
  readonly pattern: TopicPattern;
  /** What the broker is asked for. It may match more than the pattern does. */
  readonly filter: string;
  /** What precedes the filter in the subscription and not in a message's topic, such as `$share/GROUP/`. */
  readonly prefix: string;
}

// All but $share are EMQX's.
const PREFIX = /^\$(share\/[^/+#{}]+|queue|q|exclusive)\/(?=.)/;

const SYNTAX: TopicSyntax = {
  separator: '/',
  oneLevel: '+',
  problem(levels): string | undefined {
    const mixed = levels.find((level) => level.kind === 'literal' && /[+#]/.test(level.text));
    if (mixed) return `has "${mixed.text}", but + and # must each be a whole level`;
    if (levels.slice(0, -1).some((level) => level.kind === 'any')) {
      return 'may have # only at its end; {name+} matches several levels anywhere';
    }
    return levels.filter(spansLevels).length > 1 ? 'may have only one # or {name+}' : undefined;
  },
};

function spansLevels(level: Level): boolean {
  return level.kind === 'some' || level.kind === 'any';
}

export function mqttPattern(written: string): TopicPattern {
  return new TopicPattern(written, SYNTAX);
}

export function parseTopic(written: string): Topic {
  const prefix = PREFIX.exec(written)?.[0] ?? '';
  if (!prefix && written.startsWith('$share/')) throw new Error('must be written $share/GROUP/FILTER');
  const pattern = mqttPattern(written.slice(prefix.length));
  const levels = pattern.levels.map((level) => (level.kind === 'literal' ? level.text : '+'));
  const wide = pattern.levels.findIndex(spansLevels);
  return { pattern, prefix, filter: (wide < 0 ? levels : [...levels.slice(0, wide), '#']).join('/') };
}

export function subscriptionOf(topic: Topic): string {
  return topic.prefix + topic.filter;
}

export function isShared(subscription: string): boolean {
  return PREFIX.test(subscription) && !subscription.startsWith('$exclusive/');
}

export function filterMatches(subscription: string, topic: string): boolean {
  return compare(subscription.replace(PREFIX, ''), topic) === 'covers';
}

/** `$queue/FILTER` is a shared subscription, but from EMQX 6.1.1 on it is read as `$queue/NAME/FILTER`. */
export function namedQueuePatterns(topics: readonly Topic[]): TopicPattern[] {
  return topics
    .filter(({ prefix, pattern }) => prefix === '$queue/' && pattern.levels[0].kind === 'literal')
    .map(({ pattern }) => mqttPattern(pattern.text.split('/').slice(1).join('/') || '#'));
}

/** Leaves out each topic whose filter another one covers, since a broker may send a copy for each filter. */
export function widestTopics(topics: readonly Topic[]): Topic[] {
  const covers = (wide: Topic, narrow: Topic): boolean =>
    wide.prefix === narrow.prefix && compare(wide.filter, narrow.filter) === 'covers';
  return topics.filter(
    (topic, index) =>
      !topics.some((other, at) => covers(other, topic) && (at < index || !covers(topic, other))),
  );
}

/** The first two of these that one message could match. */
export function findOverlap(topics: readonly Topic[]): [Topic, Topic] | undefined {
  for (const [index, topic] of topics.entries()) {
    const other = topics.slice(index + 1).find(({ filter }) => compare(topic.filter, filter) !== 'apart');
    if (other) return [topic, other];
  }
  return undefined;
}

function compare(first: string, second: string): 'covers' | 'overlaps' | 'apart' {
  // A wildcard never matches a leading $.
  if (first.startsWith('$') !== second.startsWith('$')) return 'apart';
  const ours = first.split('/');
  const theirs = second.split('/');
  let relation: 'covers' | 'overlaps' = 'covers';
  for (let depth = 0; depth < Math.max(ours.length, theirs.length); depth++) {
    if (ours[depth] === '#') break;
    if (theirs[depth] === '#') return 'overlaps';
    if (ours[depth] === undefined || theirs[depth] === undefined) return 'apart';
    if (ours[depth] === '+' || ours[depth] === theirs[depth]) continue;
    if (theirs[depth] !== '+') return 'apart';
    relation = 'overlaps';
  }
  return relation;
}
