import type { FormatType } from '../core/format.ts';
import type { SourceType } from '../core/source.ts';
import { fromValueFormat } from '../formats/index.ts';

/** The source types and formats that a config can name. */
export interface Catalog {
  readonly sources: readonly SourceType[];
  readonly formats: readonly FormatType[];
}

/** Loads a plug-in file, and returns the catalog with its sources and formats added. */
export async function withPlugin(catalog: Catalog, file: string): Promise<Catalog> {
  const { importPlugin } = await import('./import-plugin.ts');
  const plugin = await importPlugin(file);
  const sources = [...catalog.sources, ...(plugin.sources ?? [])];
  const formats = [...catalog.formats, ...(plugin.formats ?? []).map(fromValueFormat)];
  for (const source of plugin.sources ?? []) requireMembers('source', source, ['type', 'options', 'create']);
  for (const format of plugin.formats ?? [])
    requireMembers('format', format, ['format', 'options', 'parser']);
  requireUnique(sources.map(({ type }) => type));
  requireUnique(formats.map(({ format }) => format));
  return { sources, formats };
}

function requireMembers(what: string, given: object, members: readonly string[]): void {
  const missing = members.find((member) => !(member in given));
  if (missing) throw new Error(`has a ${what} without \`${missing}\``);
}

function requireUnique(names: readonly string[]): void {
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated) throw new Error(`defines ${repeated}, which exists already; choose another name`);
}
