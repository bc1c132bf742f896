// Works a pipeline out from sample messages. Each guess is tried on them with the real formats and mapping.
import type { Plan } from '../../config/plan.ts';
import type { SchemaField } from '../../core/format.ts';
import type { Message, Span } from '../../core/message.ts';
import { columnsOf } from '../../pipeline/target.ts';
import { legalName, takeName } from '../../table/names.ts';
import { positionNames } from '../../table/position-columns.ts';
import { isText } from '../samples.ts';
import { type Outcome, tryMapping } from '../try-mapping.ts';
import { guessColumns } from './columns.ts';
import { type Draft, type DraftColumn, draftColumn } from './draft.ts';
import { hasRegistryFrame, isFields, isNested, readRecords, unwrap } from './records.ts';
import { isTuples, MOST } from './shapes.ts';
import { nameWildcards } from './topics.ts';

/** Loads a draft as `run` would load the printed config. */
export type Planner = (draft: Draft) => Promise<Plan>;

type Block = Record<string, unknown>;

interface Reading {
  readonly block: Block;
  readonly records: readonly unknown[];
  /** Of the samples, from 0 to 1. */
  readonly share: number;
}

const ID_NAME = /(^|_)(id|key|uuid|serial|symbol|device|sensor|sku)$|[a-z]I[Dd]$/;
const RECORD_FORMATS: readonly Block[] = [
  { format: 'json' },
  { format: 'ndjson' },
  { format: 'json', framing: 'registry' },
  { format: 'avro', framing: 'container' },
];
const TEXT_FORMATS: readonly Block[] = [{ format: 'json_or_text' }, { format: 'text' }];
const EVENT_ATTRIBUTES: readonly DraftColumn[] = ['id', 'type', 'source', 'time'].map((attribute) => ({
  name: `event_${attribute}`,
  from: [{ root: 'envelope', steps: [attribute] }],
  typings: attribute === 'time' ? [{ type: 'instant' }, { type: 'string' }] : [{ type: 'string' }],
}));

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

  /** Completes the draft, and gives what it makes of each sample. */
  async run(): Promise<Outcome[]> {
    const { draft } = this;
    const valueColumns = await this.valueColumns();
    const identity = [...this.topicColumns(), ...(await this.keyColumns())];
    const isChangeLog =
      draft.value.envelope === 'debezium' || this.messages.some(({ value }) => value === null);
    // A change event's key repeats fields of its row, and is all that a tombstone has.
    const repeats = (column: DraftColumn): boolean =>
      draft.value.envelope === 'debezium' && identity.some(({ name }) => name === column.name);
    draft.columns = withUniqueNames([...identity, ...valueColumns.filter((column) => !repeats(column))]);
    // Beside the whole topic, its levels add nothing to a key, and a short topic lacks them.
    const isLevel = ({ from }: DraftColumn): boolean => from[0].root === 'topic' && from[0].steps.length > 0;
    const identityNames = draft.columns
      .slice(0, identity.length)
      .filter((column) => identity[0] !== PLACEHOLDER || !isLevel(column))
      .map(({ name }) => name);
    const idLike = draft.columns.filter(({ name }) => ID_NAME.test(name)).map(({ name }) => name);
    draft.likelyKeys = [identityNames, idLike.slice(0, 1)].find(({ length }) => length > 0);
    if (isChangeLog && identity.length > 0) draft.keys = identityNames;
    else if (draft.value.envelope === 'debezium') {
      const op: DraftColumn = { ...PLACEHOLDER, name: 'op', from: [{ root: 'envelope', steps: ['op'] }] };
      draft.columns = withUniqueNames([...draft.columns, op]);
    }
    await this.settleTypes();
    this.addBrokerTime();
    return this.settleTypes();
  }

  /** Rows from Kafka with no time of their own get the record's, since `meta.received` would move in a restore. */
  private addBrokerTime(): void {
    const { draft } = this;
    const hasTime = draft.columns.some(({ typings }) => typings[0].type === 'instant');
    if (hasTime || draft.source.type !== 'kafka' || !this.messages.some(({ timestamp }) => timestamp)) return;
    const time: DraftColumn = {
      name: 'timestamp',
      from: [{ root: 'meta', steps: ['timestamp'] }],
      typings: [
        { type: 'instant', remark: "Kafka's time, which unlike meta.received stays the same in a restore" },
      ],
    };
    draft.columns = withUniqueNames([...draft.columns, time]);
  }

  private payloads(part: 'key' | 'value'): Span[] {
    return this.messages.flatMap((message) => message[part] ?? []);
  }

  /** The format that reads the most samples, or the first of several. */
  private async bestReading(part: 'key' | 'value', formats: readonly Block[]): Promise<Reading> {
    let best: Reading = { block: formats[0], records: [], share: 0 };
    for (const block of formats) {
      const { mapping } = await this.plan({ ...this.draft, [part]: block, columns: [PLACEHOLDER] });
      const read = readRecords(mapping[part], this.messages, part);
      const share = read.length / this.payloads(part).length;
      if (share > best.share) best = { block, records: read.flat(), share };
      if (share === 1) break;
    }
    return best;
  }

  private async valueColumns(): Promise<DraftColumn[]> {
    const { draft } = this;
    const payloads = this.payloads('value');
    let reading = await this.bestReading('value', RECORD_FORMATS);
    // Beside records, what does not parse is a bad message. Beside bare numbers, it is a bare word.
    if (reading.share < (reading.records.some(isNested) ? MOST : 1)) {
      if (payloads.filter(hasRegistryFrame).length >= MOST * payloads.length) return this.schemaColumns();
      const isMostlyText = payloads.filter(isText).length >= MOST * payloads.length;
      reading = await this.bestReading('value', isMostlyText ? TEXT_FORMATS : [{ format: 'bytes' }]);
      draft.valueRemark = 'not every sample is valid JSON';
    }
    const { envelope, records, schema } = unwrap(reading.records);
    draft.value = { ...reading.block, envelope };
    const lists = records.filter(Array.isArray);
    if (lists.length <= MOST * records.length || isTuples(lists)) {
      const attributes = envelope === 'cloudevents' ? EVENT_ATTRIBUTES : [];
      return [...guessColumns(records, { root: 'value', steps: [] }, schema), ...attributes];
    }
    draft.explode = 'value';
    return guessColumns(lists.flat(), { root: 'item', steps: [] });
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
    const { filters, captures } = nameWildcards(String(draft.source.topics), topics);
    draft.source = { ...draft.source, topics: filters };
    const columns = captures.map(
      (name): DraftColumn => ({ ...PLACEHOLDER, name, from: [{ root: 'topic', steps: [name] }] }),
    );
    if (filters.length === 1) return columns;
    draft.sourceRemark = 'the second filter takes topics with fewer levels than the samples had';
    return [PLACEHOLDER, ...columns];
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
    const { block, records: read, share } = await this.bestReading('key', [{ format: 'json' }]);
    if (share < MOST || !read.every(isFields)) return guessColumns([''], root);
    this.draft.key = block;
    const { records, schema } = this.draft.value.envelope
      ? unwrap(read)
      : { records: read, schema: undefined };
    return guessColumns(records, root, schema);
  }

  /** Gives each column that rejects a sample its next type, until none does. */
  private async settleTypes(): Promise<Outcome[]> {
    for (;;) {
      const { mapping } = await this.plan(this.draft);
      const outcomes = await tryMapping(mapping, this.messages);
      const blamed = new Set(outcomes.map(({ rejection }) => rejection?.column));
      const isKey = ({ name }: DraftColumn): boolean => this.draft.keys?.includes(name) ?? false;
      const failing = this.draft.columns.filter(
        (column) => blamed.has(column.name) && column.typings.length > 1 && !isKey(column),
      );
      if (failing.length === 0) return outcomes;
      for (const column of failing) column.typings = column.typings.slice(1);
    }
  }
}

function withUniqueNames(columns: readonly DraftColumn[]): DraftColumn[] {
  const taken = new Set(positionNames('Kafka'));
  return columns.map((column) => ({ ...column, name: takeName(column.name, taken) }));
}
