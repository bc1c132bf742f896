import { existsSync, readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import protobuf, { type Namespace, type Root, type Type } from 'protobufjs';
import { describeError } from '../../core/errors.ts';
import { didYouMean } from '../../core/suggest.ts';
import type { SchemaLanguage } from '../registry/schemas.ts';
import { BUILT_IN_FILES } from './well-known.ts';

interface Source {
  /** Tells apart files, which may be imported under several names. */
  readonly id: string;
  readonly text: string;
}
type FindImport = (name: string, importer: Source) => Source | undefined;

/** A .proto file with all that it imports. */
export class ProtoFile {
  /** Those of the file itself, in its order. */
  readonly messages: readonly Type[];
  private readonly root: Root = new protobuf.Root();
  private readonly loaded: Set<string> = new Set();
  private readonly missing: string[] = [];

  constructor(source: Source, findImport: FindImport) {
    this.messages = this.load(source, findImport);
    // Drops extensions of types that are not loaded. They declare options, which say nothing about the data.
    this.root.deferred = [];
    try {
      this.root.resolveAll();
    } catch (error) {
      const hint =
        this.missing.length > 0 ? `; these imports were not found: ${this.missing.join(', ')}` : '';
      throw new Error(describeError(error) + hint, { cause: error });
    }
  }

  /** By its full name, or by as much of its end as tells it apart. */
  named(name: string): Type {
    const all = allMessages(this.root);
    const dotted = name.startsWith('.') ? name : `.${name}`;
    const exact = all.find((type) => type.fullName === dotted);
    const [match, other] = exact ? [exact] : all.filter((type) => type.fullName.endsWith(dotted));
    if (match && !other) return match;
    if (other) throw new Error(`${name} could mean ${nameOf(match)} or ${nameOf(other)}`);
    const names = all.flatMap((type) => [type.name, nameOf(type)]);
    throw new Error(`it has no message ${name}${didYouMean(name, names)}`);
  }

  /** Each index counts messages only, and the next one looks inside. */
  atIndexes(indexes: readonly number[]): Type | undefined {
    let type: Type | undefined = this.messages[indexes[0]];
    for (let depth = 1; type && depth < indexes.length; depth++) type = messagesIn(type)[indexes[depth]];
    return type;
  }

  /** A missing import is let pass, since many hold only options. Gives the file's own messages. */
  private load(source: Source, findImport: FindImport): Type[] {
    this.loaded.add(source.id);
    const before = new Set(allMessages(this.root));
    const parsed = this.parse(source);
    const own = messagesIn(parsed.package ? this.root.define(parsed.package) : this.root).filter(
      (type) => !before.has(type),
    );
    for (const name of [...(parsed.imports ?? []), ...(parsed.weakImports ?? [])]) {
      const common = name.startsWith('google/protobuf/') ? protobuf.common.get(name) : null;
      const imported = common ? { id: name, text: '' } : (findImport(name, source) ?? builtIn(name));
      if (!imported) this.missing.push(name);
      if (!imported || this.loaded.has(imported.id)) continue;
      this.load(imported, findImport);
      if (common?.nested) this.root.addJSON(common.nested);
    }
    return own;
  }

  private parse({ id, text }: Source): protobuf.IParserResult {
    try {
      return protobuf.parse(text, this.root, { keepCase: true });
    } catch (error) {
      throw new Error(this.loaded.size > 1 ? `${id}: ${describeError(error)}` : describeError(error), {
        cause: error,
      });
    }
  }
}

export function nameOf(type: Type): string {
  return type.fullName.slice(1);
}

function messagesIn(namespace: Namespace): Type[] {
  return namespace.nestedArray.filter((nested): nested is Type => 'fieldsArray' in nested);
}

function allMessages(namespace: Namespace): Type[] {
  const inner = namespace.nestedArray.flatMap((nested) =>
    'nestedArray' in nested ? allMessages(nested as Namespace) : [],
  );
  return [...messagesIn(namespace), ...inner];
}

function builtIn(name: string): Source | undefined {
  const text = BUILT_IN_FILES.get(name);
  return text === undefined ? undefined : { id: name, text };
}

export function loadFile(file: string, importPaths: readonly string[]): ProtoFile {
  const read = (id: string): Source => ({ id, text: new TextDecoder().decode(readFileSync(id)) });
  return new ProtoFile(read(file), (name, importer) => {
    const candidates = [...importPaths, dirname(file), dirname(importer.id)].map((folder) =>
      resolve(folder, name),
    );
    const found = candidates.find((candidate) => existsSync(candidate));
    return found === undefined ? undefined : read(found);
  });
}

export const PROTOBUF: SchemaLanguage<ProtoFile> = {
  type: 'PROTOBUF',
  parse: ({ text, references }) =>
    new ProtoFile({ id: '', text }, (name) => {
      const reference = references.findLast((each) => each.name === name);
      return reference && { id: name, text: reference.text };
    }),
};
