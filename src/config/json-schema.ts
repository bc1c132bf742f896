import { z } from 'zod';
import type { Catalog } from './catalog.ts';
import { configSchema } from './schema.ts';
import { variantSpecs } from './variant.ts';

type JsonSchema = z.core.JSONSchema.BaseSchema;

const VARIABLE: JsonSchema = { type: 'string', pattern: '\\$\\{' };

/** Describes the config to editors. It accepts all that the loader does, and the loader checks more. */
export function configJsonSchema(catalog: Catalog): JsonSchema {
  const schema = describe(configSchema(catalog));
  return { ...schema, title: 'deephaven-bridge config', patternProperties: { '^x-': {} } };
}

function describe(schema: z.ZodType): JsonSchema {
  return z.toJSONSchema(schema, {
    io: 'input',
    target: 'draft-7',
    unrepresentable: 'any',
    override({ zodSchema, jsonSchema }): void {
      describeVariant(zodSchema, jsonSchema);
      allowSecretFiles(jsonSchema);
      allowOtherSpellings(jsonSchema);
    },
  });
}

function describeVariant(zodSchema: object, jsonSchema: JsonSchema): void {
  const spec = variantSpecs.get(zodSchema);
  if (!spec) return;
  const { key, types, fallback } = spec;
  const shared = jsonSchema.properties;
  jsonSchema.properties = { [key]: { type: 'string', examples: [...types.keys()] }, ...shared };
  if (fallback === undefined) jsonSchema.required = [key];
  jsonSchema.allOf = [...types].map(([name, { options }]) => {
    const { $schema, ...block } = describe(options);
    return {
      if: { properties: { [key]: { const: name } }, required: name === fallback ? [] : [key] },
      // biome-ignore lint/suspicious/noThenProperty: a keyword of JSON Schema
      then: { ...block, properties: { [key]: {}, ...shared, ...block.properties } },
    };
  });
}

function allowSecretFiles(jsonSchema: JsonSchema): void {
  const keys = (jsonSchema.secretKeys ?? []) as string[];
  delete jsonSchema.secretKeys;
  for (const key of keys) {
    const file: JsonSchema = { type: 'string', description: `A file that holds ${key}.` };
    jsonSchema.properties = { ...jsonSchema.properties, [`${key}_file`]: file };
    jsonSchema.required = jsonSchema.required?.filter((name) => name !== key);
  }
}

/** A list may be written as its only element, and any scalar as a variable. */
function allowOtherSpellings(jsonSchema: JsonSchema): void {
  const { singleItemAllowed, description, default: fallback, ...strict } = jsonSchema;
  const isConstrained =
    strict.type === 'integer' || strict.type === 'boolean' || strict.enum || strict.pattern;
  if (strict.type === 'string' && !isConstrained) jsonSchema.type = ['string', 'number'] as never;
  if (!singleItemAllowed && !isConstrained) return;
  for (const keyword of [...Object.keys(strict), 'singleItemAllowed']) delete jsonSchema[keyword];
  jsonSchema.anyOf = [strict, singleItemAllowed ? ((strict.items ?? {}) as JsonSchema) : VARIABLE];
}
