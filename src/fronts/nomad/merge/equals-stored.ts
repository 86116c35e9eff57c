// Whether a predicted part of a job says the same as a stored one, which spells out every zero.
import { isAbsent } from '../../../guard/compare.ts';
import { equal, field, isObject, type Json, type JsonObject } from '../../../json/value.ts';
import { members, struct } from '../../../guard/shape.ts';
import { named } from '../job.ts';
import { BLOCKS } from './defaults.ts';

type Value = Json | undefined;

const STRUCT = struct({});
/** For these fields zero differs from absent: a template's owner is root at zero, and the agent's user if left out. */
const ZERO_COUNTS = new Set(['uid', 'gid']);

/** The constraints that Nomad adds to a group or task for the services in it. */
const IMPLIED: [constraint: JsonObject, by: (service: Value) => boolean][] = [
  [{ LTarget: '${attr.nomad.service_discovery}', Operand: '=', RTarget: 'true' }, (service) => isOf(service, 'nomad')],
  [
    { LTarget: '${attr.nomad.version}', Operand: 'semver', RTarget: '>= 1.4.0' },
    (service) => isOf(service, 'nomad') && !isEmpty(field(service, 'Checks')),
  ],
  [{ LTarget: '${attr.consul.version}', Operand: 'semver', RTarget: '>= 1.8.0' }, (service) => isOf(service, 'consul')],
];

/** `name` is the folded name of the field, in a block whose defaults are known, that holds the two values. */
export function equalsStored(predicted: Value, stored: Value, name: string): boolean {
  if (equal(predicted, stored)) return true;
  if (BLOCKS.has(name) && isObject(predicted) && isObject(stored)) return blockEqualsStored(predicted, stored);
  if (BLOCKS.has(name) && Array.isArray(predicted) && Array.isArray(stored)) {
    return (
      predicted.length === stored.length && predicted.every((element, i) => equalsStored(element, stored[i], name))
    );
  }
  const isZero = (value: Value): boolean => isEmpty(value) || (!value && !ZERO_COUNTS.has(name));
  // A block that is there, however empty, is not one that is absent.
  return isZero(predicted) && isZero(stored) && !(BLOCKS.has(name) && (isObject(predicted) || isObject(stored)));
}

function blockEqualsStored(predicted: JsonObject, stored: JsonObject): boolean {
  const left = members(predicted, STRUCT);
  const right = members(stored, STRUCT);
  if (!left || !right) return false;
  return [...new Set([...left.keys(), ...right.keys()])].every((id) => {
    const a = left.get(id)?.value;
    const b = right.get(id)?.value;
    return id === 'constraints' ? equalsStored(explicit(a, stored), explicit(b, stored), id) : equalsStored(a, b, id);
  });
}

function explicit(constraints: Value, owner: JsonObject): Value {
  if (!Array.isArray(constraints)) return constraints;
  const services = [owner, ...named(owner, 'Tasks').values()].flatMap((each) => field(each, 'Services') ?? []);
  const implied = IMPLIED.filter(([, by]) => services.some(by));
  return constraints.filter((constraint) => !implied.some(([known]) => equal(known, constraint)));
}

function isOf(service: Value, provider: string): boolean {
  return field(service, 'Provider') === provider;
}

function isEmpty(value: Value): boolean {
  return isAbsent(value) || value === '' || (typeof value === 'object' && Object.keys(value).length === 0);
}
