// The maps, list keys and single values in the Engine API's specs.
import { field, isObject, type Json, stringifyJson } from '../../json/value.ts';
import { COUNTER, list, MAP, oneValue, SET, type Shape, struct } from '../../spec/shape.ts';
import { configKey, ENV, IMAGE, keyedBy, NETWORKS } from './common-shapes.ts';

const HOLLOW = { emptyIsAbsent: true };
const DRIVER = struct({ Options: MAP });

/** A port with the defaults that the daemon fills in. */
function wholePort(port: Json): Json {
  if (!isObject(port)) return port;
  const given = Object.entries(port).filter(([, value]) => value);
  const defaults = Object.entries({ Protocol: 'tcp', PublishMode: 'ingress' }).filter(([name]) => !field(port, name));
  return Object.fromEntries([...given, ...defaults]);
}

function portKey(port: Json): string {
  const whole = wholePort(port);
  return stringifyJson(
    ['PublishedPort', 'TargetPort', 'Protocol', 'PublishMode'].map((name) => field(whole, name) ?? 0),
  );
}

const MOUNT = oneValue({ inside: struct({ VolumeOptions: struct({ Labels: MAP, DriverConfig: DRIVER }) }) });

// Hosts, DNS servers, commands and placement preferences are ordered, so they are left as single values.
const CONTAINER = struct({
  Image: IMAGE,
  Labels: MAP,
  Sysctls: MAP,
  Env: ENV,
  Mounts: list(keyedBy('Target'), { element: MOUNT }),
  Secrets: list(keyedBy('File', 'Name')),
  Configs: list(configKey('File', 'Name')),
  Ulimits: list(keyedBy('Name')),
  Groups: SET,
  CapabilityAdd: SET,
  CapabilityDrop: SET,
  DNSConfig: struct({}, HOLLOW),
  Healthcheck: struct({}, HOLLOW),
  StopGracePeriod: oneValue({ fallback: 10e9 }),
  // Daemons that know NoNewPrivileges show it as false as soon as any other privilege is set.
  Privileges: struct(
    { CredentialSpec: oneValue(), Seccomp: oneValue(), NoNewPrivileges: oneValue({ fallback: false }) },
    HOLLOW,
  ),
});

// These are Swarm's own defaults, as a read with insertDefaults shows them.
const FIVE_SECONDS = oneValue({ fallback: 5e9 });
const RESTART_POLICY = struct({ Delay: FIVE_SECONDS }, { fallback: { Condition: 'any', MaxAttempts: 0 } });
const ONE_BY_ONE = { Parallelism: 1, FailureAction: 'pause', MaxFailureRatio: 0, Order: 'stop-first' };
const ROLLOUT = struct({ Monitor: FIVE_SECONDS }, { fallback: ONE_BY_ONE });

const RESERVATIONS = struct({ GenericResources: list(keyedBy('DiscreteResourceSpec', 'Kind')) }, HOLLOW);
const PORTS = list(portKey, { element: oneValue({ normalize: wholePort }) });

export const SERVICE: Shape = struct(
  {
    Labels: MAP,
    Mode: oneValue({ inside: struct({}) }),
    TaskTemplate: struct({
      ContainerSpec: CONTAINER,
      PluginSpec: oneValue(),
      ForceUpdate: COUNTER,
      Resources: struct({ Limits: struct({}, HOLLOW), Reservations: RESERVATIONS }, HOLLOW),
      RestartPolicy: RESTART_POLICY,
      Networks: NETWORKS,
      Placement: struct({ Constraints: SET }, HOLLOW),
      // Options mean nothing under another driver.
      LogDriver: oneValue({ inside: DRIVER }),
    }),
    UpdateConfig: ROLLOUT,
    RollbackConfig: ROLLOUT,
    EndpointSpec: struct({ Mode: oneValue({ fallback: 'vip' }), Ports: PORTS }, HOLLOW),
  },
  { comparedByMeaning: true },
);

export const LABELLED: Shape = struct({
  Labels: MAP,
  Driver: oneValue({ inside: DRIVER }),
  Templating: oneValue({ inside: DRIVER }),
});

export const SWARM: Shape = struct({
  Labels: MAP,
  TaskDefaults: struct({ LogDriver: oneValue({ inside: DRIVER }) }, HOLLOW),
  // A signing certificate, its key and the rotation counter only make sense together.
  CAConfig: oneValue({ inside: struct({}) }),
});

export const VOLUME: Shape = struct({});
