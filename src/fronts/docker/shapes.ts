// The maps, list keys and single values in the Engine API's specs.
import { field, isObject, type Json, stringifyJson } from '../../json/value.ts';
import { COUNTER, list, MAP, oneValue, SET, type Shape, struct } from '../../guard/shape.ts';
import { ENV, IMAGE, keyedBy } from '../shared/swarm/shapes.ts';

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
// So are Networks: clients send names where the store holds ids.
const CONTAINER = struct({
  Image: IMAGE,
  Labels: MAP,
  Sysctls: MAP,
  Env: ENV,
  Mounts: list(keyedBy('Target'), { element: MOUNT }),
  Secrets: list(keyedBy('File', 'Name')),
  Configs: list(keyedBy('File', 'Name')),
  Ulimits: list(keyedBy('Name')),
  Groups: SET,
  CapabilityAdd: SET,
  CapabilityDrop: SET,
  DNSConfig: struct({}, HOLLOW),
  Privileges: struct({ CredentialSpec: oneValue() }, HOLLOW),
});

export const SERVICE: Shape = struct({
  Labels: MAP,
  Mode: oneValue({ inside: struct({}) }),
  TaskTemplate: struct({
    ContainerSpec: CONTAINER,
    PluginSpec: oneValue(),
    ForceUpdate: COUNTER,
    Resources: struct({ Limits: struct({}, HOLLOW), Reservations: struct({}, HOLLOW) }, HOLLOW),
    Placement: struct({ Constraints: SET }, HOLLOW),
    // Options mean nothing under another driver.
    LogDriver: oneValue({ inside: DRIVER }),
  }),
  EndpointSpec: struct({ Ports: list(portKey, { element: oneValue({ normalize: wholePort }) }) }, HOLLOW),
});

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
