import { Projection } from '../core/slots.ts';
import type { Envelope } from './envelopes/envelope.ts';
import { keyEnvelope, valueEnvelope } from './envelopes/index.ts';
import { Explode } from './explode.ts';
import { MessageMetadata } from './metadata.ts';
import type { Path } from './path.ts';
import { looseRef, type SlotRef } from './scope.ts';
import type { MappingSpec } from './spec.ts';

/** How far a message has to be read before a path is known. */
export const Stage = { Message: 0, Key: 1, Record: 2, Item: 3 } as const;
export type Stage = (typeof Stage)[keyof typeof Stage];

export function stageOf({ root, steps }: Path): Stage {
  if (root === 'item' || (root === 'meta' && (steps[0] === 'item_key' || steps[0] === 'branch')))
    return Stage.Item;
  if (root === 'value' || root === 'envelope') return Stage.Record;
  return root === 'key' ? Stage.Key : Stage.Message;
}

/** Gives each path its place, and so gathers what the decoders must find. */
export class PathResolver {
  readonly metadata: MessageMetadata = new MessageMetadata();
  readonly valueProjection: Projection = new Projection();
  readonly envelope: Envelope;
  readonly explode: Explode | undefined;
  /** Undefined as long as no path reads the key. */
  key: { readonly projection: Projection; readonly envelope: Envelope } | undefined = undefined;
  private readonly spec: MappingSpec;

  constructor(spec: MappingSpec) {
    this.spec = spec;
    this.envelope = valueEnvelope(spec.envelope, this.valueProjection, spec.value);
    this.explode = spec.explode && new Explode(spec.explode, (path) => this.refOf(path));
  }

  refOf(path: Path): SlotRef {
    const { root, steps } = path;
    if (root === 'value') return this.envelope.value.root.at(...steps);
    if (root === 'envelope') return this.envelope.outer.root.at(...steps);
    if (root === 'key') return this.keyRef().at(...steps);
    if (stageOf(path) === Stage.Message) return this.metadata.refOf(path);
    if (!this.explode) return looseRef();
    if (root === 'item') return this.explode.item.at(...steps);
    return steps[0] === 'branch' ? this.explode.branchName : this.explode.itemKeyRef();
  }

  private keyRef(): SlotRef {
    if (!this.key) {
      const projection = new Projection();
      this.key = { projection, envelope: keyEnvelope(this.spec.envelope, projection) };
    }
    return this.key.envelope.value.root;
  }
}
