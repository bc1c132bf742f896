// Loaded only for a config with plug-ins, since the API brings all of zod along.
import { pathToFileURL } from 'node:url';
import { describeError } from '../core/errors.ts';
import * as api from '../plugin.ts';

export async function importPlugin(file: string): Promise<api.Plugin> {
  let plugin: api.Plugin | undefined;
  try {
    const exported: api.PluginExport | undefined = (await import(pathToFileURL(file).href)).default;
    plugin = typeof exported === 'function' ? await exported(api) : exported;
  } catch (error) {
    throw new Error(`cannot be loaded: ${describeError(error)}`, { cause: error });
  }
  if (!plugin?.sources && !plugin?.formats) {
    throw new Error('must have a default export of { sources, formats }, or of a function that returns it');
  }
  return plugin;
}
