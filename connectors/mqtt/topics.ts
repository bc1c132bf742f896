import { type Level, TopicPattern, type TopicSyntax } from '../common/topic-pattern.ts';

/** An entry of `topics`. */
export interface Topic {
  readonly pattern: TopicPattern;
  /** What the broker is asked for. It may match more than the pattern does. */
  readonly filter: string;
  /** `$share/GROUP/` for a shared subscription, otherwise empty. */
  readonly sharePrefix: string;
}

const SHARE_PREFIX = /^(\$share\/[^/+#{}]+|\$queue)\/(?=.)/;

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
  const sharePrefix = SHARE_PREFIX.exec(written)?.[0] ?? '';
  if (!sharePrefix && written.startsWith('$share/')) throw new Error('must be written $share/GROUP/FILTER');
  const pattern = mqttPattern(written.slice(sharePrefix.length));
  const levels = pattern.levels.map((level) => (level.kind === 'literal' ? level.text : '+'));
  const wide = pattern.levels.findIndex(spansLevels);
  return { pattern, sharePrefix, filter: (wide < 0 ? levels : [...levels.slice(0, wide), '#']).join('/') };
}

/** Leaves out each topic whose filter another one covers, since a broker may send a copy for each filter. */
export function widestTopics(topics: readonly Topic[]): Topic[] {
  const covers = (wide: Topic, narrow: Topic): boolean =>
    wide.sharePrefix === narrow.sharePrefix && compare(wide.filter, narrow.filter) === 'covers';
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
