// The kinds of job that people run on Nomad, what can happen to each in a deploy, and the verdict that is right.
// nomad-record.ts records these cases on a real Nomad, a unit test replays them, and deploy-catalogue.test.ts runs them live.

const SECOND = 1e9;

/** What a job's main task is to do. */
interface Build {
  readonly id: string;
  readonly release: string;
  /** A line of shell that runs first. */
  readonly prelude?: string;
  readonly command?: string;
  readonly path?: string;
}

type Kind = (build: Build) => any;

const SERVE = 'exec sleep 86400';
const SERVE_HTTP = 'mkdir -p www; echo ok >www/health; exec busybox httpd -f -p $NOMAD_PORT_http -h www';
const NO_RETRY = { RestartPolicy: { Attempts: 0, Mode: 'fail' }, ReschedulePolicy: { Attempts: 0, Unlimited: false } };
const NO_RESTART = { RestartPolicy: NO_RETRY.RestartPolicy };
const NOWHERE = [{ LTarget: '${attr.kernel.name}', Operand: '=', RTarget: 'plan9' }];
const update = (more = {}) => ({ Update: { MinHealthyTime: 3 * SECOND, ...more } });

function task(Name: string, script: string, more = {}) {
  // Collecting a task's logs takes a process of its own.
  return {
    Name,
    Driver: 'raw_exec',
    Config: { command: '/bin/sh', args: ['-c', script] },
    LogConfig: { Disabled: true },
    ...more,
  };
}

function kind(Type: string, script: string, group: any = {}, extra: any = {}): Kind {
  return ({ id, release, prelude = ':', command }) => {
    const main = task('main', `${prelude}; ${script}`, { Env: { RELEASE: release } });
    if (command) main.Config.command = command;
    const { Tasks = [], ...rest } = group;
    const { TaskGroups = [], ...ofJob } = extra;
    return structuredClone({
      ID: id,
      Type,
      TaskGroups: [{ Name: 'app', Tasks: [main, ...Tasks], ...rest }, ...TaskGroups],
      ...ofJob,
    });
  };
}

function checked(Type: string, group: object, check = {}): Kind {
  return (build) => {
    const Checks = [
      { Name: 'alive', Type: 'http', Path: build.path ?? '/health', Interval: SECOND, Timeout: 5 * SECOND, ...check },
    ];
    const Services = [{ Name: 'app', Provider: 'nomad', PortLabel: 'http', Checks }];
    return kind(Type, SERVE_HTTP, { Networks: [{ DynamicPorts: [{ Label: 'http' }] }], Services, ...group })(build);
  };
}

const hook = (Hook: string, script: string, Sidecar = false) =>
  task(Hook + (Sidecar ? '-sidecar' : ''), script, { Lifecycle: { Hook, Sidecar } });
const quick = (more = {}) => ({ ...NO_RETRY, ...update(more) });
const SHORT_DEADLINE = { HealthyDeadline: 20 * SECOND };

export const KINDS = {
  'service with every default': kind('service', SERVE),
  'rolling service': kind('service', SERVE, { Count: 2, ...quick() }),
  'service with auto_revert': kind('service', SERVE, quick({ AutoRevert: true })),
  'service with max_parallel = 0': kind('service', SERVE, quick({ MaxParallel: 0 })),
  'service with auto_promote': kind('service', SERVE, quick({ Canary: 1, AutoPromote: true })),
  'service with manual canaries': kind('service', SERVE, quick({ Canary: 1 })),
  'service with a check': checked('service', quick(SHORT_DEADLINE)),
  'service with a check and max_parallel = 0': checked('service', quick({ MaxParallel: 0, ...SHORT_DEADLINE })),
  'service with check_restart': checked('service', quick(), { CheckRestart: { Limit: 2, Grace: 10 * SECOND } }),
  'service with hooks and a sidecar': kind('service', SERVE, {
    ...quick(),
    Tasks: [
      hook('prestart', 'true'),
      hook('prestart', SERVE, true),
      hook('poststart', 'true'),
      hook('poststop', 'true'),
    ],
  }),
  'system job': kind('system', SERVE, { ...NO_RESTART, ...update() }),
  'system job with a group for other nodes': kind(
    'system',
    SERVE,
    { ...NO_RESTART, ...update() },
    {
      TaskGroups: [{ Name: 'elsewhere', Constraints: NOWHERE, Tasks: [task('main', SERVE)] }],
    },
  ),
  'batch job': kind('batch', 'sleep 1', NO_RETRY),
  'batch job with a count and a sidecar': kind('batch', 'sleep 1', {
    Count: 2,
    ...NO_RETRY,
    Tasks: [hook('prestart', SERVE, true)],
  }),
  'sysbatch job': kind('sysbatch', 'sleep 1', NO_RESTART),
  'periodic job': kind('batch', 'true', {}, { Periodic: { Spec: '0 0 29 2 *', SpecType: 'cron' } }),
  'parameterized job': kind('batch', 'true', {}, { ParameterizedJob: {} }),
  'service with count 0': kind('service', SERVE, { Count: 0 }),
  'service labelled none': kind('service', SERVE, quick(), { Meta: { specgate_wait: 'none' } }),
  'service labelled complete': kind('service', 'sleep 1', quick(), { Meta: { specgate_wait: 'complete' } }),
  'batch job labelled healthy': kind('batch', SERVE, NO_RETRY, { Meta: { specgate_wait: 'healthy' } }),
} satisfies Record<string, Kind>;

