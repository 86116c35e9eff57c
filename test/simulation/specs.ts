// A Swarm service and a Nomad job. The checker sees a few fields, each of which holds the id of the write that set it.
// Here each field has a place in a real spec: in a map, in a keyed list, or inside an element of one.
import { SERVICE } from '../../src/clusters/swarm/shapes.ts';
import { jobSelectors, keepInJob } from '../../src/fronts/nomad/keep.ts';
import { JOB } from '../../src/clusters/nomad/shapes.ts';
import { SPELLING, swarmKeep } from '../../src/fronts/shared/swarm/keep.ts';
import type { Spec } from '../lab/guarded-cluster/history.ts';

export const FIELDS = ['label', 'flag', 'token', 'image', 'mount'];

/** Clients spell one spec differently: with or without its defaults, and with its lists in another order. */
export interface Spelling {
  defaults: boolean;
  reversed: boolean;
}

const IMAGE = 'registry.example/shop:';
const ROLLOUT = { Parallelism: 1, FailureAction: 'pause', Monitor: 5e9, MaxFailureRatio: 0, Order: 'stop-first' };
const RESTART = { Condition: 'any', Delay: 5e9, MaxAttempts: 0 };

function present(values: Record<string, string | undefined>): Spec {
  const found = {};
  for (const name in values) if (values[name] && values[name] !== 'stable') found[name] = values[name];
  return found;
}

const isDistinct = (list: any[], key: (element: any) => string) => new Set(list.map(key)).size === list.length;

export const service = {
  shape: SERVICE,
  keep: swarmKeep(['Mode.Replicated.Replicas'], { name: 'service', shape: SERVICE }, SPELLING.engine),
  build({ label, flag, token, image = 'stable', mount }: Spec, replicas: number, { defaults, reversed }: Spelling) {
    const Env = ['PORT=80', flag && `FLAG=${flag}`, 'TZ=UTC', token && `TOKEN=${token}`].filter(Boolean);
    const Mounts = [{ Type: 'volume', Source: 'logs', Target: '/logs' }];
    if (mount) Mounts.push({ Type: 'volume', Source: mount, Target: '/data' });
    if (reversed) for (const list of [Env, Mounts]) list.reverse();
    const ContainerSpec = { Image: IMAGE + image, Env, Mounts, ...(defaults && { StopGracePeriod: 10e9 }) };
    const port = { TargetPort: 80, PublishedPort: 8080, ...(defaults && { Protocol: 'tcp', PublishMode: 'ingress' }) };
    return {
      Name: 'shop',
      ...(label && { Labels: { 'com.example.release': label } }),
      TaskTemplate: { ContainerSpec, ForceUpdate: 0, ...(defaults && { RestartPolicy: RESTART }) },
      Mode: { Replicated: { Replicas: replicas } },
      EndpointSpec: { Ports: [port], ...(defaults && { Mode: 'vip' }) },
      ...(defaults && { UpdateConfig: ROLLOUT }),
    };
  },
  fields({ Labels, TaskTemplate: { ContainerSpec } }: any) {
    const variable = (name: string) => ContainerSpec.Env.findLast((each) => each.startsWith(name))?.slice(name.length);
    return present({
      label: Labels?.['com.example.release'],
      flag: variable('FLAG='),
      token: variable('TOKEN='),
      image: ContainerSpec.Image.slice(IMAGE.length),
      mount: ContainerSpec.Mounts.findLast(({ Target }) => Target === '/data')?.Source,
    });
  },
  replicas: (spec: any): number => spec.Mode.Replicated.Replicas,
  /** What no client edits is still there, and no list has a key twice. */
  isWhole({ Name, TaskTemplate: { ContainerSpec }, EndpointSpec: { Ports } }: any) {
    const { Env, Mounts } = ContainerSpec;
    const hasRest = Name === 'shop' && Ports.length === 1 && Ports[0].PublishedPort === 8080;
    const hasEnv = Env.includes('PORT=80') && Env.includes('TZ=UTC') && isDistinct(Env, (each) => each.slice(0, 3));
    return hasRest && hasEnv && Mounts.some(({ Source }) => Source === 'logs') && isDistinct(Mounts, (m) => m.Target);
  },
  /** Swarm stores a spec as it was spelled. */
  stored: (spec: any) => spec,
};

const COUNTS = jobSelectors(['replicas']);
const named = (list: any[], name: string) => list.findLast(({ Name }) => Name === name);

export const job = {
  shape: JOB,
  keep: (spec, current) => keepInJob(COUNTS, spec, current.spec),
  build({ label, flag, token, image = 'stable', mount }: Spec, Count: number, { defaults, reversed }: Spelling) {
    const Templates = [{ DestPath: 'local/app.conf', EmbeddedTmpl: 'port = 80' }];
    if (mount) Templates.push({ DestPath: 'local/data', EmbeddedTmpl: mount });
    const Env = { PORT: '80', ...(flag && { FLAG: flag }) };
    const Tasks = [
      { Name: 'app', Driver: 'docker', Config: { image: IMAGE + image }, Env, Templates },
      { Name: 'proxy', Driver: 'docker', Config: { image: 'envoy' }, ...(token && { Env: { TOKEN: token } }) },
    ];
    if (reversed) Tasks.reverse();
    return {
      ID: 'shop',
      ...(defaults && { Type: 'service', Priority: 50, Namespace: 'default' }),
      ...(label && { Meta: { release: label } }),
      TaskGroups: [{ Name: 'web', Count, Tasks }],
    };
  },
  fields({ Meta, TaskGroups: [{ Tasks }] }: any) {
    const { Env, Config, Templates } = named(Tasks, 'app');
    return present({
      label: Meta?.release,
      flag: Env.FLAG,
      token: named(Tasks, 'proxy').Env?.TOKEN,
      image: Config.image.slice(IMAGE.length),
      mount: Templates.findLast(({ DestPath }) => DestPath === 'local/data')?.EmbeddedTmpl,
    });
  },
  replicas: (spec: any): number => spec.TaskGroups[0].Count,
  isWhole({ ID, TaskGroups }: any) {
    const [{ Tasks }] = TaskGroups;
    const { Env, Templates } = named(Tasks, 'app');
    const hasRest = ID === 'shop' && TaskGroups.length === 1 && Tasks.length === 2 && Env.PORT === '80';
    const hasTemplates = Templates[0].EmbeddedTmpl === 'port = 80' && isDistinct(Templates, (each) => each.DestPath);
    return hasRest && hasTemplates && named(Tasks, 'proxy').Config.image === 'envoy';
  },
  /** Nomad fills in the defaults. The model also keeps one order, since to Nomad another order is a change. */
  stored: (spec: any) => job.build(job.fields(spec), job.replicas(spec), { defaults: true, reversed: false }),
};
