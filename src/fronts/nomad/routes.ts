// Nomad's routes: which write a job, which show one, and which may never end.
import type { HttpRequest } from '../../relay/http/message.ts';
import { parseTarget, queryValue, type Target } from '../../relay/http/target.ts';
import { SPAN_ONLY_ROUTES } from './span-names.ts';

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

interface RouteGroup {
  /** `{id}` may hold slashes, and `{name}` is one segment. */
  readonly templates: readonly string[];
  /** The role for each method, where it is not `plain`. A stream is one whatever the method. */
  readonly roles: Record<string, Role> | 'stream';
}

/** These write no spec. They are listed so that they are not taken for a job whose id ends in the same way. */
const OTHER_JOB_ROUTES = [
  '/v1/job/{id}/evaluate',
  '/v1/job/{id}/allocations',
  '/v1/job/{id}/evaluations',
  '/v1/job/{id}/periodic/force',
  '/v1/job/{id}/summary',
  '/v1/job/{id}/dispatch',
  '/v1/job/{id}/dispatch/payload',
  '/v1/job/{id}/versions',
  '/v1/job/{id}/deployments',
  '/v1/job/{id}/deployment',
  '/v1/job/{id}/services',
  '/v1/job/{id}/submission',
  '/v1/job/{id}/actions',
];

const DEPLOYMENT_WRITES = [
  '/v1/deployment/fail/{id}',
  '/v1/deployment/promote/{id}',
  '/v1/deployment/allocation-health/{id}',
  '/v1/deployment/unblock/{id}',
];

const STREAMS = [
  '/v1/event/stream',
  '/v1/agent/monitor',
  '/v1/agent/monitor/export',
  '/v1/agent/pprof/{name}',
  '/v1/operator/snapshot',
  '/v1/client/fs/logs/{name}',
  '/v1/client/fs/stream/{name}',
  '/v1/client/fs/cat/{name}',
  '/v1/client/fs/readat/{name}',
  '/v1/client/allocation/{name}/exec',
];

// The first match wins. Nomad picks a job's handler by the end of the path, and only then looks at the method. It
// treats POST as PUT.
const ROUTES: readonly RouteGroup[] = [
  { templates: ['/v1/jobs'], roles: { PUT: 'register' } },
  { templates: ['/v1/job/{id}/plan'], roles: { PUT: 'plan' } },
  { templates: ['/v1/job/{id}/scale'], roles: { PUT: 'scale' } },
  { templates: ['/v1/job/{id}/revert'], roles: { PUT: 'revert' } },
  { templates: ['/v1/job/{id}/stable'], roles: { PUT: 'stable' } },
  { templates: ['/v1/job/{id}/action'], roles: 'stream' },
  { templates: OTHER_JOB_ROUTES, roles: {} },
  { templates: ['/v1/job/{name}/versions/{name}/tag'], roles: { PUT: 'tag', DELETE: 'tag' } },
  // Nomad counts the segments of a tag's path, and does not check that the second is `versions`.
  { templates: ['/v1/job/{name}/{name}/{name}/tag'], roles: { PUT: 'tag', DELETE: 'tag' } },
  { templates: ['/v1/job/{id}'], roles: { GET: 'read', PUT: 'register', DELETE: 'stop' } },
  { templates: DEPLOYMENT_WRITES, roles: { PUT: 'deployment' } },
  { templates: STREAMS, roles: 'stream' },
  { templates: SPAN_ONLY_ROUTES, roles: {} },
];

const TABLE = ROUTES.flatMap(({ templates, roles }) =>
  templates.map((template) => ({ template, pattern: patternOf(template), roles })),
);

function patternOf(template: string): RegExp {
  return new RegExp(`^${template.replace('{id}', '(.*)').replaceAll('{name}', '([^/]*)')}$`, 's');
}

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
