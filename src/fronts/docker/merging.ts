// What the Engine API adds to the guard's merge: when a request cannot carry the rival's change, and when it may batch.
import { same } from '../../guard/compare.ts';
import { equal, field, type Json } from '../../guard/json.ts';
import { FRAMING, type HttpRequest, header, withoutHeaders } from '../../relay/http/message.ts';
import { withQueryValue } from '../../relay/http/target.ts';
import { IMAGE } from '../swarm.ts';
import { type Call, olderThan } from './routes.ts';

const CONTAINER = 'TaskTemplate.ContainerSpec';

/** Under an API version before 1.N the daemon drops these from a body without a word. `*` is each element. */
const SINCE: [minor: number, paths: string[]][] = [
  [40, [`${CONTAINER}.Sysctls`, `${CONTAINER}.Privileges.CredentialSpec.Config`, `${CONTAINER}.Configs.*.Runtime`]],
  [40, ['TaskTemplate.Placement.MaxReplicas']],
  [41, [`${CONTAINER}.CapabilityAdd`, `${CONTAINER}.CapabilityDrop`, `${CONTAINER}.Ulimits`]],
  [41, ['TaskTemplate.Resources.Limits.Pids', 'Mode.ReplicatedJob', 'Mode.GlobalJob']],
  [
    44,
    [`${CONTAINER}.Privileges.Seccomp`, `${CONTAINER}.Privileges.AppArmor`, `${CONTAINER}.Privileges.NoNewPrivileges`],
  ],
  [44, [`${CONTAINER}.Healthcheck.StartInterval`]],
  [46, [`${CONTAINER}.OomScoreAdj`, `${CONTAINER}.Mounts.*.TmpfsOptions.Options`]],
  [52, ['TaskTemplate.Resources.SwapBytes', 'TaskTemplate.Resources.MemorySwappiness']],
];

/** Headers that say nothing about who the caller is or what it asks for. */
const INCIDENTAL: ReadonlySet<string> = new Set([
  ...FRAMING,
  'accept',
  'accept-encoding',
  'baggage',
  'specgate-policy',
  'traceparent',
  'tracestate',
  'user-agent',
]);

export function bringsCredentials({ headers }: HttpRequest): boolean {
  return Boolean(header(headers, 'x-registry-auth'));
}

export function vetoedPaths(call: Call, request: HttpRequest, base: Json, current: Json): string[] {
  // All that can be vetoed lies under these two.
  if (['TaskTemplate', 'Mode'].every((name) => equal(field(base, name), field(current, name)))) return [];
  const paths = SINCE.filter(([minor]) => olderThan(call, minor))
    .flatMap(([, gated]) => gated)
    .filter((path) => {
      const now = valuesAt(current, path);
      return now.length > 0 && !equal(valuesAt(base, path), now);
    })
    .map((path) => path.replace('.*', ''));
  // The credentials are for the image that this client knew, and must not be presented to another registry.
  const image = `${CONTAINER}.Image`;
  if (bringsCredentials(request) && !same(valuesAt(base, image)[0], valuesAt(current, image)[0], IMAGE))
    paths.push(image);
  return paths;
}

/** Equal for requests with the same credentials, API version and options. */
export function batchKey(call: Call, { headers }: HttpRequest): string {
  const options = withQueryValue({ ...call.target, rawPath: '' }, 'version', '');
  return JSON.stringify(['docker', call.apiVersion, options, withoutHeaders(headers, INCIDENTAL)]);
}

/** One bad edit would take the others back with it. */
export function rollsBackByItself(spec: Json): boolean {
  return field(spec, 'UpdateConfig', 'FailureAction') === 'rollback';
}

/** `false` is what a dropped flag reads as, so it needs no carrying. */
function valuesAt(spec: Json, path: string): Json[] {
  const step = (values: Json[], name: string): Json[] =>
    values.flatMap((value) => (name === '*' ? (Array.isArray(value) ? value : []) : [field(value, name) ?? null]));
  return path
    .split('.')
    .reduce(step, [spec])
    .filter((value) => value !== null && value !== false);
}
