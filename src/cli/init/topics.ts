// Names the wildcards of an MQTT filter, so that their levels can become columns.
import { legalName } from '../../table/names.ts';

export interface NamedFilter {
  readonly filter: string;
  readonly captures: readonly string[];
  readonly remark?: string;
}

export function nameWildcards(filter: string, topics: readonly string[]): NamedFilter {
  const written = filter.split('/');
  const samples = [...new Set(topics)].map((topic) => topic.split('/'));
  const depth = samples[0]?.length ?? 0;
  const isNarrowed =
    written.at(-1) === '#' && depth >= written.length && samples.every(({ length }) => length === depth);
  const levels = isNarrowed
    ? [...written.slice(0, -1), ...Array<string>(depth - written.length + 1).fill('+')]
    : written;

  const captures: string[] = [];
  const named = levels.map((level, index) => {
    if (level !== '+' && level !== '#') return level;
    const parent = levels[index - 1];
    const name =
      level === '+' && /^[a-z]+s$/i.test(parent ?? '') ? legalName(parent.slice(0, -1)) : `level${index + 1}`;
    captures.push(captures.includes(name) ? `${name}${index + 1}` : name);
    return `{${captures.at(-1)}${level === '#' ? '+' : ''}}`;
  });
  const remark = isNarrowed
    ? `every sample's topic had ${depth} levels; end a filter in {name+} to take any depth`
    : undefined;
  return { filter: named.join('/'), captures, remark };
}
