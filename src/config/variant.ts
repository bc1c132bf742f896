import { z } from 'zod';
import { chooseFrom, problemsOf, wordIssue } from './problems.ts';

/** A block whose `key` picks a type, and with it the schema of the other keys. */
export interface VariantSpec<Type> {
  readonly key: string;
  readonly types: ReadonlyMap<string, Type>;
  readonly fallback?: string;
  /** Keys that every type takes. */
  readonly shared: z.ZodRawShape;
}

interface HasOptions {
  readonly options: z.ZodType;
}

export interface Chosen<Type> {
  readonly type: Type;
  readonly options: unknown;
}

/** Lets the JSON Schema describe what the transform below hides from zod. */
export const variantSpecs: WeakMap<object, VariantSpec<HasOptions>> = new WeakMap();

/** Zod's own unions need plain objects as members, which a plug-in's schema need not be. */
export function variant<Type extends HasOptions, Shared extends z.ZodRawShape>(
  spec: VariantSpec<Type> & { readonly shared: Shared },
): z.ZodType<Chosen<Type> & z.output<z.ZodObject<Shared>>> {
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
    for (const key of Object.keys(spec.shared)) delete others[key];
    const parsed = type.options.safeParse(others, { error: wordIssue });
    for (const { path, message } of parsed.error ? problemsOf(parsed.error) : []) {
      context.addIssue({ code: 'custom', path: [...path], message });
    }
    return { ...(written as z.output<z.ZodObject<Shared>>), type, options: parsed.data };
  });
}
