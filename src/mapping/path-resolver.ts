import { hasPlaceholders, Placeholder } from './envelopes/debezium-placeholder.ts';
import { Explode } from './explode.ts';
import type { MessageDecoder } from './message-decoder.ts';
import type { Path } from './path.ts';
import { looseRef, type SlotRef } from './scope.ts';
import type { MappingSpec } from './spec.ts';

/** How far a message has to be read before a path is known. */
export const ReadStage = { Message: 0, Key: 1, Record: 2, Item: 3 } as const;
export type ReadStage = (typeof ReadStage)[keyof typeof ReadStage];

export function stageOf({ root, steps }: Path): ReadStage {
  if (root === 'item' || (root === 'meta' && (steps[0] === 'item_key' || steps[0] === 'branch')))
    return ReadStage.Item;
  if (root === 'value' || root === 'envelope') return ReadStage.Record;
  return root === 'key' ? ReadStage.Key : ReadStage.Message;
}

/** Gives each of a table's paths its cell, and so adds it to what the decoder must find. */
export class PathResolver {
  readonly explode: Explode | undefined;
  readsKey: boolean = false;

  constructor(
    spec: MappingSpec,
    readonly decoder: MessageDecoder,
  ) {
    this.explode =
      spec.explode &&
      new Explode(
        spec.explode,
        decoder.cells,
        (path) => this.refOf(path),
        (path) => (hasPlaceholders(spec) ? Placeholder.at(path, 'array', this) : undefined),
      );
  }

  refOf(path: Path): SlotRef {
    const { root, steps } = path;
    const { envelope, keyEnvelope, metadata } = this.decoder;
    this.readsKey ||= root === 'key';
    if (root === 'value') return envelope.value.root.at(...steps);
    if (root === 'envelope') return envelope.outer.root.at(...steps);
    if (root === 'key') return keyEnvelope.value.root.at(...steps);
    if (stageOf(path) === ReadStage.Message) return metadata.refOf(path);
    if (!this.explode) return looseRef();
    if (root === 'item') return this.explode.item.at(...steps);
    return steps[0] === 'branch' ? this.explode.branchNameRef() : this.explode.itemKeyRef();
  }
}
