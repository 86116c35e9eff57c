// Nomad's routes: which write a job, which show one, and which may never end.
import type { HttpRequest } from '../../relay/http/message.ts';
import { parseTarget, queryValue, type Target } from '../../relay/http/target.ts';

type WriteRole = 'register' | 'scale' | 'revert' | 'stable' | 'tag' | 'stop' | 'deployment';
type Role = WriteRole | 'read' | 'plan' | 'stream' | 'plain';

export interface Call {
  readonly role: Role;
  readonly template: string | undefined;
  readonly target: Target;
  /** The id in the path. */
  readonly ref: string;
  /** A blocking query or a stream. */
  readonly endless: boolean;
}

const under = (prefix: string, names: string): string => names.replace(/\S+/g, (name) => `${prefix}/${name}`);

// The first match wins. Nomad picks a job's handler by the end of the path, so `{id}` may hold slashes, and only then
// looks at the method. POST is PUT.
const ROUTES: [templates: string, roles: Record<string, Role> | 'stream'][] = [
  ['/v1/jobs', { PUT: 'register' }],
  ['/v1/job/{id}/plan', { PUT: 'plan' }],
  ['/v1/job/{id}/scale', { PUT: 'scale' }],
  ['/v1/job/{id}/revert', { PUT: 'revert' }],
  ['/v1/job/{id}/stable', { PUT: 'stable' }],
  ['/v1/job/{id}/action', 'stream'],
  [
    under(
      '/v1/job/{id}',
      `evaluate allocations evaluations periodic/force summary dispatch dispatch/payload versions deployments
       deployment services submission actions`,
    ),
    {},
  ],
  ['/v1/job/{name}/versions/{name}/tag', { PUT: 'tag', DELETE: 'tag' }],
  // Nomad counts the segments of a tag's path, and does not read the second.
  ['/v1/job/{name}/{name}/{name}/tag', { PUT: 'tag', DELETE: 'tag' }],
  ['/v1/job/{id}', { GET: 'read', PUT: 'register', DELETE: 'stop' }],
  [under('/v1/deployment', 'fail/{id} promote/{id} allocation-health/{id} unblock/{id}'), { PUT: 'deployment' }],
  [
    under(
      '/v1',
      `event/stream agent/monitor agent/monitor/export agent/pprof/{name} operator/snapshot client/fs/logs/{name}
       client/fs/stream/{name} client/fs/cat/{name} client/fs/readat/{name} client/allocation/{name}/exec`,
    ),
    'stream',
  ],
  [
    under(
      '/v1',
      `jobs/parse jobs/statuses validate/job allocations allocation/{name} allocation/{name}/stop
       allocation/{name}/checks allocation/{name}/services evaluations evaluations/count evaluation/{name}
       evaluation/{name}/allocations deployments deployment/{name} deployment/allocations/{name} deployment/pause/{name}
       nodes node/pools node/pool/{name} node/pool/{name}/nodes node/pool/{name}/jobs node/{name} node/{name}/allocations
       node/{name}/drain node/{name}/eligibility node/{name}/evaluate node/{name}/purge vars var/{id} services
       service/{id} namespaces namespace namespace/{name} regions search search/fuzzy scaling/policies
       scaling/policy/{name} status/leader status/peers metrics volumes volume/csi/{id} volume/host/{id} plugins
       plugin/csi/{name} system/gc system/reconcile/summaries`,
    ),
    {},
  ],
  [
    `${under('/v1/agent', 'self health members servers host join force-leave schedulers')}
     ${under('/v1/acl', 'bootstrap login policies policy/{name} tokens token token/self token/{id} roles role role/{id}')}
     ${under('/v1/acl', 'auth-methods auth-method/{name} binding-rules binding-rule/{name} oidc/{name}')}
     ${under('/v1/client', 'stats gc metadata fs/ls/{name} fs/stat/{name}')}
     ${under('/v1/client/allocation/{name}', 'stats restart signal gc checks')}
     ${under('/v1/operator', 'raft/{id} keyring/{id} autopilot/configuration autopilot/health scheduler/configuration')}
     /.well-known/jwks.json /ui/{id}`,
    {},
  ],
];

const TABLE = ROUTES.flatMap(([templates, roles]) =>
  templates.split(/\s+/).map((template) => {
    const pattern = new RegExp(`^${template.replace('{id}', '(.*)').replaceAll('{name}', '([^/]*)')}$`, 's');
    return { template, pattern, roles };
  }),
);

export function recognise({ method, target: text }: HttpRequest): Call {
  const target = parseTarget(text);
  const blocks = target.rawQuery !== '' && Number(queryValue(target, 'index')) > 0;
  for (const { template, pattern, roles } of TABLE) {
    const match = pattern.exec(target.path);
    if (!match) continue;
    const role = roles === 'stream' ? roles : (roles[method === 'POST' ? 'PUT' : method] ?? 'plain');
    const endless = role === 'stream' || (blocks && (role === 'read' || role === 'plain'));
    return { role, template, target, ref: match[1] ?? '', endless };
  }
  return { role: 'plain', template: undefined, target, ref: '', endless: blocks };
}
