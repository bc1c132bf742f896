import { z } from 'zod';
import { BadMessage } from '../../core/errors.ts';
import { RegistryHttp } from './http.ts';
import type { RegistryOptions } from './options.ts';

/** A number, or a GUID. */
export type SchemaId = number | string;

interface SchemaText {
  /** The name by which another schema refers to this one. */
  readonly name: string;
  readonly text: string;
}

export interface RegisteredSchema {
  /** AVRO, PROTOBUF or JSON, where the registry says. */
  readonly type: string | undefined;
  readonly text: string;
  /** All that it refers to, directly or not, each after those that it needs. */
  readonly references: readonly SchemaText[];
  /** Such as `:.prod:`, or empty for the default context. */
  readonly context: string;
}

interface Entry {
  readonly type?: string;
  readonly text: string;
  readonly context?: string;
  readonly links: readonly Link[];
}

interface Link {
  readonly name: string;
  readonly label: string;
  read(): Promise<Entry | undefined>;
}

const MOST_REFERENCES = 1000;
/** What a registry may answer to a parameter or a path that it does not know. */
const UNSUPPORTED: readonly number[] = [400, 404, 405, 422, 501];
const FORBIDDEN = 403;
const version = z.union([z.number(), z.string()]);
const confluentEntry = z.object({
  schema: z.string(),
  subject: z.string().nullish(),
  schemaType: z.string().nullish(),
  references: z.array(z.object({ name: z.string(), subject: z.string(), version })).nullish(),
});
const confluentVersions = z.array(z.object({ subject: z.string() }));
const apicurioLinks = z.array(
  z.object({ name: z.string(), groupId: z.string().nullish(), artifactId: z.string(), version }),
);

/** Each lookup gives undefined for what the registry does not know, and rejects on an outage. */
export class RegistryClient {
  private readonly http: RegistryHttp;
  private readonly apicurioBase: string;

  constructor(options: RegistryOptions) {
    this.http = new RegistryHttp(options);
    this.apicurioBase = this.http.base.replace(/\/apis\/ccompat\/v\d+$/, '/apis/registry/v2');
  }

  /** Each context numbers its schemas by itself, and the subject tells the registry which context is meant. */
  async byId(id: SchemaId, subject: string): Promise<RegisteredSchema | undefined> {
    const { http } = this;
    const address = `${http.base}/schemas/${typeof id === 'number' ? 'ids' : 'guids'}/${id}`;
    const context = contextOf(subject);
    if (subject && typeof id === 'number') {
      const query = `?subject=${pathOf(subject)}`;
      const body = await http.get(address + query, UNSUPPORTED);
      if (body !== undefined) {
        const answer = this.parse(confluentEntry, body);
        if (!context && answer.references?.length)
          answer.subject ??= await this.subjectAt(`${address}/versions${query}`);
        return collect(this.confluentEntry(answer, subject));
      }
    }
    // The id may belong to another subject of the same context, as when subjects are named after records.
    const query = context && typeof id === 'number' ? `?subject=${pathOf(context)}` : '';
    return collect(await this.readConfluent(address + query, subject));
  }

  async newest(subject: string): Promise<RegisteredSchema | undefined> {
    return collect(await this.readVersion(subject, -1));
  }

  /** Apicurio's global ids are not the ids of its Confluent-compatible API. */
  async byGlobalId(id: SchemaId): Promise<RegisteredSchema | undefined> {
    // Apicurio takes a number beyond Java's long for a wrong path.
    if (!Number.isSafeInteger(id)) return undefined;
    return collect(await this.readApicurio(`${this.apicurioBase}/ids/globalIds/${id}`));
  }

  /** Confluent looks for a plain subject in every context, and its older releases do not say where they found it. */
  private async subjectAt(address: string): Promise<string | undefined> {
    const body = await this.http.get(address, [...UNSUPPORTED, FORBIDDEN]);
    return body && this.parse(confluentVersions, body).at(0)?.subject;
  }

  private readVersion(subject: string, version: string | number): Promise<Entry | undefined> {
    // A deleted version still serves the schemas that refer to it.
    const ending = version === -1 ? 'latest' : `${pathOf(version)}?deleted=true`;
    return this.readConfluent(`${this.http.base}/subjects/${pathOf(subject)}/versions/${ending}`, subject);
  }

  private async readConfluent(address: string, subject: string): Promise<Entry | undefined> {
    const body = await this.http.get(address);
    return body === undefined ? undefined : this.confluentEntry(this.parse(confluentEntry, body), subject);
  }

  private confluentEntry(answer: z.output<typeof confluentEntry>, askedSubject: string): Entry {
    const context = contextOf(answer.subject ?? askedSubject);
    const links = (answer.references ?? []).map(({ name, subject, version }) => ({
      name,
      label: `version ${version} of the subject ${inContext(context, subject)}`,
      read: () => this.readVersion(inContext(context, subject), version),
    }));
    return { type: answer.schemaType ?? undefined, text: answer.schema, context, links };
  }

  private async readApicurio(address: string): Promise<Entry | undefined> {
    const text = await this.http.get(address);
    if (text === undefined) return undefined;
    const references = this.parse(apicurioLinks, (await this.http.get(`${address}/references`)) ?? '[]');
    const links = references.map(({ name, groupId, artifactId, version }) => {
      const path = pathOf('groups', groupId ?? 'default', 'artifacts', artifactId, 'versions', version);
      return {
        name,
        label: `version ${version} of the artifact ${groupId ? `${groupId}/` : ''}${artifactId}`,
        read: () => this.readApicurio(`${this.apicurioBase}/${path}`),
      };
    });
    return { text, links };
  }

  private parse<Shape>(shape: z.ZodType<Shape>, body: string): Shape {
    try {
      return shape.parse(JSON.parse(body));
    } catch (error) {
      throw this.http.failure('answered with something other than a schema; check registry.url', error);
    }
  }
}

function contextOf(subject: string): string {
  return /^:\.[^:]*:/.exec(subject)?.[0] ?? '';
}

/** A subject that names a context keeps its own. */
export function inContext(context: string, subject: string): string {
  return contextOf(subject) ? subject : context + subject;
}

function pathOf(...parts: (string | number)[]): string {
  return parts.map((part) => encodeURIComponent(String(part).toWellFormed())).join('/');
}

async function collect(root: Entry | undefined): Promise<RegisteredSchema | undefined> {
  if (!root) return undefined;
  const references: SchemaText[] = [];
  const seen = new Set<string>();
  const follow = async ({ links }: Entry): Promise<void> => {
    for (const { name, label, read } of links) {
      if (seen.has(`${label} ${name}`)) continue;
      if (seen.add(`${label} ${name}`).size > MOST_REFERENCES) {
        throw new BadMessage(`the schema refers to more than ${MOST_REFERENCES} others`);
      }
      const entry = await read();
      if (!entry) throw new BadMessage(`the schema refers to ${label}, which the registry does not have`);
      await follow(entry);
      references.push({ name, text: entry.text });
    }
  };
  await follow(root);
  return { type: root.type, text: root.text, references, context: root.context ?? '' };
}
