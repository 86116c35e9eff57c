// The releases of one stack, and the client that deploys them.
import { imageOf, isJob } from './engine.ts';

export const STACK = 'shop';
/** Every release has these, and other writers edit them. */
export const SHARED = ['web', 'api'];

export interface Release {
  version: number;
  /** Its `api` cannot run. */
  isBad?: boolean;
  /** Its migration takes long. */
  isSlow?: boolean;
  /** It is deployed without `--prune`. */
  keepsStrays?: boolean;
}

/** From version 2 on, `db` replaces `legacy`. `static` never changes. */
export function specsOf({ version, isBad, isSlow }: Release) {
  const isNew = version >= 2;
  return [
    ...(isNew ? [spec('db', 'db:1', { 'specgate.wave': '-2' })] : []),
    spec('migrate', `migrate:${version}${isSlow ? '-slow' : ''}`, {
      'specgate.wave': '-1',
      ...(isNew && { needs: 'db' }),
    }),
    spec('web', `web:${version}`),
    spec('api', `api:${version}${isBad ? '-bad' : ''}`),
    spec('static', 'static:1'),
    ...(isNew ? [] : [spec('legacy', 'legacy:1')]),
  ];
}

function spec(Name: string, Image: string, labels = {}): any {
  const runsOnce = Name === 'migrate';
  return {
    Name,
    Labels: { 'com.docker.stack.namespace': STACK, ...labels },
    TaskTemplate: {
      ContainerSpec: { Image, Isolation: 'default' },
      RestartPolicy: { Condition: runsOnce ? 'none' : 'any', MaxAttempts: 1 },
      ForceUpdate: 0,
      Runtime: 'container',
    },
    Mode: runsOnce ? { ReplicatedJob: { MaxConcurrent: 1, TotalCompletions: 1 } } : { Replicated: { Replicas: 1 } },
    ...(!runsOnce && {
      UpdateConfig: { Parallelism: 1, FailureAction: 'pause', Monitor: 300e6, MaxFailureRatio: 0, Order: 'stop-first' },
    }),
  };
}

/** An undo leaves a one-shot's spec, so that is no part of being whole. */
export function describe(specs: any[]): string {
  const images = specs.filter((each) => !isJob(each)).map(({ TaskTemplate }) => imageOf(TaskTemplate));
  return images.sort().join(' ');
}

export type Call = (method: string, target: string, body?: unknown) => Promise<{ status: number; body: Buffer }>;

/** The calls of `docker stack deploy --prune`. It carries over the labels and counts that it has read. */
export async function deployStack(release: Release, call: Call): Promise<number> {
  const filters = JSON.stringify({ label: [`com.docker.stack.namespace=${STACK}`] });
  const listed = await call('GET', `/services?filters=${encodeURIComponent(filters)}`);
  if (listed.status !== 200) return 1;
  const services: any[] = JSON.parse(listed.body.toString());
  const specs = specsOf(release);
  for (const { ID, Spec } of services) {
    if (release.keepsStrays || specs.some(({ Name }) => Name === Spec.Name)) continue;
    if ((await call('DELETE', `/services/${ID}`)).status >= 300) return 1;
  }
  for (const next of specs) {
    const { ID, Version, Spec } = services.find((each) => each.Spec.Name === next.Name) ?? {};
    const reply = await (ID
      ? call('POST', `/services/${ID}/update?version=${Version.Index}`, {
          ...next,
          Labels: { ...Spec.Labels, ...next.Labels },
          Mode: Spec.Mode,
        })
      : call('POST', '/services/create', next));
    if (reply.status >= 300) return 1;
  }
  return 0;
}
