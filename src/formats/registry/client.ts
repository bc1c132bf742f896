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
}

interface Entry {
  readonly type?: string;
  readonly text: string;
  readonly links: readonly { readonly name: string; readonly address: string; readonly label: string }[];
}
type ReadEntry = (address: string) => Promise<Entry | undefined>;

const MOST_REFERENCES = 1000;
const version = z.union([z.number(), z.string()]);
const confluentEntry = z.object({
  schema: z.string(),
  schemaType: z.string().nullish(),
  references: z.array(z.object({ name: z.string(), subject: z.string(), version })).nullish(),
});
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

  byId(id: SchemaId): Promise<RegisteredSchema | undefined> {
    const path = typeof id === 'number' ? `ids/${id}` : `guids/${id}`;
    return collect(`${this.http.base}/schemas/${path}`, (address) => this.confluentEntry(address));
  }

  newest(subject: string): Promise<RegisteredSchema | undefined> {
    return collect(this.versionAddress(subject, 'latest'), (address) => this.confluentEntry(address));
  }

  /** Apicurio's global ids are not the ids of its Confluent-compatible API. */
  byGlobalId(id: SchemaId): Promise<RegisteredSchema | undefined> {
    return collect(`${this.apicurioBase}/ids/globalIds/${id}`, (address) => this.apicurioEntry(address));
  }

  private versionAddress(subject: string, version: string | number): string {
    return `${this.http.base}/${pathOf('subjects', subject, 'versions', version === -1 ? 'latest' : version)}`;
  }

  private async confluentEntry(address: string): Promise<Entry | undefined> {
    const body = await this.http.get(address);
    if (body === undefined) return undefined;
    const { schema, schemaType, references } = this.parse(confluentEntry, body);
    const links = (references ?? []).map(({ name, subject, version }) => ({
      name,
      // A deleted version still serves the schemas that refer to it.
      address: this.versionAddress(subject, version) + (version === -1 ? '' : '?deleted=true'),
      label: `version ${version} of the subject ${subject}`,
    }));
    return { type: schemaType ?? undefined, text: schema, links };
  }

  private async apicurioEntry(address: string): Promise<Entry | undefined> {
    const text = await this.http.get(address);
    if (text === undefined) return undefined;
    const references = this.parse(apicurioLinks, (await this.http.get(`${address}/references`)) ?? '[]');
    const links = references.map(({ name, groupId, artifactId, version }) => ({
      name,
      address: `${this.apicurioBase}/${pathOf('groups', groupId ?? 'default', 'artifacts', artifactId, 'versions', version)}`,
      label: `version ${version} of the artifact ${artifactId}`,
    }));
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

function pathOf(...parts: (string | number)[]): string {
  return parts.map(encodeURIComponent).join('/');
}

async function collect(address: string, read: ReadEntry): Promise<RegisteredSchema | undefined> {
  const references: SchemaText[] = [];
  const seen = new Set<string>();
  const follow = async ({ links }: Entry): Promise<void> => {
    for (const { name, address, label } of links) {
      if (seen.has(`${address} ${name}`)) continue;
      if (seen.add(`${address} ${name}`).size > MOST_REFERENCES) {
        throw new BadMessage(`the schema refers to more than ${MOST_REFERENCES} others`);
      }
      const entry = await read(address);
      if (!entry) throw new BadMessage(`the schema refers to ${label}, which the registry does not have`);
      await follow(entry);
      references.push({ name, text: entry.text });
    }
  };
  const root = await read(address);
  if (!root) return undefined;
  await follow(root);
  return { type: root.type, text: root.text, references };
}
