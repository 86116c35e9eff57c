// Service specs as clients write them: any field may be left out, null, empty or set.
import fc from 'fast-check';

const one = fc.constantFrom;
/** A block with any of its `optional` fields, some of them null. */
const block = (optional, required = {}) =>
  fc.record(
    {
      ...Object.fromEntries(
        Object.entries<any>(optional).map(([name, value]) => [name, fc.option(value, { freq: 8 })]),
      ),
      ...required,
    },
    { requiredKeys: Object.keys(required), noNullPrototype: true },
  );
const upToOne = (element) => fc.array(element, { maxLength: 1 });
const text = (word) => one('', word);
const texts = (...words) => one([], words);
const flag = fc.boolean();
const count = one(0, 1, 2);
const duration = one(0, 5e9);
const map = one<any>({}, { a: '' }, { a: null }, { a: '1' }, { A: '1' });
const driver = block({ Name: text('local'), Options: map });
const file = block({ UID: text('0'), GID: text('0'), Mode: one(0, 0o444) }, { Name: one('f') });

const rollout = block({
  Parallelism: count,
  Delay: duration,
  FailureAction: one('', 'pause', 'continue'),
  Monitor: duration,
  MaxFailureRatio: one(0, 0.1, 1 / 3),
  Order: one('', 'stop-first', 'start-first'),
});

const mounts = fc
  .tuple(
    block(
      {
        Type: one('', 'bind', 'BIND'),
        ReadOnly: flag,
        Consistency: text('cached'),
        BindOptions: block({ Propagation: one('', 'rprivate', 'Shared'), NonRecursive: flag }),
      },
      { Source: one('/tmp'), Target: one('/bind') },
    ),
    block(
      { Source: text('data'), VolumeOptions: block({ NoCopy: flag, Labels: map, DriverConfig: driver }) },
      { Type: one('volume'), Target: one('/volume') },
    ),
    block(
      { TmpfsOptions: block({ SizeBytes: one(0, 4096), Mode: one(0, 0o700), Options: one([], [['exec']]) }) },
      { Type: one('tmpfs'), Target: one('/tmpfs') },
    ),
  )
  .chain((all) => fc.subarray(all));

const container = ({ secret, config }) =>
  block(
    {
      Labels: map,
      Command: texts('sleep'),
      Args: one([], ['1'], [''], [null]),
      Hostname: text('host'),
      Env: texts('A=1', 'B='),
      Dir: text('/'),
      User: text('0'),
      Groups: texts('0'),
      Privileges: block({
        CredentialSpec: block({ Config: one(''), Registry: one('') }, { File: one('spec') }),
        SELinuxContext: block({ Disable: flag, User: text('u'), Role: text('r'), Type: text('t'), Level: text('l') }),
        Seccomp: block({ Mode: text('unconfined') }),
        AppArmor: block({ Mode: text('disabled') }),
        NoNewPrivileges: flag,
      }),
      Init: flag,
      StopSignal: text('SIGINT'),
      TTY: flag,
      OpenStdin: flag,
      ReadOnly: flag,
      Mounts: mounts,
      StopGracePeriod: one(0, 1e10),
      Healthcheck: block({
        Test: texts('NONE'),
        Interval: duration,
        Timeout: duration,
        StartPeriod: duration,
        StartInterval: duration,
        Retries: count,
      }),
      Hosts: texts('127.0.0.2 a'),
      DNSConfig: block({ Nameservers: texts('127.0.0.2'), Search: texts('test'), Options: texts('ndots:1') }),
      Secrets: upToOne(block({}, { File: file, SecretID: one(secret.id), SecretName: one(secret.name) })),
      Configs: upToOne(block({}, { File: file, ConfigID: one(config.id), ConfigName: one(config.name) })),
      Isolation: one('', 'default', 'Process'),
      Sysctls: map,
      CapabilityAdd: texts('CAP_CHOWN'),
      CapabilityDrop: texts('CAP_KILL'),
      Ulimits: upToOne(block({ Soft: count, Hard: count }, { Name: one('nofile') })),
      OomScoreAdj: count,
    },
    { Image: one('absent') },
  );

const amounts = { NanoCPUs: one(0, 1e8), MemoryBytes: one(0, 2 ** 26) };
const generic = block({}, { DiscreteResourceSpec: block({ Value: count }, { Kind: one('gpu') }) });

/** Replicated services, without a name. `objects` holds the `network` id, `secret` and `config` that they may use. */
export const sparseSpecs = (objects): fc.Arbitrary<any> =>
  block(
    {
      Labels: map,
      Mode: block({ Replicated: block({ Replicas: count }) }),
      UpdateConfig: rollout,
      RollbackConfig: rollout,
      EndpointSpec: fc.oneof(
        block({ Mode: one('', 'vip', 'dnsrr'), Ports: one([]) }),
        block({
          Ports: upToOne(
            block(
              {
                Name: text('web'),
                Protocol: one('', 'tcp', 'UDP'),
                PublishedPort: one(0, 8080),
                PublishMode: one('', 'ingress', 'Host'),
              },
              { TargetPort: one(80) },
            ),
          ),
        }),
      ),
    },
    {
      TaskTemplate: block(
        {
          Resources: block({
            Limits: block({ ...amounts, Pids: count }),
            Reservations: block({ ...amounts, GenericResources: upToOne(generic) }),
            MemorySwappiness: count,
          }),
          RestartPolicy: block({
            Condition: one('', 'any', 'none', 'on-failure'),
            Delay: duration,
            MaxAttempts: count,
            Window: duration,
          }),
          Placement: block({
            Constraints: texts('node.labels.a==1'),
            Preferences: upToOne(block({}, { Spread: block({ SpreadDescriptor: text('node.labels.a') }) })),
            MaxReplicas: count,
            Platforms: upToOne(block({ Architecture: text('amd64'), OS: text('linux') })),
          }),
          Networks: upToOne(block({ Aliases: texts('web'), DriverOpts: map }, { Target: one(objects.network) })),
          LogDriver: driver,
          ForceUpdate: count,
          Runtime: text('container'),
        },
        { ContainerSpec: container(objects) },
      ),
    },
  );

/** Every spec that differs from this one by a single field that is left out. */
export function lessOneField(value): any[] {
  if (typeof value !== 'object' || value === null) return [];
  if (Array.isArray(value)) return value.flatMap((item, i) => lessOneField(item).map((less) => value.with(i, less)));
  return Object.keys(value).flatMap((name) => {
    const { [name]: member, ...rest } = value;
    return [rest, ...lessOneField(member).map((less) => ({ ...value, [name]: less }))];
  });
}
