// The fields of a job that a caller can disown with `--keep`.
import { block, type Catalogue } from '../shared/keep-paths.ts';

const GROUP = 'TaskGroups.<name>';
const TASK = `${GROUP}.Tasks.<name>`;
const PLACEMENT = 'Meta Meta.<key> Constraints Affinities';
const HEALTH = 'MaxParallel HealthCheck MinHealthyTime HealthyDeadline';
const UPDATE = `${HEALTH} Stagger ProgressDeadline AutoRevert AutoPromote Canary`;

/** What both a group and a task have. */
function common(parent: string): string[] {
  return [
    ...block(`${parent}.RestartPolicy`, 'Attempts Interval Delay Mode RenderTemplates'),
    ...block(`${parent}.Consul`, 'Namespace Cluster Partition'),
    `${parent}.Services`,
    ...block(
      `${parent}.Services.<name>`,
      `Tags CanaryTags EnableTagOverride PortLabel JobRequest AddressMode Checks Connect Identity Weights OnUpdate Provider
      Cluster Kind TaskName Meta Meta.<key> CanaryMeta CanaryMeta.<key> TaggedAddresses TaggedAddresses.<key>`,
    ),
  ];
}

const PATHS = [
  ...`Stop Name Priority AllAtOnce Datacenters NodePool Spreads Multiregion TaskGroups ${PLACEMENT}`.split(' '),
  ...block('Update', UPDATE),
  ...block('Periodic', 'Enabled Spec Specs SpecType ProhibitOverlap TimeZone'),
  ...block('ParameterizedJob', 'Payload MetaRequired MetaOptional'),
  ...block('UI', 'Description Links'),
  ...block(GROUP, `Count Tasks Spreads Networks Volumes Volumes.<key> ShutdownDelay MaxRunDuration ${PLACEMENT}`),
  ...block(`${GROUP}.Networks.<name>`, 'Mode Hostname DNS CNI DynamicPorts ReservedPorts'),
  ...block(`${GROUP}.Update`, UPDATE),
  ...block(`${GROUP}.Migrate`, HEALTH),
  ...block(`${GROUP}.Scaling`, 'Min Max Enabled Policy Policy.<key>'),
  ...block(`${GROUP}.ReschedulePolicy`, 'Attempts Interval Delay DelayFunction MaxDelay Unlimited'),
  ...block(`${GROUP}.EphemeralDisk`, 'Sticky SizeMB Migrate'),
  ...block(`${GROUP}.Disconnect`, 'LostAfter StopOnClientAfter Replace Reconcile'),
  ...common(GROUP),
  ...block(
    TASK,
    `Driver User Config Config.<key> Env Env.<key> Secrets Templates Artifacts VolumeMounts ScalingPolicies Actions Leader
    KillTimeout KillSignal ShutdownDelay DispatchPayload CSIPluginConfig Schedule Identities ${PLACEMENT}`,
  ),
  ...block(`${TASK}.Resources`, 'CPU Cores MemoryMB MemoryMaxMB DiskMB SecretsMB Networks Devices NUMA'),
  ...block(`${TASK}.LogConfig`, 'MaxFiles MaxFileSizeMB Disabled'),
  ...block(`${TASK}.Lifecycle`, 'Hook Sidecar'),
  ...block(`${TASK}.Identity`, 'Audience ChangeMode ChangeSignal Env File Filepath TTL'),
  ...block(`${TASK}.Vault`, 'Role Namespace Cluster Env DisableFile ChangeMode ChangeSignal AllowTokenExpiration'),
  ...common(TASK),
];

export const JOB_FIELDS: Catalogue = {
  fields: PATHS.map((path) => [path]),
  aliases: { replicas: ['TaskGroups.*.Count'], image: ['TaskGroups.*.Tasks.*.Config.image'] },
};
