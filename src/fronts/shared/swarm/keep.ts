// `--keep` on Swarm: the fields that a caller can disown, as the Engine API and the Control API spell them.
import type { Snapshot } from '../../../guard/decide.ts';
import { field, type Json } from '../../../json/value.ts';
import { keepLive, type Kept, type Selector } from '../../../spec/keep.ts';
import type { Shape } from '../../../spec/shape.ts';
import { type Catalogue, type Field, selectorsFor } from '../keep-paths.ts';
import type { SwarmKind } from './objects.ts';

/** Where each API's spelling stands in a Field. */
export const SPELLING = { engine: 0, control: 1 } as const;
type Spelling = (typeof SPELLING)[keyof typeof SPELLING];

const CONTAINER = ['TaskTemplate.ContainerSpec', 'task.runtime.container'] as const;

/** A block and the fields in it. The Control API's name is the Engine API's in snake case, unless it follows a `=`. */
function block([engine, control]: Field, inner = ''): Field[] {
  const fields = inner
    .split(/\s+/)
    .filter(Boolean)
    .map((entry) => {
      const [name = '', other = name.replace(/([a-z])([A-Z])/g, '$1_$2').toLowerCase()] = entry.split('=');
      return [`${engine}.${name}`, `${control}.${other}`];
    });
  return [[`${engine}`, `${control}`], ...fields];
}

const LABELS = block(['Labels', 'annotations.labels'], '<key>');
const ROLLOUT = 'Parallelism Delay FailureAction Monitor MaxFailureRatio Order';

const SERVICE: Field[] = [
  ...LABELS,
  ...block(
    ['Mode', 'mode'],
    `Replicated Replicated.Replicas ReplicatedJob ReplicatedJob.MaxConcurrent ReplicatedJob.TotalCompletions`,
  ),
  ...block(
    ['TaskTemplate', 'task'],
    `ForceUpdate Networks LogDriver LogDriver.Name LogDriver.Options LogDriver.Options.<key>
    Placement Placement.Constraints Placement.Preferences Placement.Platforms Placement.MaxReplicas`,
  ),
  ...block(['TaskTemplate.RestartPolicy', 'task.restart'], 'Condition Delay MaxAttempts Window'),
  ...block(
    ['TaskTemplate.Resources', 'task.resources'],
    `Limits Limits.NanoCPUs Limits.MemoryBytes SwapBytes MemorySwappiness
    Reservations Reservations.NanoCPUs Reservations.MemoryBytes Reservations.GenericResources=reservations.generic`,
  ),
  ['TaskTemplate.Resources.Limits.Pids', `${CONTAINER[1]}.pids_limit`],
  ...block(
    CONTAINER,
    `Image Labels Labels.<key> Env Env.<key> Sysctls Sysctls.<key> Command Args Hostname Dir User Groups Init StopSignal
    TTY OpenStdin ReadOnly Mounts StopGracePeriod Hosts Secrets Configs Isolation CapabilityAdd CapabilityDrop Ulimits
    OomScoreAdj Healthcheck Healthcheck.Test Healthcheck.Interval Healthcheck.Timeout Healthcheck.Retries
    Healthcheck.StartPeriod Healthcheck.StartInterval Privileges Privileges.CredentialSpec Privileges.Seccomp
    Privileges.NoNewPrivileges Privileges.AppArmor=privileges.apparmor Privileges.SELinuxContext=privileges.selinux_context`,
  ),
  ...block([`${CONTAINER[0]}.DNSConfig`, `${CONTAINER[1]}.dns_config`], 'Nameservers Search Options'),
  ...block(['UpdateConfig', 'update'], ROLLOUT),
  ...block(['RollbackConfig', 'rollback'], ROLLOUT),
  ...block(['EndpointSpec', 'endpoint'], 'Mode Ports'),
  ['Networks', 'networks'],
];
const NODE: Field[] = [...LABELS, ['Role', 'desired_role'], ['Availability', 'availability']];
const FIELDS: Partial<Record<SwarmKind, Field[]>> = { service: SERVICE, node: NODE, secret: LABELS, config: LABELS };

export const SWARM_FIELDS: Catalogue = {
  fields: [...SERVICE, ...NODE],
  aliases: {
    replicas: ['Mode.Replicated.Replicas'],
    // The CLI sets the platforms from the image's manifest, so they belong to whoever sets the image.
    image: [`${CONTAINER[0]}.Image`, 'TaskTemplate.Placement.Platforms'],
  },
};

/**
 * `docker stack deploy` notes the file's image in this label, and leaves the live image alone while the two agree. If the
 * label named an image that was never stored, a later deploy of that image would succeed and change nothing.
 */
const STACK_IMAGE = 'Labels.com.docker.stack.image';

export type Keep = (spec: Json, current: Snapshot) => Kept;

/** Undefined if none of the paths lies in this kind of object. */
export function swarmKeep(
  paths: readonly string[],
  kind: { name: SwarmKind; shape: Shape },
  api: Spelling,
): Keep | undefined {
  const selectors = selectorsFor(paths, { ...SWARM_FIELDS, fields: FIELDS[kind.name] ?? [] }, api);
  if (selectors.length === 0) return undefined;
  if (selectors.some((selector) => coversImage(selector, api))) {
    selectors.push(...selectorsFor([STACK_IMAGE], { fields: LABELS, aliases: {} }, api));
  }
  return (spec, current) => {
    const kept = keepLive(selectors, spec, current.spec, kind.shape);
    if (api === SPELLING.engine || !changesRegistry(spec, kept.spec, api)) return kept;
    // In the Control API the credentials are part of the spec.
    const credentials = `${CONTAINER[api]}.pull_options`.split('.').map((name) => ({ field: name }));
    return keepLive([...selectors, credentials], spec, current.spec, kind.shape);
  };
}

function coversImage(selector: Selector, api: Spelling): boolean {
  const image = `${CONTAINER[api]}.Image`.toLowerCase().split('.');
  return selector.every((step, at) => 'field' in step && step.field.toLowerCase() === image[at]);
}

/** A caller's credentials are for the registry of its own image, and must not be presented to that of a kept one. */
export function changesRegistry(sent: Json | undefined, written: Json, api: Spelling): boolean {
  const [before, after] = [sent, written].map((spec) => {
    const image = field(spec, ...CONTAINER[api].split('.'), 'Image');
    // As in Docker, a first part without a dot or a port is a user of Docker Hub.
    return (typeof image === 'string' && /^(localhost|[^/]*[.:][^/]*)\//.exec(image)?.[1]) || 'docker.io';
  });
  return before !== after;
}
