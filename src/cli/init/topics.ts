// Names the wildcards of an MQTT filter, so that their levels can become columns.
import { legalName } from '../../table/names.ts';

export interface NamedFilter {
  /** Together they match exactly what the given filter does. */
  readonly filters: readonly string[];
  readonly captures: readonly string[];
}

export function nameWildcards(filter: string, topics: readonly string[]): NamedFilter {
  const [, prefix, rest] = /^(\$share\/[^/]+\/|\$(?:queue|q|exclusive)\/|)(.*)$/s.exec(filter) ?? [];
  const written = rest.split('/');
  const stem = written.slice(0, -1);
  // A # becomes a level for each that all samples have, and the last of them takes any deeper ones.
  const depth = topics.length > 0 ? Math.min(...topics.map((topic) => topic.split('/').length)) : 0;
  const isOpen = written.at(-1) === '#';
  const levels = isOpen
    ? [...stem, ...Array<string>(Math.max(depth - written.length, 0)).fill('+'), '#']
    : written;

  const captures: string[] = [];
  const named = levels.map((level, index) => {
    if (level !== '+' && level !== '#') return level;
    const parent = levels[index - 1];
    const name = /^[a-z]+s$/i.test(parent ?? '') ? legalName(parent.slice(0, -1)) : `level${index + 1}`;
    captures.push(captures.includes(name) ? `${name}${index + 1}` : name);
    return `{${captures.at(-1)}${level === '#' ? '+' : ''}}`;
  });
  const shorter = isOpen && levels.length > 1 ? [[...named.slice(0, stem.length), '#']] : [];
  return { filters: [named, ...shorter].map((pattern) => prefix + pattern.join('/')), captures };
}
