// What `doctor` asks Nomad: whether its check-index is atomic, and what the user's and the sidecar's tokens may do.
import { randomUUID } from 'node:crypto';
import { ROOT_CONTEXT } from '@opentelemetry/api';
import { ask } from '../../clusters/nomad/api.ts';
import type { RawHeaders } from '../../relay/http/message.ts';
import type { Finding } from '../front.ts';
import type { NomadContext, NomadOptions } from './context.ts';
import {
  type Ask,
  describeRights,
  hasLocks,
  NEEDS_POLICY,
  namespaceProblem,
  policyFor,
  readRights,
  whyInvalid,
} from './doctor-deploy.ts';
import { describeFailure, type Variables } from './multi-sidecar/variables.ts';
import { lacksNodePools, losesUpdates, readServerVersions } from './server-versions.ts';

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
  text: 'before Nomad 1.6, writes only take turns: specgate cannot save one from a version conflict',
  fix: 'upgrade every server to 1.6 or later',
};

const SHORT_INDEX: Finding = {
  level: 'warn',
  text: 'with no notes in Nomad Variables, the authored index lasts for six versions of a job',
  fix: 'leave out --no-nomad-shared',
};

export async function diagnose(
  { pools }: NomadContext,
  variables: Variables,
  options: NomadOptions,
  signal: AbortSignal,
): Promise<Finding[]> {
  const { user, cli, shared, token } = options;
  const askWith =
    (headers: RawHeaders): Ask =>
    (namespace, call) =>
      ask(pools.writes, { region: cli.region, namespace, headers }, call, { signal });
  const asUser = askWith(cli.headers);
  const leader = await asUser('default', { template: '/v1/status/leader' });
  const isNomad = /^".*"\s*$/.test(leader.body.toString());
  if (!isNomad) {
    const text = `this does not answer as Nomad does: GET /v1/status/leader gave status ${leader.status}`;
    return [{ level: 'fail', text, fix: 'check the address, its scheme and NOMAD_REGION, and what a gateway allows' }];
  }
  const invalid = [
    ...(user.token ? await invalidToken(asUser, 'the token') : []),
    ...(token ? await invalidToken(askWith(['X-Nomad-Token', token()]), 'the token in --nomad-token-file') : []),
  ];
  if (invalid.length > 0) return invalid;
  const absent = cli.isChosen && (await namespaceProblem(asUser, cli.namespace));
  if (absent) return [absent];

  const versions = await readServerVersions((template) => asUser('default', { template }), cli.region || undefined);
  const serverHasLocks = await hasLocks(asUser);
  const rights = await readRights(asUser, cli);
  const findings = [
    ...servers(versions, shared !== 'off' && serverHasLocks),
    ...describeRights(rights, Boolean(user.token), serverHasLocks),
    ...(await sharing(versions, serverHasLocks, variables, options, signal)),
  ];
  return withPolicy(findings, rights.namespace);
}

async function invalidToken(asHolder: Ask, which: string): Promise<Finding[]> {
  const why = await whyInvalid(asHolder);
  const fix =
    "use a token's Secret ID, not its Accessor ID, and check that it is from this cluster and has not expired";
  return why === undefined ? [] : [{ level: 'fail', text: `${which} is not valid here (${why})`, fix }];
}

/** Only the last finding that needs the policy prints it. */
function withPolicy(findings: Finding[], namespace: string): Finding[] {
  const last = findings.findLast((finding) => finding.level !== 'ok' && finding.fix === NEEDS_POLICY);
  const fix = `run this with a management token, and use the Secret ID that it prints:\n\n${policyFor(namespace)}\n`;
  return findings.map((finding) => (finding === last ? { ...finding, fix } : finding));
}

function servers(versions: string[], isShared: boolean): Finding[] {
  // A deploy does not need the version, so the policy does not ask for the right to see it.
  if (versions.length === 0)
    return [
      { level: 'ok', text: "Nomad, with a leader; the servers' version is hidden from a token without node:read" },
    ];
  const findings: Finding[] = [{ level: 'ok', text: `Nomad ${versions.join(', ')}, with a leader` }];
  if (versions.some(lacksNodePools)) findings.push(TURNS_ONLY);
  if (!versions.some(losesUpdates)) return [...findings, { level: 'ok', text: 'its check-index is atomic' }];
  const route = isShared ? 'specgate' : 'this one sidecar';
  const text = 'its check-index is not atomic: a write that bypasses specgate can be lost, or overwrite another';
  return [...findings, { level: 'warn', text, fix: `send every write through ${route}, or upgrade to 2.0.1` }];
}

/** Whether sidecars can share the locks and notes of single jobs, where they need to. */
async function sharing(
  versions: string[],
  serverHasLocks: boolean,
  variables: Variables,
  options: NomadOptions,
  signal: AbortSignal,
): Promise<Finding[]> {
  const { index, shared } = options;
  if (shared === 'off') return index === 'authored' ? [SHORT_INDEX] : [];
  const isAtomic = versions.length > 0 && !versions.some(losesUpdates);
  if (shared !== 'required' && isAtomic && index !== 'authored') return [];
  if (!serverHasLocks) return [shared === 'required' ? NO_LOCKS : LONE_SIDECAR];
  const rights = await ownRights(variables, options, signal);
  // By default a write goes without its lock.
  return [shared === 'required' || rights.level === 'ok' ? rights : { ...rights, level: 'warn' }];
}

/**
 * Probes the rights of the sidecar's token, or else the user's, without writing: Nomad checks rights before `cas`, and
 * no variable has the index 1.
 */
async function ownRights(variables: Variables, { token, cli }: NomadOptions, signal: AbortSignal): Promise<Finding> {
  const holder = token ? 'the sidecar' : 'the token';
  const job = { region: cli.region, namespace: 'default', id: randomUUID() };
  for (const folder of ['locks', 'notes'] as const) {
    const variable = variables.of(folder, { job, headers: cli.headers }, ROOT_CONTEXT);
    const replies = [
      await variable('GET', signal),
      await variable('PUT', signal, { cas: '1' }, { Items: { probe: 'doctor' } }),
      await variable('DELETE', signal, { cas: '1' }),
    ];
    const denied = replies.find(({ status }) => ![204, 404, 409].includes(status));
    if (!denied) continue;
    if (denied.status !== 403) return { level: 'fail', text: describeFailure(denied), fix: "see the servers' logs" };
    return {
      level: 'fail',
      text: `${holder} may not keep the locks and notes by which sidecars protect each other's edits`,
      fix: token ? 'give the token in --nomad-token-file the policy in deploy/nomad-policy.hcl' : NEEDS_POLICY,
    };
  }
  return { level: 'ok', text: `${holder} may keep the locks and notes of single jobs` };
}
