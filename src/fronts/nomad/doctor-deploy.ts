// What `doctor` asks Nomad about the user's token: whether it is valid, and may do all that a whole deploy does.
// Each write is one that Nomad refuses after it has checked the token's rights, so nothing is stored.
import { randomUUID } from 'node:crypto';
import { type ApiCall, type CliCaller, VARIABLE } from '../../clusters/nomad/api.ts';
import { DEPLOYS_FOLDER, parse, pathOf } from '../../clusters/nomad/lock-variables.ts';
import type { HttpReply } from '../../relay/http/message.ts';
import type { Finding } from '../front.ts';

export type Ask = (namespace: string, call: ApiCall) => Promise<HttpReply>;

/** The fix of every finding that `policyFor` mends. */
export const NEEDS_POLICY = 'give the token the policy below';

export interface Rights {
  readonly namespace: string;
  readonly mayRead: boolean;
  readonly maySubmit: boolean;
  /** The capabilities that it lacks on the variables of deploy locks and releases. */
  readonly lacksOnVariables: readonly string[];
}

/** Nomad's words, if it does not know the token. */
export async function whyInvalid(ask: Ask): Promise<string | undefined> {
  const { status, body } = await ask('default', { template: `/v1/job/${randomUUID()}/versions` });
  if (status === 404) return undefined;
  const words = (text: Buffer): string => text.toString('utf8', 0, 200).replace(/\s+/g, ' ').trim();
  if (/token (not found|expired|lookup failed)/i.test(words(body))) return words(body);
  // Newer servers deny an unknown token in the same words as a weak one, but any valid token may look itself up.
  const self = await ask('default', { template: '/v1/acl/token/self' });
  // What is no UUID is taken for a workload's identity, and a malformed or expired one gets a 500.
  return self.status === 403 || (self.status === 500 && /signed token|signature|claims|expired/.test(words(self.body)))
    ? words(self.body)
    : undefined;
}

/** Before 1.7 Nomad takes a renewal for a write that lacks Items (400), or has no such route (a 404 that names no variable). */
export async function hasLocks(ask: Ask): Promise<boolean> {
  const renewal = { id: pathOf(randomUUID()), query: { 'lock-renew': '' }, body: { Lock: { ID: randomUUID() } } };
  const { status, body } = await ask('default', { template: VARIABLE, ...renewal });
  return status !== 400 && (status !== 404 || body.includes('variable'));
}

/** In the namespace where a deploy would take its lock: the chosen one, or else the first in which the token may. */
export async function readRights(ask: Ask, { namespace, isChosen }: CliCaller): Promise<Rights> {
  const first = await rightsIn(ask, namespace);
  if (isChosen || first.lacksOnVariables.length === 0) return first;
  const listed = await ask(namespace, { template: '/v1/namespaces' });
  const others = (listed.status === 200 && parse<{ Name: string }[] | null>(listed)) || [];
  const tried = [first];
  for (const name of others.map(({ Name }) => Name).sort()) {
    if (name === namespace || !(await mayReadJobs(ask, name))) continue;
    const rights = await rightsIn(ask, name);
    if (rights.lacksOnVariables.length === 0) return rights;
    tried.push(rights);
  }
  return tried.find(({ maySubmit }) => maySubmit) ?? tried.find(({ mayRead }) => mayRead) ?? first;
}

async function mayReadJobs(ask: Ask, namespace: string): Promise<boolean> {
  return (await ask(namespace, { template: '/v1/job/{id}/versions', id: randomUUID() })).status !== 403;
}

async function rightsIn(ask: Ask, namespace: string): Promise<Rights> {
  const id = randomUUID();
  const mayRead = await mayReadJobs(ask, namespace);
  const revert = await ask(namespace, { template: '/v1/job/{id}/revert', id, body: { JobID: id } });
  const lacking = new Set<string>();
  // The lock is one variable, and the releases lie below it. No variable has the index 1. `read` implies `list`.
  for (const path of [pathOf(id), `${pathOf(id)}/release/1-1-1-1`]) {
    const calls = {
      read: {},
      write: { query: { cas: '1' }, body: { Items: { probe: 'doctor' } } },
      destroy: { method: 'DELETE', query: { cas: '1' } },
    };
    for (const [capability, call] of Object.entries(calls))
      if ((await ask(namespace, { template: VARIABLE, id: path, ...call })).status === 403) lacking.add(capability);
  }
  return { namespace, mayRead, maySubmit: revert.status !== 403, lacksOnVariables: [...lacking] };
}

export async function namespaceProblem(ask: Ask, namespace: string): Promise<Finding | undefined> {
  const { status } = await ask(namespace, { template: '/v1/namespace/{id}', id: namespace });
  if (status !== 404 || namespace === 'default') return undefined;
  const text = `there is no namespace ${JSON.stringify(namespace)}`;
  return { level: 'fail', text, fix: 'correct NOMAD_NAMESPACE; `nomad namespace list` shows the names' };
}

/** A standing sidecar uses its callers' tokens, so having no token at all is only worth a warning. */
export function describeRights(rights: Rights, hasToken: boolean, serverHasLocks: boolean): Finding[] {
  const { namespace, mayRead, maySubmit, lacksOnVariables } = rights;
  const who = hasToken ? 'the token' : 'a caller with no token';
  const where = `in the namespace ${namespace}`;
  const check = (isAllowed: boolean, what: string, lacks: string): Finding =>
    isAllowed
      ? { level: 'ok', text: `${who} may ${what} ${where}` }
      : {
          level: hasToken ? 'fail' : 'warn',
          text: `${who} may not ${what} ${where}: it lacks ${lacks}`,
          fix: NEEDS_POLICY,
        };
  const variables = `${lacksOnVariables.join(', ')} on the variables ${DEPLOYS_FOLDER}*`;
  return [
    check(mayRead, 'read job history', 'read-job'),
    check(maySubmit, 'deploy jobs', 'submit-job'),
    serverHasLocks
      ? check(lacksOnVariables.length === 0, 'take deploy locks and store releases', variables)
      : { level: 'warn', text: '--atomic and --lock need Nomad 1.7', fix: 'upgrade every server to 1.7 or later' },
  ];
}

/** Commands to paste into a shell. The policy is named for its namespace, so that it replaces no other team's. */
export function policyFor(namespace: string): string {
  const name = `specgate-${namespace.replace(/[^a-z\d-]/gi, '-')}`;
  return `nomad acl policy apply ${name} - <<'EOF'
namespace ${JSON.stringify(namespace)} {
  policy = "write"
  variables {
    path "${DEPLOYS_FOLDER}*" { capabilities = ["read", "write", "destroy", "list"] }
  }
}
namespace "*" {
  variables {
    path "specgate/locks/*" { capabilities = ["read", "write", "destroy"] }
    path "specgate/notes/*" { capabilities = ["read", "write", "destroy"] }
  }
}
EOF
nomad acl token create -name ${name} -policy ${name}`;
}
