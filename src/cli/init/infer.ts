// Works a pipeline out from sample messages. Each guess is tried on them with the real formats and mapping.
import type { Plan } from '../../config/plan.ts';
import type { SchemaField } from '../../core/format.ts';
import { bytesOf, type Message, type Span } from '../../core/message.ts';
import { columnsOf } from '../../pipeline/target.ts';
import { legalName, takeName } from '../../table/names.ts';
import { tryMapping } from '../try-mapping.ts';
import { guessColumns } from './columns.ts';
import { type Draft, type DraftColumn, draftColumn } from './draft.ts';
import { hasRegistryFrame, isFields, isText, readRecords, unwrap } from './records.ts';
import { nameWildcards } from './topics.ts';

/** Loads a draft as `run` would load the printed config. */
export type Planner = (draft: Draft) => Promise<Plan>;

type Block = Record<string, unknown>;

const ID_NAME = /(^|_)(id|key|uuid|serial|symbol|device|sensor|sku)$|[a-z]I[Dd]$/;
/** A format that reads this share of the samples is right, and the rest are bad messages. */
const MOST = 0.9;

/** Stands in for the columns while only the source or a format is needed. */
export const PLACEHOLDER: DraftColumn = {
  name: 'topic',
  from: [{ root: 'topic', steps: [] }],
  typings: [{ type: 'string' }],
};

export class Inference {
  constructor(
    private readonly draft: Draft,
    private readonly messages: readonly Message[],
    private readonly plan: Planner,
    private readonly registry: Block | undefined,
  ) {}

  async run(): Promise<void> {
    const { draft } = this;
    const valueColumns = await this.valueColumns();
    const identity = [...this.topicColumns(), ...(await this.keyColumns())];
    const isChangeLog =
      draft.value.envelope === 'debezium' || this.messages.some(({ value }) => value === null);
    // A change event's key repeats fields of its row, and is all that a tombstone has.
    const repeats = (column: DraftColumn): boolean =>
      draft.value.envelope === 'debezium' && identity.some(({ name }) => name === column.name);
    draft.columns = withUniqueNames([...identity, ...valueColumns.filter((column) => !repeats(column))]);
    const identityNames = draft.columns.slice(0, identity.length).map(({ name }) => name);
    const idLike = draft.columns.filter(({ name }) => ID_NAME.test(name)).map(({ name }) => name);
    draft.likelyKeys = [identityNames, idLike.slice(0, 1)].find(({ length }) => length > 0);
    if (isChangeLog && identity.length > 0) draft.keys = identityNames;
    else if (draft.value.envelope === 'debezium') {
      const op: DraftColumn = { ...PLACEHOLDER, name: 'op', from: [{ root: 'envelope', steps: ['op'] }] };
      draft.columns = withUniqueNames([...draft.columns, op]);
    }
    await this.settleTypes();
  }

  private payloads(part: 'key' | 'value'): Span[] {
    return this.messages.flatMap((message) => message[part] ?? []);
  }

  /** The first of the formats that reads most samples, with what it read. */
  private async firstThatReads(
    part: 'key' | 'value',
    formats: readonly Block[],
  ): Promise<[Block, unknown[]] | undefined> {
    for (const block of formats) {
      const { mapping } = await this.plan({ ...this.draft, [part]: block, columns: [PLACEHOLDER] });
      const read = readRecords(mapping[part], this.messages, part);
      if (read.length > MOST * this.payloads(part).length) return [block, read.flat()];
    }
    return undefined;
  }

  private async valueColumns(): Promise<DraftColumn[]> {
    const { draft } = this;
    const payloads = this.payloads('value');
    const formats = [{ format: 'json' }, { format: 'ndjson' }, { format: 'json', framing: 'registry' }];
    const found = await this.firstThatReads('value', [...formats, { format: 'avro', framing: 'container' }]);
    if (!found && payloads.every(hasRegistryFrame)) return this.schemaColumns();
    const fallbacks = payloads.some(isText) ? [{ format: 'json_or_text' }] : [];
    const [block, read] = found ??
      (await this.firstThatReads('value', fallbacks)) ?? [{ format: 'bytes' }, payloads.map(bytesOf)];
    const { envelope, records, schema } = unwrap(read);
    draft.value = { ...block, envelope };
    if (!records.every(Array.isArray)) return guessColumns(records, { root: 'value', steps: [] }, schema);
    draft.explode = 'value';
    return guessColumns(records.flat(), { root: 'item', steps: [] });
  }

