import { z } from 'zod';
import { chooseFrom, describeIssue, problemsOf } from './problems.ts';

/** A block whose `key` picks a type, and with it the schema of the other keys. */
export interface VariantSpec {
  readonly key: string;
  readonly types: ReadonlyMap<string, { readonly options: z.ZodType }>;
  readonly fallback?: string;
  /** Keys that every type takes. */
  readonly shared: z.ZodRawShape;
}

/** A source type or format by its name, with the options as its schema gave them. */
export interface Chosen {
  readonly type: string;
  readonly options: unknown;
}

/** Lets the JSON Schema describe what the transform below hides from zod. */
export const variantSpecs: WeakMap<object, VariantSpec> = new WeakMap();

/** Zod's own unions need plain objects as members, which a plug-in's schema need not be. */
export function variant<Shared extends z.ZodRawShape>(
  spec: VariantSpec & { readonly shared: Shared },
): z.ZodType<Chosen & z.output<z.ZodObject<Shared>>> {
  const block = z.looseObject(spec.shared, {
    error: ({ input }) =>
      typeof input === 'string'
        ? `must be a block, such as { ${spec.key}: ${spec.types.has(input) ? input : '...'} }`
        : undefined,
  });
  variantSpecs.set(block, spec);
  return block.transform((written, context) => {
    const { [spec.key]: name = spec.fallback, ...others }: Record<string, unknown> = written;
    const type = spec.types.get(String(name));
    if (!type) {
      context.addIssue({
        code: 'custom',
        path: [spec.key],
        message: chooseFrom(name, [...spec.types.keys()]),
      });
      return z.NEVER;
    }
    const shared = Object.fromEntries(Object.keys(spec.shared).map((key) => [key, others[key]]));
    for (const key in shared) delete others[key];
    const parsed = type.options.safeParse(others, { error: describeIssue });
    for (const { path, message } of parsed.error ? problemsOf(parsed.error) : []) {
      context.addIssue({ code: 'custom', path: [...path], message });
    }
    return { ...(shared as z.output<z.ZodObject<Shared>>), type: String(name), options: parsed.data };
  });
}
