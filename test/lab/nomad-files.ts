// Files for the CLI and the sidecar, and a sparse job that uses most kinds of block.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { idleJob, type Nomad, ROOT, tempDir } from './index.ts';

export function jobFile(text: string, name = 'job.nomad.hcl') {
  const path = join(tempDir(), name);
  writeFileSync(path, text);
  return path;
}

/** The policy from docs/nomad.md, as a reader whose jobs are in this namespace would apply it. */
export function documentedPolicy(namespace = 'default') {
  const [, policy] = /```hcl\n(namespace[^`]*)```/.exec(readFileSync(join(ROOT, 'docs/nomad.md'), 'utf8'));
  return policy.replace('"default"', `"${namespace}"`);
}

/** A file that holds a token with the policy that is shipped for a sidecar. */
export async function sidecarToken(nomad: Nomad) {
  const policy = readFileSync(join(ROOT, 'deploy/nomad-policy.hcl'), 'utf8');
  return jobFile(`${await nomad.tokenFor(policy)}\n`, 'token');
}

export function richJob(id?: string) {
  const job = idleJob(id, {
    Meta: { team: 'a' },
    Affinities: [{ LTarget: '${meta.rack}', Operand: '=', RTarget: '1' }],
  });
  const [group] = job.TaskGroups;
  Object.assign(group, {
    Scaling: { Max: 9, Policy: {} },
    Spreads: [{ Attribute: '${node.datacenter}' }],
    Disconnect: { LostAfter: 6e10 },
    Networks: [{ DynamicPorts: [{ Label: 'http' }], ReservedPorts: [{ Label: 'admin', Value: 9000 }] }],
    Services: [{ Provider: 'nomad', PortLabel: 'http', Checks: [{ Type: 'tcp', Interval: 5e9, Timeout: 1e9 }] }],
  });
  Object.assign(group.Tasks[0], {
    Env: { EMPTY: '' },
    Resources: { Cores: 1 },
    Identity: { Env: true },
    Services: [{ Name: '${TASK}-admin', Provider: 'nomad', PortLabel: 'admin', Tags: [] }],
    Templates: [{ DestPath: 'local/a', EmbeddedTmpl: 'a' }],
    Artifacts: [{ GetterSource: 'http://127.0.0.1:1/never-fetched.tgz' }],
    Actions: [{ Name: 'hello', Command: '/bin/true' }],
  });
  return job;
}
