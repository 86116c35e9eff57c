// Any value of a message in proto/swarmkit, so that a field added there is tested without more ado.
import { join } from 'node:path';
import { loadSync } from '@grpc/proto-loader';
import fc, { type Arbitrary } from 'fast-check';
import { MAPS } from '../../../src/fronts/swarmkit/spec-codec.ts';
import { ROOT } from '../../lab/programs.ts';

const loaded = loadSync('swarmkit/control.proto', { includeDirs: [join(ROOT, 'proto')], keepCase: true });
const withNested = (type: any, scope = ''): [string, any][] => [
  [scope + type.name, type],
  ...(type.nestedType ?? []).flatMap((nested) => withNested(nested, `${scope}${type.name}.`)),
];
const TYPES = Object.fromEntries(Object.values<any>(loaded).flatMap(({ type }) => (type ? withNested(type) : [])));
const text = fc.oneof(fc.constant(''), fc.string({ unit: 'binary', maxLength: 4 }));
const SCALARS = {
  TYPE_STRING: text,
  TYPE_BYTES: fc.uint8Array({ maxLength: 4 }),
  TYPE_BOOL: fc.boolean(),
  TYPE_ENUM: fc.nat(1),
  TYPE_INT32: fc.integer(),
  TYPE_UINT32: fc.nat(),
  TYPE_FLOAT: fc.constantFrom(0, 0.5),
  TYPE_INT64: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n).map(String),
  TYPE_UINT64: fc.oneof(fc.bigInt(0n, 3n), fc.bigInt(0n, 2n ** 64n - 1n)).map(String),
};

/** The loader's descriptors do not say which fields are in a message's oneof. */
const ONEOFS = {
  ServiceSpec: ['replicated', 'global', 'replicated_job', 'global_job'],
  TaskSpec: ['container', 'attachment', 'generic'],
  SecretReference: ['file'],
  ConfigReference: ['file', 'for_runtime'],
  'Privileges.CredentialSpec': ['file', 'registry', 'config'],
  'Requirements.Generic': ['named_resource_spec', 'discrete_resource_spec'],
  'VolumeSpec.Access': ['block', 'mount'],
};
const FIELDS = Object.values<any>(TYPES).flatMap(({ field }) => field ?? []);
const LONGS = new Set(FIELDS.filter(({ type }) => type.endsWith('INT64')).map(({ name }) => name));

/** A type's name is looked up from the innermost scope outwards. */
function resolve(name: string, scope: string): string | undefined {
  if (TYPES[`${scope}${scope && '.'}${name}`]) return `${scope}${scope && '.'}${name}`;
  return scope === '' ? undefined : resolve(name, scope.replace(/\.?\w+$/, ''));
}

export function anyMessage(name: string): Arbitrary<any> {
  const { field: fields, nestedType, oneofDecl } = TYPES[name];
  const values = fields.map(({ name: member, type, typeName, label }) => {
    if (nestedType.some((nested) => nested.name === typeName && nested.options?.mapEntry))
      return [member, fc.dictionary(text, text, { maxKeys: 3 })];
    const one = SCALARS[type] ?? anyMessage(resolve(typeName, name));
    return [member, label === 'LABEL_REPEATED' ? fc.array(one, { maxLength: 2 }) : one];
  });
  const choices = oneofDecl.length > 0 ? ONEOFS[name] : [];
  const isChoice = ([member]: [string]) => choices.includes(member);
  const rest = fc.record(Object.fromEntries(values.filter((value) => !isChoice(value))), { requiredKeys: [] });
  const chosen = values.filter(isChoice).map((value) => fc.record(Object.fromEntries([value])));
  return fc.tuple(rest, fc.oneof(fc.constant({}), ...chosen)).map((parts) => Object.assign({}, ...parts));
}

/** What a decoded message says, whether its zeros were on the wire or not. */
export function withoutZeros(value: any, name = ''): any {
  if (Array.isArray(value)) return value.map((element) => withoutZeros(element));
  if (typeof value !== 'object' || Buffer.isBuffer(value) || MAPS.has(name)) return value;
  const isZero = ([member, held]: [string, any]) =>
    !held || held.length === 0 || ['PAUSE', 'NONE'].includes(held) || (held === '0' && LONGS.has(member));
  const kept = Object.entries(value).filter((entry) => !isZero(entry));
  return Object.fromEntries(kept.map(([member, held]) => [member, withoutZeros(held, member)]));
}
