// Reads the objects that the follower fetches, for the records of rollouts and of changes from outside.
import { type Named, namedIn } from '../../clusters/swarm/names.ts';
import { field, isObject, type Json, type JsonObject, parseJson } from '../../json/value.ts';
import type { Sighting } from '../shared/swarm/sightings.ts';
import type { Kind } from './kinds.ts';

/** Undefined if the bytes are no such object. */
export function sightingOf(kind: Kind, json: Buffer): Sighting | undefined {
  let object: Json;
  try {
    object = parseJson(json.toString());
  } catch {
    return undefined;
  }
  const index = field(object, 'Version', 'Index');
  if (!isObject(object) || typeof object.ID !== 'string' || (typeof index !== 'number' && typeof index !== 'bigint'))
    return undefined;
  const words = (...path: string[]): string => {
    const value = field(object, ...path);
    return typeof value === 'string' ? value : '';
  };
  const update = {
    state: words('UpdateStatus', 'State'),
    startedAtMs: Date.parse(words('UpdateStatus', 'StartedAt')),
    isAutomatic: words('UpdateStatus', 'Message').startsWith('update rolled back'),
  };
  return {
    kind: kind.name,
    ...namedOf(object),
    id: object.ID,
    version: String(index),
    entry: kind.entry(object),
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
