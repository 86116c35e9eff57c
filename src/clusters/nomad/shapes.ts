// The maps, list keys and single values in a job.
import { field, type Json } from '../../json/value.ts';
import { list, MAP, oneValue, type Shape, struct } from '../../spec/shape.ts';

/** The first of these fields that holds a name. */
function keyedBy(...names: string[]): (element: Json) => string | undefined {
  return (element) =>
    names.map((name) => field(element, name)).find((key): key is string => typeof key === 'string' && key !== '');
}

const byName = keyedBy('Name');
/** The fields inside only make sense together. */
const WHOLE = oneValue({ inside: struct({}) });

// Two changes to the rule on one attribute must collide, so the attribute alone is the key.
const PLACEMENT = {
  Meta: MAP,
  Constraints: list(keyedBy('LTarget', 'Operand')),
  Affinities: list(keyedBy('LTarget')),
  Spreads: list(keyedBy('Attribute')),
};
const SERVICES = list(byName, {
  label: byName,
  element: struct({
    Meta: MAP,
    CanaryMeta: MAP,
    TaggedAddresses: MAP,
    Connect: WHOLE,
    Identity: WHOLE,
    Weights: WHOLE,
  }),
});

const TASK = struct({
  ...PLACEMENT,
  Config: MAP,
  Env: MAP,
  Services: SERVICES,
  Templates: list(keyedBy('DestPath')),
  Artifacts: list(keyedBy('RelativeDest')),
  VolumeMounts: list(keyedBy('Destination')),
  Identities: list(byName),
  Actions: list(byName),
  Secrets: list(byName),
  Lifecycle: WHOLE,
  Schedule: WHOLE,
  CSIPluginConfig: WHOLE,
});

const PORTS = list(keyedBy('Label'));
// A group has one network. A list of more has a repeated key, which makes it one value.
const NETWORKS = list(() => 'network', {
  element: struct({
    DynamicPorts: PORTS,
    ReservedPorts: PORTS,
    DNS: WHOLE,
    CNI: oneValue({ inside: struct({ Args: MAP }) }),
  }),
});

const GROUP = struct({
  ...PLACEMENT,
  Tasks: list(byName, { label: byName, element: TASK }),
  Services: SERVICES,
  Networks: NETWORKS,
  Volumes: MAP,
  Scaling: struct({ Policy: oneValue({ inside: MAP }) }),
});

// Datacenters is left as one value: two removals could leave it empty, which means everywhere.
export const JOB: Shape = struct({
  ...PLACEMENT,
  TaskGroups: list(byName, { label: byName, element: GROUP }),
  Periodic: WHOLE,
  ParameterizedJob: WHOLE,
  Multiregion: WHOLE,
});
