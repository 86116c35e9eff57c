// The maps, list keys and single values in SwarmKit's specs. Names are those in proto/swarmkit.
import { field, stringifyJson } from '../../json/value.ts';
import { COUNTER, list, MAP, oneValue, SET, type Shape, struct } from '../../spec/shape.ts';
import { configKey, ENV, IMAGE, keyedBy, NETWORKS } from '../../clusters/swarm/common-shapes.ts';

const HOLLOW = { emptyIsAbsent: true };
/** One value that is compared exactly, since it may hold a map. */
const WHOLE = oneValue({ inside: oneValue() });
/** Seconds and nanoseconds only make sense together. */
const DURATION = WHOLE;
/** A health check's duration. Zero stands for the image's own, and the daemon stores it for one that was left out. */
const INHERITED = oneValue({ inside: oneValue(), fallback: {} });
/** SwarmKit always sends a rollout's delay, even when it is zero. */
const DELAY = oneValue({ inside: struct({}, HOLLOW) });
/** Options mean nothing under another driver. */
const DRIVER = oneValue({ inside: struct({ options: MAP }) });
const ONEOF = oneValue({ inside: struct({}) });
const annotations = struct({ labels: MAP }, HOLLOW);

const PORT_KEY = ['published_port', 'target_port', 'protocol', 'publish_mode'];
const PORTS = list((port) => stringifyJson(PORT_KEY.map((name) => field(port, name) ?? 0)));

// These are Swarm's own defaults, as a read with insert_defaults shows them.
const FIVE_SECONDS = oneValue({ inside: oneValue(), fallback: { seconds: 5n } });
const TEN_SECONDS = oneValue({ inside: oneValue(), fallback: { seconds: 10n } });
const ROLLOUT = struct({ delay: DELAY, monitor: FIVE_SECONDS }, { fallback: { parallelism: 1n } });
const ON_ANY_EXIT = 2;
const RESTART = struct({ delay: FIVE_SECONDS, window: DURATION }, { fallback: { condition: ON_ANY_EXIT } });

const RESERVATIONS = struct({ generic: list(keyedBy('resource', 'discrete_resource_spec', 'kind')) }, HOLLOW);

// Hosts, DNS servers, commands and placement preferences are ordered, so they are left as single values.
const CONTAINER = struct({
  image: IMAGE,
  labels: MAP,
  sysctls: MAP,
  env: ENV,
  mounts: list(keyedBy('target'), { element: WHOLE }),
  secrets: list(keyedBy('target', 'file', 'name')),
  configs: list(configKey('target', 'file', 'name')),
  ulimits: list(keyedBy('name')),
  groups: SET,
  capability_add: SET,
  capability_drop: SET,
  stop_grace_period: TEN_SECONDS,
  pull_options: WHOLE,
  dns_config: struct({}, HOLLOW),
  healthcheck: struct(
    { interval: INHERITED, timeout: INHERITED, start_period: INHERITED, start_interval: INHERITED },
    HOLLOW,
  ),
  privileges: struct({ credential_spec: WHOLE, seccomp: WHOLE }, HOLLOW),
});

export const SERVICE: Shape = struct(
  {
    annotations,
    mode: ONEOF,
    task: struct({
      // This oneof holds nearly all of a spec, so it is opened. merge-rules.ts vetoes a change of the choice itself.
      runtime: struct({ container: CONTAINER, attachment: WHOLE, generic: WHOLE }),
      force_update: COUNTER,
      resources: struct({ limits: struct({}, HOLLOW), reservations: RESERVATIONS }, HOLLOW),
      restart: RESTART,
      networks: NETWORKS,
      placement: struct({ constraints: SET }, HOLLOW),
      log_driver: DRIVER,
    }),
    update: ROLLOUT,
    rollback: ROLLOUT,
    endpoint: struct({ ports: PORTS }, HOLLOW),
  },
  { comparedByMeaning: true },
);

export const LABELLED: Shape = struct({ annotations, driver: DRIVER, templating: DRIVER });

export const CLUSTER: Shape = struct({
  annotations,
  orchestration: struct({}, HOLLOW),
  raft: struct({}, HOLLOW),
  dispatcher: struct({ heartbeat_period: DURATION }, HOLLOW),
  // A signing certificate, its key and the rotation counter only make sense together.
  ca_config: oneValue({ inside: struct({}) }),
  task_defaults: struct({ log_driver: DRIVER }, HOLLOW),
  encryption_config: struct({}, HOLLOW),
});

export const VOLUME: Shape = struct({ annotations, driver: DRIVER, access_mode: WHOLE });

export const RESOURCE: Shape = struct({ annotations, payload: WHOLE });