  private async schemaColumns(): Promise<DraftColumn[]> {
    const { draft, registry } = this;
    if (!registry) throw new Error("the messages carry a schema registry's ids; pass --registry URL");
    const [format, fields] = await this.describe('value');
    const names = fields.map(({ name }) => name);
    const envelope = ['before', 'after', 'op'].every((name) => names.includes(name)) ? 'debezium' : undefined;
    draft.value = { format, registry, envelope };
    const columns = await columnsOf(await this.plan({ ...draft, columns: [] }));
    return columns.filter(({ from }) => from[0].root === 'value').map(draftColumn);
  }

  /** Asks the registry as Avro, then as Protobuf. */
  private async describe(part: 'key' | 'value'): Promise<[string, SchemaField[]]> {
    const describeAs = async (format: string): Promise<[string, SchemaField[]]> => {
      const block = { format, registry: this.registry };
      const { mapping, source } = await this.plan({ ...this.draft, [part]: block, columns: [PLACEHOLDER] });
      return [format, (await mapping[part].describe?.(source.topics ?? [])) ?? []];
    };
    return describeAs('avro').catch((error: unknown) =>
      describeAs('protobuf').catch(() => Promise.reject(error)),
    );
  }

  private topicColumns(): DraftColumn[] {
    const { draft } = this;
    const topics = this.messages.map(({ topic }) => topic);
    if (draft.source.type !== 'mqtt') return new Set(topics).size > 1 ? [PLACEHOLDER] : [];
    const { filter, captures, remark } = nameWildcards(String(draft.source.topics), topics);
    draft.source = { ...draft.source, topics: [filter] };
    draft.sourceRemark = remark;
    return captures.map((name) => ({ ...PLACEHOLDER, name, from: [{ root: 'topic', steps: [name] }] }));
  }

  private async keyColumns(): Promise<DraftColumn[]> {
    const keys = this.payloads('key');
    const root = { root: 'key', steps: [] } as const;
    if (keys.length === 0) return [];
    if (this.registry && keys.every(hasRegistryFrame)) {
      const [format, fields] = await this.describe('key');
      this.draft.key = { format, registry: this.registry };
      const leaves = fields.flatMap((field) => ('type' in field ? [field] : []));
      if (leaves.length === 0) return guessColumns([''], root);
      return leaves.map(({ name, type }) =>
        draftColumn({ name: legalName(name), type, from: [{ ...root, steps: [name] }] }),
      );
    }
    if (!keys.every(isText)) return [];
    const [block, read = []] = (await this.firstThatReads('key', [{ format: 'json' }])) ?? [];
    if (!block || !read.every(isFields)) return guessColumns([''], root);
    this.draft.key = block;
    const { records, schema } = this.draft.value.envelope
      ? unwrap(read)
      : { records: read, schema: undefined };
    return guessColumns(records, root, schema);
  }

  /** Gives each column that rejects a sample its next type, until none does. */
  private async settleTypes(): Promise<void> {
    for (let changed = true; changed; ) {
      const { mapping } = await this.plan(this.draft);
      const blamed = new Set(
        (await tryMapping(mapping, this.messages)).map(({ rejection }) => rejection?.column),
      );
      const isKey = ({ name }: DraftColumn): boolean => this.draft.keys?.includes(name) ?? false;
      const failing = this.draft.columns.filter(
        (column) => blamed.has(column.name) && column.typings.length > 1 && !isKey(column),
      );
      for (const column of failing) column.typings = column.typings.slice(1);
      changed = failing.length > 0;
    }
  }
}

function withUniqueNames(columns: readonly DraftColumn[]): DraftColumn[] {
  const taken = new Set(['KafkaTopic', 'KafkaPartition', 'KafkaOffset']);
  return columns.map((column) => ({ ...column, name: takeName(column.name, taken) }));
}
