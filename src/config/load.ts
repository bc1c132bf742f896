import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { z } from 'zod';
import { describeError } from '../core/errors.ts';
import { settingsScope } from '../core/settings.ts';
import { type Catalog, withPlugin } from './catalog.ts';
import { ConfigDocument } from './document.ts';
import { ConfigError, describeIssue, problemsOf } from './problems.ts';
import { configSchema, pluginsOptions, type Settings } from './schema.ts';
import type { Environment } from './substitute.ts';

export interface Config {
  readonly settings: Settings;
  readonly document: ConfigDocument;
  /** With the plug-ins' sources and formats. */
  readonly catalog: Catalog;
}

export interface LoadOptions {
  readonly catalog: Catalog;
  readonly environment: Environment;
  /** Gets every secret in the config. */
  readonly secrets: Set<string>;
}

/** Throws a ConfigError that lists every mistake. */
export async function loadConfig(file: string, options: LoadOptions): Promise<Config> {
  const unreadable = (message: string): never => {
    throw new ConfigError(file, [{ path: [], message }]);
  };
  if (!existsSync(file)) unreadable('there is no such file; dh-bridge init prints a config');
  const text = await readFile(file)
    .then((bytes) => new TextDecoder('utf-8', { fatal: true }).decode(bytes))
    .catch((error: unknown) => unreadable(`cannot be read as UTF-8 text: ${describeError(error)}`));
  return parseConfig(file, text, options);
}

export async function parseConfig(file: string, text: string, options: LoadOptions): Promise<Config> {
  const document = new ConfigDocument(file, text, options.environment);
  const scope = { directory: dirname(resolve(file)), secrets: options.secrets };
  const parse = <Output>(schema: z.ZodType<Output>): Output => {
    const { data, error } = settingsScope.run(scope, () =>
      schema.safeParse(document.values, { error: describeIssue, jitless: true }),
    );
    // While a scope is enabled, Node tracks it through every promise in the process.
    settingsScope.disable();
    if (error) throw document.error(problemsOf(error));
    return data;
  };

  let { catalog } = options;
  for (const [index, plugin] of parse(z.object({ plugins: pluginsOptions })).plugins.entries()) {
    catalog = await withPlugin(catalog, plugin).catch((error: unknown) => {
      throw document.error([{ path: ['plugins', index], message: describeError(error) }]);
    });
  }
  return { settings: parse(configSchema(catalog)), document, catalog };
}
