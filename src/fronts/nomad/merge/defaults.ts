// What Nomad stores for a field that a job leaves out, where that is not zero.
import { foldName, type JsonObject } from '../../../json/value.ts';

const SECOND = 1e9;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;

const HEALTH = { MaxParallel: 1, HealthCheck: 'checks', MinHealthyTime: 10 * SECOND, HealthyDeadline: 5 * MINUTE };
export const UPDATE = { ...HEALTH, Stagger: 30 * SECOND, ProgressDeadline: 10 * MINUTE };

const LONG_LIVED = { Attempts: 2, Interval: 30 * MINUTE, Delay: 15 * SECOND, Mode: 'fail' };
const SHORT_LIVED = { ...LONG_LIVED, Attempts: 3, Interval: 24 * HOUR };

/** A group's policies, by the type of its job. */
export const POLICIES: Record<string, Record<string, JsonObject | undefined> | undefined> = {
  service: {
    RestartPolicy: LONG_LIVED,
    ReschedulePolicy: { Delay: 30 * SECOND, DelayFunction: 'exponential', MaxDelay: HOUR, Unlimited: true },
    Migrate: HEALTH,
  },
  batch: {
    RestartPolicy: SHORT_LIVED,
    ReschedulePolicy: { Attempts: 1, Interval: 24 * HOUR, Delay: 5 * SECOND, DelayFunction: 'constant' },
  },
  system: { RestartPolicy: LONG_LIVED },
  sysbatch: { RestartPolicy: SHORT_LIVED },
};

/** Not in the table below, since a gateway too has a list called Services. */
export const SERVICE = { AddressMode: 'auto', OnUpdate: 'require_healthy', Provider: 'consul', Cluster: 'default' };
export const GATEWAY_PROXY = { ConnectTimeout: 5 * SECOND };

/** The numbers for which a zero, too, gets the default. */
export const ZERO_IS_UNSET: ReadonlySet<string> = new Set(['Priority', 'Passing', 'Warning', 'HealthTimeout']);

// In these blocks a field that is left out has the value given here, or else is zero. Any other block, and every map,
// is compared exactly, which at worst gives a conflict.
const TABLE: Record<string, JsonObject> = {
  Job: { Type: 'service', Priority: 50, Datacenters: ['*'], NodePool: 'default' },
  TaskGroups: { EphemeralDisk: {} },
  Tasks: { KillTimeout: 5 * SECOND, LogConfig: {}, Resources: {} },
  Update: {},
  RestartPolicy: {},
  ReschedulePolicy: {},
  Migrate: HEALTH,
  Scaling: { Enabled: true, Type: 'horizontal' },
  EphemeralDisk: { SizeMB: 300 },
  Disconnect: { Replace: true, Reconcile: 'best_score' },
  Networks: {},
  DynamicPorts: { HostNetwork: 'default' },
  ReservedPorts: { HostNetwork: 'default' },
  DNS: {},
  CNI: {},
  Volume: {},
  MountOptions: {},
  Consul: { Cluster: 'default' },
  Services: {},
  Checks: {},
  CheckRestart: { Grace: SECOND },
  Weights: { Passing: 1, Warning: 1 },
  Connect: {},
  SidecarService: {},
  SidecarTask: { KillTimeout: 5 * SECOND, LogConfig: {}, Resources: {} },
  Proxy: {},
  Upstreams: {},
  MeshGateway: {},
  Expose: {},
  Paths: {},
  TransparentProxy: {},
  Gateway: {},
  Ingress: {},
  Listeners: { Protocol: 'tcp' },
  TLS: {},
  SDS: {},
  RequestHeaders: {},
  ResponseHeaders: {},
  Terminating: {},
  Mesh: {},
  Devices: { Count: 1 },
  NUMA: { Affinity: 'none' },
  Resources: { MemoryMB: 300 },
  LogConfig: { MaxFiles: 10, MaxFileSizeMB: 10 },
  Templates: { ChangeMode: 'restart', Splay: 5 * SECOND, Perms: '0644', LeftDelim: '{{', RightDelim: '}}' },
  ChangeScript: { Timeout: 5 * SECOND },
  Wait: {},
  Secrets: {},
  Actions: {},
  DispatchPayload: {},
  CSIPluginConfig: { MountDir: '/csi', StagePublishBaseDir: '/local/csi', HealthTimeout: 30 * SECOND },
  Artifacts: { GetterMode: 'any' },
  VolumeMounts: { PropagationMode: 'private' },
  Vault: { Env: true, Cluster: 'default', ChangeMode: 'restart', ChangeSignal: 'SIGHUP' },
  Identity: {},
  Identities: {},
  Lifecycle: {},
  Constraints: {},
  Affinities: { Weight: 50 },
  Spreads: { Weight: 50 },
  SpreadTarget: {},
  UI: {},
  Links: {},
  Periodic: { Enabled: true, SpecType: 'cron', TimeZone: 'UTC' },
  ParameterizedJob: { Payload: 'optional' },
};

/** By the folded name of the field that holds the block, or a list of them. */
export const BLOCKS: ReadonlyMap<string, JsonObject> = new Map(
  Object.entries(TABLE).map(([name, defaults]) => [foldName(name), defaults]),
);

/** Maps whose entries are blocks, with the name of the entry in the table. */
export const MAPS_OF_BLOCKS: ReadonlyMap<string, string> = new Map([['volumes', 'volume']]);
