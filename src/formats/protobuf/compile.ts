import type { Field, Type } from 'protobufjs';
import type { Frame } from '../../core/cells.ts';
import type { Limits } from '../../core/limits.ts';
import { Kind, Projection, Slot } from '../../core/slots.ts';
import { constantReader } from '../binary/constant.ts';
import { EVERYTHING, setJsonText } from '../binary/json-slot.ts';
import { PairMemo } from '../binary/memo.ts';
import {
  listField,
  mapField,
  messageField,
  messageValue,
  type ReadBody,
  type ReadField,
  type ReadValue,
  scalarField,
} from './fields.ts';
import { layoutOf, UNTRACKED } from './layout.ts';
import { fieldsOf, mapOf, messageOf, wireOf } from './reflect.ts';
import { defaultOf, type Scalar, scalarOf } from './scalars.ts';
import { type Composite, compositeOf, isDynamic, isWrapper } from './well-known.ts';
import type { WireCursor } from './wire.ts';

interface Use {
  readonly field: Field;
  readonly read: ReadField;
  /** For a lone scalar that needs only its own cell, which saves the call to `read` where it occurs. */
  readonly leaf?: { readonly read: Scalar['read']; readonly slot: number };
}

type Reader<Where> = (cursor: WireCursor, frame: Frame, where: Where) => void;

/** Turns message types into functions that fill the wanted cells. */
export class ProtobufCompiler {
  private readonly bodies: PairMemo<Type, Projection, { read?: ReadBody }> = new PairMemo();

  constructor(private readonly limits: Limits) {}

  message(type: Type, projection: Projection): ReadBody {
    return this.withJson<void>(projection, (way) => this.body(type, way));
  }

  /** Reads a value a second time when its JSON text is wanted too. */
  private withJson<Where>(
    projection: Projection,
    reader: (projection: Projection) => Reader<Where>,
  ): Reader<Where> {
    const read = reader(projection);
    const { jsonSlot } = projection;
    if (jsonSlot === undefined) return read;
    const readEverything = reader(EVERYTHING);
    return (cursor, frame, where): void => {
      const start = cursor.at;
      const whole = cursor.cells.addFrame(EVERYTHING);
      readEverything(cursor, whole, where);
      setJsonText(cursor, whole, frame, jsonSlot);
      cursor.at = start;
      read(cursor, frame, where);
    };
  }

  private body(type: Type, projection: Projection): ReadBody {
    const complete = (body: { read?: ReadBody }): void => {
      body.read = this.newBody(type, projection);
    };
    const body = this.bodies.get(type, projection, () => ({}), complete);
    // A type that holds itself is not complete yet.
    return body.read ?? ((cursor, frame): void => body.read?.(cursor, frame));
  }

  private newBody(type: Type, projection: Projection): ReadBody {
    const composite = compositeOf(type);
    if (composite) return this.composite(type, composite, projection);
    if (!isWrapper(type) && !isDynamic(type)) return this.record(type, projection);
    // Whichever field is set is the value.
    const uses = fieldsOf(type).map((field) => ({ field, read: this.field(field, projection) }));
    return bodyReader(type, uses);
  }

  private record(type: Type, projection: Projection): ReadBody {
    const { slot, each } = projection;
    const uses = fieldsOf(type).flatMap((field): Use[] => {
      const byName = projection.fields.get(field.name);
      const ofField: Use[] = [];
      if (byName) {
        const scalar =
          field.repeated || mapOf(field) || byName.jsonSlot !== undefined ? undefined : scalarOf(field);
        const leaf = scalar && { read: scalar.read, slot: byName.slot };
        ofField.push({ field, read: this.withJson(byName, (way) => this.field(field, way)), leaf });
      }
      if (each && projection.eachMember) ofField.push({ field, read: this.member(field, slot, each) });
      return ofField;
    });
    const readFields = bodyReader(type, uses);
    return (cursor, frame): void => {
      cursor.cells.setContainer(frame + slot, Kind.Object);
      readFields(cursor, frame);
    };
  }

  /** Reads a field as one child of its message, unless it is absent. */
  private member(field: Field, messageSlot: number, each: Projection): ReadField {
    const name = Buffer.from(field.name);
    const read = this.withJson(each, (way) => this.field(field, way));
    return (cursor, frame, found): void => {
      const { cells } = cursor;
      cursor.budget.charge(cells.childCount(frame + messageSlot));
      const child = cells.addFrame(each);
      if (each.nameSlot !== undefined) cells.setSpan(child + each.nameSlot, Kind.Text, name, 0, name.length);
      read(cursor, child, found);
      if (cells.kindOf(child + each.slot) !== Kind.Absent) cells.addChild(frame + messageSlot, child, each);
    };
  }

  private composite(type: Type, { parts, combine }: Composite, projection: Projection): ReadBody {
    const inner = new Projection();
    const indexes = parts.map((name) => inner.child(name).slot);
    const slots = indexes.map(() => new Slot());
    const readParts = this.record(type, inner);
    return (cursor, frame): void => {
      const { cells } = cursor;
      const scratch = cells.addFrame(inner);
      readParts(cursor, scratch);
      for (let part = 0; part < slots.length; part++) cells.load(scratch + indexes[part], slots[part]);
      cells.release(scratch);
      combine(frame + projection.slot, slots, cursor);
    };
  }

  private field(field: Field, projection: Projection): ReadField {
    const map = mapOf(field);
    if (map) {
      const valueReader = (member: Projection): ReadField =>
        this.withJson(member, (way) => this.single(map.value, way, true));
      return mapField(projection, map.key, wireOf(map.value), valueReader);
    }
    if (!field.repeated) return this.single(field, projection, false);
    return listField(projection, wireOf(field), (element) =>
      this.withJson(element, (way) => this.value(field, way)),
    );
  }

  private single(field: Field, projection: Projection, isMapValue: boolean): ReadField {
    const scalar = scalarOf(field);
    if (!scalar) return messageField(this.body(messageOf(field), projection), !isMapValue);
    const fallback = isMapValue ? scalar.zero : defaultOf(field, scalar);
    return scalarField(
      scalar,
      projection,
      fallback === undefined ? undefined : constantReader(fallback, projection, this.limits),
    );
  }

  private value(field: Field, projection: Projection): ReadValue {
    const read = scalarOf(field)?.read;
    if (!read) return messageValue(this.body(messageOf(field), projection));
    return (cursor, frame): void => read(cursor, frame + projection.slot);
  }
}

function bodyReader(type: Type, uses: readonly Use[]): ReadBody {
  const owners = [...new Set(uses.map(({ field }) => field.partOf ?? field))];
  const places = new Map<object, number>(owners.map((owner, place) => [owner, place]));
  const placeOf = (field: Field): number => places.get(field.partOf ?? field) ?? UNTRACKED;
  const layout = layoutOf(type, placeOf);
  const steps = uses.map(({ field, read, leaf }) => ({
    number: field.id,
    place: placeOf(field),
    read,
    leaf,
  }));
  return (cursor, frame): void => {
    const occurrences = layout.scan(cursor);
    for (let index = 0; index < steps.length; index++) {
      const { number, place, read, leaf } = steps[index];
      const found = occurrences[place].number === number ? occurrences[place] : undefined;
      if (found === undefined || leaf === undefined) {
        read(cursor, frame, found);
      } else {
        cursor.at = found.lastValue;
        leaf.read(cursor, frame + leaf.slot);
      }
    }
  };
}
