// What `doctor` asks Nomad: whether its check-index is atomic, and what the two tokens may do.
import { randomUUID } from 'node:crypto';
import { ROOT_CONTEXT } from '@opentelemetry/api';
import type { RawHeaders } from '../../relay/http/message.ts';
import type { Finding } from '../front.ts';
import type { NomadContext, NomadOptions } from './context.ts';
import { describeFailure, type Variables } from './multi-sidecar/variables.ts';
import { type Get, lacksLocks, lacksNodePools, losesUpdates, readServerVersions } from './server-versions.ts';

const NO_LOCKS: Finding = {
  level: 'fail',
  text: '--nomad-shared needs the variable locks of Nomad 1.7, and without them every write is refused',
  fix: 'upgrade every server to 1.7 or later, or run one sidecar and leave out --nomad-shared',
};

const LONE_SIDECAR: Finding = {
  level: 'warn',
  text: "this Nomad has no variable locks, so two sidecars can lose each other's edits",
  fix: 'upgrade every server to 1.7 or later, or send every write through one sidecar',
};

const TURNS_ONLY: Finding = {
  level: 'warn',
  text: 'before Nomad 1.6, writes only take turns: no rebase, no merge and no authored index',
  fix: 'upgrade every server to 1.6 or later',
};

export async function diagnose(
  { pools }: NomadContext,
  variables: Variables,
  { user, index, shared, token }: NomadOptions,
  signal: AbortSignal,
): Promise<Finding[]> {
  const headers = user.token ? ['X-Nomad-Token', user.token] : [];
  const get: Get = (path, query) => {
    const target = query ? `${path}?${new URLSearchParams(query).toString()}` : path;
    return pools.writes.fetch({ method: 'GET', target, headers }, { signal });
  };
  const leader = await get('/v1/status/leader');
  if (!/^".*"\s*$/.test(leader.body.toString())) {
    const text = `GET /v1/status/leader gave status ${leader.status}, and no Nomad agent's answer`;
    return [{ level: 'fail', text, fix: 'check the address and its scheme, and what a gateway before it allows' }];
  }
  const versions = await readServerVersions(get);
  const findings = [
    ...servers(versions, shared !== 'off' && !versions.some(lacksLocks)),
    await userRights(get, user.namespace ?? 'default'),
  ];
  if (shared === 'off') {
    const text = 'the authored index lasts for six versions of a job';
    return index === 'authored' ? [...findings, { level: 'warn', text, fix: 'leave out --no-nomad-shared' }] : findings;
  }
  const isAtomic = versions.length > 0 && !versions.some(losesUpdates);
  if (shared !== 'required' && isAtomic && index !== 'authored') return findings;
  const holder = token ? 'the sidecar' : 'your token';
  const rights = versions.some(lacksLocks) ? NO_LOCKS : await ownRights(variables, holder, headers, signal);
  if (shared === 'required' || rights.level === 'ok') return [...findings, rights];
  // By default a write goes without its lock.
  return [...findings, rights === NO_LOCKS ? LONE_SIDECAR : { ...rights, level: 'warn' }];
}

function servers(versions: string[], isShared: boolean): Finding[] {
  if (versions.length === 0)
    return [{ level: 'warn', text: "the servers' version is hidden", fix: 'set a NOMAD_TOKEN that may read nodes' }];
  const findings: Finding[] = [{ level: 'ok', text: `Nomad ${versions.join(', ')}, with a leader` }];
  if (versions.some(lacksNodePools)) findings.push(TURNS_ONLY);
  if (!versions.some(losesUpdates)) return [...findings, { level: 'ok', text: 'its check-index is atomic' }];
  const route = isShared ? 'specgate' : 'this one sidecar';
  const text = 'its check-index is not atomic: a write that bypasses specgate can be lost, or lose another';
  return [...findings, { level: 'warn', text, fix: `send every write through ${route}; or upgrade to 2.0.1` }];
}

async function userRights(get: Get, namespace: string): Promise<Finding> {
  const { status } = await get(`/v1/job/${randomUUID()}/versions`, { namespace });
  if (status === 404) return { level: 'ok', text: `you may read job history in the namespace ${namespace}` };
  const text = `you may not read job history in the namespace ${namespace} (status ${status}), so your writes only take turns`;
  return { level: 'warn', text, fix: 'set a NOMAD_TOKEN that has read-job' };
}

/**
 * Probes the rights of the sidecar's token, or else the user's, without writing: Nomad checks rights before `cas`, and
 * no variable has the index 1.
 */
async function ownRights(
  variables: Variables,
  holder: string,
  users: RawHeaders,
  signal: AbortSignal,
): Promise<Finding> {
  const job = { region: '', namespace: 'default', id: randomUUID() };
  for (const folder of ['locks', 'notes'] as const) {
    const variable = variables.of(folder, job, ROOT_CONTEXT, users);
    const replies = [
      await variable('GET', signal),
      await variable('PUT', signal, { cas: '1' }, { Items: { probe: 'doctor' } }),
      await variable('DELETE', signal, { cas: '1' }),
    ];
    const denied = replies.find(({ status }) => ![204, 404, 409].includes(status));
    if (denied)
      return {
        level: 'fail',
        text: describeFailure(denied),
        fix: 'give it read, write and destroy on the variables specgate/locks/* and specgate/notes/*',
      };
  }
  // The servers' version may be hidden, so locks are probed too. Before 1.7 Nomad takes this renewal for a write that
  // lacks Items (400), or has no such route (a 404 that names no variable).
  const lock = variables.of('locks', job, ROOT_CONTEXT, users);
  const { status, body } = await lock('PUT', signal, { 'lock-renew': '' }, { Lock: { ID: randomUUID() } });
  if (status === 400 || (status === 404 && !body.includes('variable'))) return NO_LOCKS;
  return { level: 'ok', text: `${holder} may keep locks and notes` };
}
