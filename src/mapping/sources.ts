import { Want } from '../core/slots.ts';
import type { Envelope } from './envelopes/envelope.ts';
import { keyEnvelope, valueEnvelope } from './envelopes/index.ts';
import { Explode } from './explode.ts';
import { Facts } from './facts.ts';
import type { Path } from './path.ts';
import { loosePlace, type Place } from './scope.ts';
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
export class Sources {
  readonly facts: Facts = new Facts();
  readonly valueWant: Want = new Want();
  readonly envelope: Envelope;
  readonly explode: Explode | undefined;
  /** Undefined as long as no path reads the key. */
  key: { readonly want: Want; readonly envelope: Envelope } | undefined = undefined;
  private readonly spec: MappingSpec;

  constructor(spec: MappingSpec) {
    this.spec = spec;
    this.envelope = valueEnvelope(spec.envelope, this.valueWant, spec.value);
    this.explode = spec.explode && new Explode(spec.explode, (path) => this.placeOf(path));
  }

  placeOf(path: Path): Place {
    const { root, steps } = path;
    if (root === 'value') return this.envelope.value.root.at(...steps);
    if (root === 'envelope') return this.envelope.outer.root.at(...steps);
    if (root === 'key') return this.wantKey().at(...steps);
    if (stageOf(path) === Stage.Message) return this.facts.placeOf(path);
    if (!this.explode) return loosePlace();
    if (root === 'item') return this.explode.item.at(...steps);
    return steps[0] === 'branch' ? this.explode.branchName : this.explode.wantItemKey();
  }

  private wantKey(): Place {
    if (!this.key) {
      const want = new Want();
      this.key = { want, envelope: keyEnvelope(this.spec.envelope, want) };
    }
    return this.key.envelope.value.root;
  }
}
