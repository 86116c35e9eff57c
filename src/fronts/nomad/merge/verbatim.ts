// The edits that Nomad stores exactly as they are sent: strings in a `meta`, `env` or `config` of a stored job that is
// posted back. Nomad derives nothing from them, so their result needs no prediction, no plan and no read.
import { equal, isObject, type Json, type JsonObject, own } from '../../../json/value.ts';

type Value = Json | undefined;

interface Level {
  readonly maps: readonly string[];
  readonly children?: { readonly list: string; readonly level: Level };
}

const TASK: Level = { maps: ['Meta', 'Env', 'Config'] };
const GROUP: Level = { maps: ['Meta'], children: { list: 'Tasks', level: TASK } };
const JOB: Level = { maps: ['Meta'], children: { list: 'TaskGroups', level: GROUP } };

/** Whether `spec` is the stored spec but for such edits. */
export function isVerbatimEdit(spec: JsonObject, stored: JsonObject): boolean {
  return blockMatches(spec, stored, JOB);
}

function blockMatches(block: Value, stored: Value, { maps, children }: Level): boolean {
  if (block === stored) return true;
  if (!isObject(block) || !isObject(stored)) return false;
  // Nomad writes parts of a Connect task anew at each register.
  if (stored.Kind) return equal(block, stored);
  for (const name of Object.keys(block)) {
    const [value, old] = [block[name], own(stored, name)];
    if (name === children?.list) {
      if (!listMatches(value, old, children.level)) return false;
    } else if (!(maps.includes(name) ? mapMatches(value, old) : equal(value, old))) return false;
  }
  return Object.keys(stored).every((name) => Object.hasOwn(block, name) || (stored[name] ?? null) === null);
}

function listMatches(list: Value, stored: Value, level: Level): boolean {
  if (!Array.isArray(list) || !Array.isArray(stored) || list.length !== stored.length) return false;
  return list.every((block, at) => blockMatches(block, stored[at], level));
}

function mapMatches(map: Value, stored: Value): boolean {
  if (map === stored || (map ?? null) === null) return true;
  if (!isObject(map)) return false;
  const keys = Object.keys(map);
  const isUnchanged = (key: string): boolean =>
    isObject(stored) && Object.hasOwn(stored, key) && equal(map[key], stored[key]);
  // Nomad stores an empty map as null.
  return keys.length > 0 && keys.every((key) => typeof map[key] === 'string' || isUnchanged(key));
}