export type KindName = keyof typeof KINDS;
/** `down` is the failure of a bystander, and `waits` an hour's wait for a person. */
export type Expected = 'healthy' | 'failed' | 'rolled back' | 'timed out' | 'waits' | 'down';

export interface Case {
  readonly name: string;
  readonly kind: KindName;
  readonly situation: string;
  /** What is deployed first, and has its verdict before the deploy begins. */
  readonly before?: (id: string) => any;
  readonly job: (id: string) => any;
  readonly expected: Expected;
  /** What the verdict must say. */
  readonly says?: RegExp;
  /** The verdict must come no later than this after the write. */
  readonly withinMs?: number;
}

const PLACE = String.raw`\(allocation \w{8} on node client\)`;
const EXIT_7 = new RegExp(`task main: Terminated: Exit Code: 7 ${PLACE}`);
const NOT_FOUND = new RegExp(`check "alive" fails: status 404: .*Not Found.* ${PLACE}`);

function constrained(job: any) {
  job.TaskGroups[0].Constraints = NOWHERE;
  return job;
}

/** Each makes the release of a kind. All but the first follow a healthy release. */
const SITUATIONS: Record<string, { job: (make: Kind, id: string) => any; says?: RegExp }> = {
  'first deploy': { job: (make, id) => make({ id, release: 'one' }) },
  'unchanged re-run': { job: (make, id) => make({ id, release: 'one' }) },
  'good release': { job: (make, id) => make({ id, release: 'two' }) },
  crash: { job: (make, id) => make({ id, release: 'two', prelude: 'exit 7' }), says: EXIT_7 },
  'missing program': {
    job: (make, id) => make({ id, release: 'two', command: '/nonexistent' }),
    says: /Driver Failure: .*nonexistent/,
  },
  'mistyped constraint': {
    job: (make, id) => constrained(make({ id, release: 'two' })),
    says: /plan9|no node runs group app/,
  },
};

const [OK, FAILED, BACK, LATE, WAITS] = ['healthy', 'failed', 'rolled back', 'timed out', 'waits'] as const;

// biome-ignore format: one row for each kind, and one column for each situation
const TABLE: Record<KindName, readonly Expected[]> = {
  //                                            first  same  good   crash   missing  constraint
  'service with every default':                [OK,    OK,   OK,    FAILED, FAILED,  LATE],
  'rolling service':                           [OK,    OK,   OK,    FAILED, FAILED,  LATE],
  'service with auto_revert':                  [OK,    OK,   OK,    BACK,   BACK,    LATE],
  'service with max_parallel = 0':             [OK,    OK,   OK,    FAILED, FAILED,  LATE],
  'service with auto_promote':                 [OK,    OK,   OK,    FAILED, FAILED,  LATE],
  'service with manual canaries':              [OK,    OK,   WAITS, FAILED, FAILED,  LATE],
  'service with a check':                      [OK,    OK,   OK,    FAILED, FAILED,  LATE],
  'service with a check and max_parallel = 0': [OK,    OK,   OK,    FAILED, FAILED,  LATE],
  'service with check_restart':                [OK,    OK,   OK,    FAILED, FAILED,  LATE],
  'service with hooks and a sidecar':          [OK,    OK,   OK,    FAILED, FAILED,  LATE],
  'system job':                                [OK,    OK,   OK,    FAILED, FAILED,  FAILED],
  'system job with a group for other nodes':   [OK,    OK,   OK,    FAILED, FAILED,  FAILED],
  'batch job':                                 [OK,    OK,   OK,    FAILED, FAILED,  LATE],
  'batch job with a count and a sidecar':      [OK,    OK,   OK,    FAILED, FAILED,  LATE],
  'sysbatch job':                              [OK,    OK,   OK,    FAILED, FAILED,  LATE],
  'periodic job':                              [OK,    OK,   OK,    OK,     OK,      OK],
  'parameterized job':                         [OK,    OK,   OK,    OK,     OK,      OK],
  'service with count 0':                      [OK,    OK,   OK,    OK,     OK,      OK],
  'service labelled none':                     [OK,    OK,   OK,    OK,     OK,      OK],
  'service labelled complete':                 [OK,    OK,   OK,    FAILED, FAILED,  LATE],
  'batch job labelled healthy':                [OK,    OK,   OK,    FAILED, FAILED,  LATE],
};

const regular = (Object.keys(KINDS) as KindName[]).flatMap((name) =>
  Object.entries(SITUATIONS).map(
    ([situation, { job, says }], column): Omit<Case, 'name'> => ({
      kind: name,
      situation,
      before: column === 0 ? undefined : (id) => KINDS[name]({ id, release: 'one' }),
      job: (id) => job(KINDS[name], id),
      expected: TABLE[name][column],
      says: TABLE[name][column] === OK ? undefined : says,
    }),
  ),
);

