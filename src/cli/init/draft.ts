import { Document, isCollection, isNode, visit } from 'yaml';
import { typeText } from '../../core/types.ts';
import type { ColumnOptions } from '../../mapping/options.ts';
import { type Path, pathText } from '../../mapping/path.ts';
import { printable } from '../../telemetry/safe-text.ts';

/** One way to type a column. */
export interface Typing {
  readonly type: string;
  readonly format?: string;
  readonly remark?: string;
}

export interface DraftColumn {
  readonly name: string;
  readonly from: readonly Path[];
  /** Best first. One that rejects a sample gives way to the next. */
  typings: readonly Typing[];
}

/** A pipeline as `init` has worked it out so far. */
export interface Draft {
  readonly name: string;
  source: Record<string, unknown>;
  sourceRemark?: string;
  key?: Record<string, unknown>;
  value: Record<string, unknown>;
  valueRemark?: string;
  explode?: string;
  /** Makes the table keyed. */
  keys?: readonly string[];
  likelyKeys?: readonly string[];
  columns: DraftColumn[];
}

export function draftColumn({ name, type, from }: ColumnOptions): DraftColumn {
  return { name, from, typings: [{ type: typeText(type) }] };
}

/** Text from messages must not be taken for a variable when the config is read. */
function literal(text: string): string {
  return text.replaceAll('${', '$$${');
}

function columnEntry({ name, from, typings: [{ type, format }] }: DraftColumn): [string, unknown] {
  const paths = from.map((path) => literal(pathText(path)));
  if (!format && paths.join() === `value.${name}`) return [name, type];
  return [name, { type, from: paths.length === 1 ? paths[0] : paths, format }];
}

export function renderDraft(draft: Draft): string {
  const { name, source, key, value, explode, keys, columns } = draft;
  const pipeline = {
    source,
    key,
    value,
    explode,
    table: keys ? { kind: 'keyed', keys } : { kind: 'append' },
    columns: columns.length > 0 ? new Map(columns.map(columnEntry)) : undefined,
  };
  const deephaven = {
    url: `\${DEEPHAVEN_URL:-grpc://localhost:10000}`,
    auth: { psk: `\${DEEPHAVEN_PSK:-}` },
  };
  const document = new Document(
    { deephaven, pipelines: { [name]: pipeline } },
    { aliasDuplicateObjects: false },
  );
  document.commentBefore =
    ' Save this as connector.yaml. Try it with `dh-bridge preview`, then start it with `dh-bridge run`.';

  const inline = (path: readonly string[], remark?: string): void => {
    const node = document.getIn(path, true);
    if (isCollection(node)) node.flow = true;
    if (isNode(node) && remark) node.comment = ` ${remark}`;
  };
  const inPipeline = (...path: string[]): string[] => ['pipelines', name, ...path];
  inline(['deephaven', 'auth'], 'with no key, the bridge logs in anonymously');
  inline(inPipeline('source', 'type'), draft.sourceRemark);
  inline(inPipeline('key'));
  inline(inPipeline('value'), draft.valueRemark);
  inline(inPipeline('explode'), 'a row for each element');
  inline(inPipeline('table'), tableRemark(draft));
  for (const column of columns) inline(inPipeline('columns', column.name), column.typings[0].remark);
  const columnsNode = document.getIn(inPipeline('columns'), true);
  if (isNode(columnsNode) && columns.some(({ typings }) => typings[0].type === 'long'))
    columnsNode.commentBefore = ' A long refuses 1.5; write double where fractions can come.';
  visit(document, {
    Seq(_key, list): void {
      list.flow = true;
    },
    // Only double quotes can escape a control character.
    Scalar(_key, scalar): void {
      if (typeof scalar.value === 'string' && printable(scalar.value) !== scalar.value)
        scalar.type = 'QUOTE_DOUBLE';
    },
  });
  return document.toString({ lineWidth: 0, doubleQuotedAsJSON: true });
}

function tableRemark({ keys, likelyKeys }: Draft): string {
  if (keys) return 'one row for each key, as the messages include deletes or changes';
  const keyed = `{ kind: keyed, keys: [${likelyKeys?.join(', ') ?? 'COLUMN'}] }`;
  return `keeps every row; for the latest row of each key, write ${keyed}`;
}
