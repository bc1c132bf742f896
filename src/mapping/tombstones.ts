// An empty payload says that one topic has no value. That removes a row only if no other topic fills it.
import type { Path } from './path.ts';
import type { MappingSpec } from './spec.ts';

const CAPTURE = /^\{(\w+)\+?\}$/;

/** Whether a message with no value deletes its row, where no `when` or `delete_when` names it. */
export function tombstoneDeletes(spec: MappingSpec): boolean {
  return spec.tombstones ? spec.tombstones === 'delete' : hasOneTopicPerRow(spec);
}

/** Whether `where` lets only one topic in, or the topic is a part of the key. */
export function keepsTopicsApart({ table, columns, where = [] }: MappingSpec): boolean {
  const isTopic = ({ root, steps }: Path): boolean => root === 'topic' && steps.length === 0;
  return (
    columns.some(({ name, from }) => table.keys.includes(name) && from.some(isTopic)) ||
    where.some(({ path, test }) => isTopic(path) && test.eq?.length === 1)
  );
}

function hasOneTopicPerRow(spec: MappingSpec): boolean {
  if (keepsTopicsApart(spec)) return true;
  const { table, columns, where = [], topicPatterns = [] } = spec;
  const keyPaths = columns.flatMap(({ name, from }) => (table.keys.includes(name) ? from : []));
  const keyCaptures: unknown[] = keyPaths.filter(({ root }) => root === 'topic').map(({ steps }) => steps[0]);

  const isKey = (level: string): boolean => keyCaptures.includes(CAPTURE.exec(level)?.[1]);
  const isFixed = (level: string): boolean => {
    const name = CAPTURE.exec(level)?.[1];
    if (name === undefined) return level !== '+' && level !== '#';
    const pins = where.filter(({ path }) => path.root === 'topic' && path.steps[0] === name);
    return isKey(level) || pins.some(({ test }) => test.eq?.length === 1);
  };
  // Without a merge, the levels before the key only tell where its one topic is, as in plant/{site}/{device}.
  const variants = topicPatterns
    .filter((levels) => levels.some(isKey))
    .map((levels) => (table.update === 'merge' ? levels : levels.slice(levels.findLastIndex(isKey) + 1)));
  return variants.every((levels) => levels.every(isFixed) && levels.join('/') === variants[0].join('/'));
}
