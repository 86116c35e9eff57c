// What `doctor` asks Nomad: whether its check-index is atomic, and what the two tokens may do.
import { randomUUID } from 'node:crypto';
import { ROOT_CONTEXT } from '@opentelemetry/api';
import { field, parseUnambiguous } from '../../guard/json.ts';
import type { HttpReply } from '../../relay/http/message.ts';
import type { Finding } from '../front.ts';
import type { Nomad, NomadOptions } from './nomad.ts';
import { failure, type Variables } from './shared/variables.ts';

type Get = (target: string) => Promise<HttpReply>;

export async function examine(
  { pools, shared }: Nomad,
  variables: Variables,
  { user, index }: NomadOptions,
  signal: AbortSignal,
): Promise<Finding[]> {
  const headers = user.token ? ['X-Nomad-Token', user.token] : [];
  const get: Get = (target) => pools.writes.fetch({ method: 'GET', target, headers }, { signal });
  const leader = await get('/v1/status/leader');
  if (!/^".*"\s*$/.test(leader.body.toString())) {
    const text = `GET /v1/status/leader gave status ${leader.status}, and no Nomad agent's answer`;
    return [{ level: 'fail', text, fix: 'check the address and its scheme, and what a gateway before it allows' }];
  }
  const findings = [...(await servers(get, shared !== undefined)), await userRights(get, user.namespace ?? 'default')];
  if (shared) findings.push(await ownRights(variables, signal));
  else if (index === 'authored')
    findings.push({
      level: 'warn',
      text: 'the authored index lasts for six versions of a job',
      fix: 'add --nomad-shared',
    });
  return findings;
}

/** The state store checks the index again from 2.0.1, and from two Enterprise patch releases. */
export function losesUpdates(version: string): boolean {
  const [major = 0, minor = 0, patch = 0] = version.split('.').map((part) => Number.parseInt(part, 10));
  if (major === 1 && version.includes('+ent')) return !((minor === 11 && patch >= 5) || (minor === 10 && patch >= 11));
  return major < 2 || (major === 2 && minor === 0 && patch < 1);
}

async function servers(get: Get, shared: boolean): Promise<Finding[]> {
  const members = field(parseUnambiguous((await get('/v1/agent/members')).body), 'Members');
  const builds = (Array.isArray(members) ? members : []).map((member) => field(member, 'Tags', 'build'));
  const versions = [...new Set(builds.filter((build) => typeof build === 'string'))];
  if (versions.length === 0)
    return [{ level: 'warn', text: "the servers' version is hidden", fix: 'set a NOMAD_TOKEN that may read nodes' }];
  const named: Finding = { level: 'ok', text: `Nomad ${versions.join(', ')}, with a leader` };
  if (!versions.some(losesUpdates)) return [named, { level: 'ok', text: 'its check-index is atomic' }];
  const route = shared ? 'sidecars that have --nomad-shared' : 'this one sidecar, or give several --nomad-shared';
  const text = 'its check-index is not atomic: a write that bypasses specgate can be lost, or lose another';
  return [named, { level: 'warn', text, fix: `send every write through ${route}; or upgrade to 2.0.1` }];
}

async function userRights(get: Get, namespace: string): Promise<Finding> {
  const query = new URLSearchParams({ namespace }).toString();
  const { status } = await get(`/v1/job/${randomUUID()}/versions?${query}`);
  if (status === 404) return { level: 'ok', text: `you may read job history in the namespace ${namespace}` };
  const text = `you may not read job history in the namespace ${namespace} (status ${status}), so your writes only take turns`;
  return { level: 'warn', text, fix: 'set a NOMAD_TOKEN that has read-job' };
}

/** Nomad checks rights before `cas`, and no variable has this one, so nothing is written. */
async function ownRights(variables: Variables, signal: AbortSignal): Promise<Finding> {
  const job = { region: '', namespace: 'default', id: randomUUID() };
  for (const folder of ['locks', 'notes'] as const) {
    const variable = variables.of(folder, job, ROOT_CONTEXT);
    const replies = [
      await variable('GET', signal),
      await variable('PUT', signal, { cas: '1' }, { Items: { probe: 'doctor' } }),
      await variable('DELETE', signal, { cas: '1' }),
    ];
    const refused = replies.find(({ status }) => ![204, 404, 409].includes(status));
    if (refused)
      return {
        level: 'fail',
        text: failure(refused),
        fix: 'give it read, write and destroy on the variables specgate/*',
      };
  }
  return { level: 'ok', text: 'the sidecar may keep its locks and notes' };
}
