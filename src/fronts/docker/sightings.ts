// Reads the objects that the follower fetches, for the records of rollouts and of changes from outside.
import { type Named, namedIn } from '../../clusters/swarm/names.ts';
import { field, isObject, type JsonObject, parseJson, word } from '../../json/value.ts';
import { unlessThrown } from '../../unless-thrown.ts';
import type { Sighting } from '../shared/swarm/sightings.ts';
import { type Kind, versionOf } from './kinds.ts';

/** Undefined if the bytes are no such object. */
export function sightingOf(kind: Kind, json: Buffer): Sighting | undefined {
  const object = unlessThrown(() => parseJson(json.toString()));
  if (!isObject(object)) return undefined;
  const found = versionOf(kind, object);
  if (!found) return undefined;

  const update = {
    state: word(object, 'UpdateStatus', 'State'),
    startedAtMs: Date.parse(word(object, 'UpdateStatus', 'StartedAt')),
    isAutomatic: word(object, 'UpdateStatus', 'Message').startsWith('update rolled back'),
  };
  return {
    kind: kind.name,
    ...namedOf(object),
    ...found,
    shape: kind.shape,
    decode: (spec) => spec,
    update: Number.isNaN(update.startedAtMs) ? undefined : update,
  };
}

/** A node seldom has a name in its spec, and goes by its host's. */
export function namedOf(object: JsonObject): Named {
  const { name, stack } = namedIn(object.Spec);
  return { name: name ?? namedIn({ Name: field(object, 'Description', 'Hostname') }).name, stack };
}