/** A first deploy of a kind, with something special about it. */
function special(
  name: KindName,
  situation: string,
  expected: Expected,
  {
    build = {},
    edit = () => {},
    isRerun = false,
    ...rest
  }: Partial<Case> & { build?: Partial<Build>; edit?: (group: any, job: any) => unknown; isRerun?: boolean },
): Omit<Case, 'name'> {
  const job = (id: string) => {
    const made = KINDS[name]({ id, release: 'one', ...build });
    edit(made.TaskGroups[0], made);
    return made;
  };
  return { kind: name, situation, expected, job, before: isRerun ? job : undefined, ...rest };
}

const failsAtFirst = (times: number) => `echo >>tries; [ $(wc -l <tries) -gt ${times} ] || exit 7`;
const restarts = (group: any) =>
  (group.RestartPolicy = { Attempts: 9, Delay: SECOND, Interval: 3600 * SECOND, Mode: 'fail' });
const GONE = { path: '/gone' };
const DEFAULTS = 'service with every default';

const specials = [
  special(DEFAULTS, 'crash after 9 s', FAILED, {
    build: { prelude: 'sleep 9; exit 7' },
    says: EXIT_7,
    withinMs: 55_000,
  }),
  special(DEFAULTS, 'two crashes, then health', OK, { build: { prelude: failsAtFirst(2) } }),
  special('rolling service', 'five quick crashes, then health', OK, {
    build: { prelude: failsAtFirst(5) },
    edit: restarts,
  }),
  special('rolling service', 'exit 0', FAILED, { build: { prelude: 'exit 0' }, says: /Terminated: Exit Code: 0/ }),
  special('rolling service', 're-run of a crashing release', 'down', {
    build: { prelude: 'exit 7' },
    isRerun: true,
    says: EXIT_7,
  }),
  special('rolling service', 'too little memory', LATE, {
    edit: (group) => (group.Tasks[0].Resources = { MemoryMB: 900_000 }),
    says: /memory is exhausted/,
  }),
  special('rolling service', 'missing variable', LATE, {
    edit: (group) =>
      (group.Tasks[0].Templates = [{ DestPath: 'local/a', EmbeddedTmpl: '{{ nomadVar "nomad/jobs" }}' }]),
    says: /Template: Missing: nomad.var/,
  }),
  special('rolling service', 'password in the error', FAILED, {
    build: { command: '/bin/client --password=hunter2hunter2' },
    says: /^(?!.*hunter2).*Driver Failure: .*\*\*\*/,
  }),
  special('rolling service', 'unknown label', FAILED, {
    edit: (_, job) => (job.Meta = { specgate_wait: 'yes' }),
    says: /must be "healthy"/,
  }),
  special('service with hooks and a sidecar', 'failing prestart task', FAILED, {
    edit: (group) => (group.Tasks[1].Config.args[1] = 'exit 5'),
    says: /task prestart: Terminated: Exit Code: 5/,
  }),
  special('service with a check', 'failing check', FAILED, { build: GONE, says: NOT_FOUND }),
  special('service with a check', 'slow start', OK, { build: { prelude: 'sleep 5' } }),
  special('service with a check', 'failing check that on_update ignores', OK, {
    build: GONE,
    edit: (group) => (group.Services[0].OnUpdate = 'ignore'),
  }),
  special('service with a check', 'failing check under task_states', OK, {
    build: GONE,
    edit: (group) => (group.Update.HealthCheck = 'task_states'),
  }),
  special('service with a check and max_parallel = 0', 'failing check', FAILED, { build: GONE, says: NOT_FOUND }),
  special('service with a check and max_parallel = 0', 're-run with a failing check', 'down', {
    build: GONE,
    isRerun: true,
    says: NOT_FOUND,
  }),
  special('service with check_restart', 'failing check', FAILED, { build: GONE, says: /check "alive"/ }),
  special('system job', 'no node at all', LATE, { edit: (_, job) => constrained(job), says: /no node runs it.*plan9/ }),
  special('batch job', 'crash, then completion', OK, { build: { prelude: failsAtFirst(1) }, edit: restarts }),
  special('batch job', 're-run of a failed run', FAILED, { build: { prelude: 'exit 7' }, isRerun: true, says: EXIT_7 }),
  special('sysbatch job', 'new tasks for a mistyped datacenter', LATE, {
    before: (id) => KINDS['sysbatch job']({ id, release: 'earlier' }),
    edit: (_, job) => (job.Datacenters = ['nowhere']),
    says: /no node runs it/,
  }),
  special('sysbatch job', 'new version that runs nothing', OK, {
    before: (id) => KINDS['sysbatch job']({ id, release: 'one' }),
    edit: (_, job) => (job.Priority = 60),
  }),
];

export const CASES: readonly Case[] = [...regular, ...specials].map((each) => ({
  ...each,
  name: `${each.kind}: ${each.situation}`,
}));
