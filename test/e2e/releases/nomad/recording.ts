// What the tests of stored releases share: a user with the documented policy, and the records as Nomad holds them.
import { createHash } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect } from 'vitest';
import { jobPath, type Nomad } from '../../../lab/index.ts';
import { documentedPolicy } from '../../../lab/nomad-files.ts';
import { pause, startDeploy, startSpecgate } from './deploying.ts';

export const pathOf = (name: string) => `specgate/deploys/${createHash('sha256').update(name).digest('hex')}`;

/** The documented policy, with its first block repeated for each namespace. `more` goes among the rules on variables. */
export function policyFor(namespaces: string[], more = '') {
  const blocks = namespaces.map((name) => documentedPolicy(name).replace('variables {', `variables { ${more}`));
  return blocks.map((rules, at) => (at === 0 ? rules : rules.split('\n\n')[0])).join('\n');
}

/** The commands of one pipeline. Each fails the test, with the output, unless it exits as it is told to. */
export function pipeline(caller: Pick<Nomad, 'url' | 'token'>, name: string, env = {}) {
  const ended = async (run: ReturnType<typeof startSpecgate>, code: number) => {
    const result = await run.result();
    expect(result.code, result.stdout + result.stderr).toBe(code);
    expect(result.stderr).not.toMatch(/^\(node:\d+\)/m);
    return result;
  };
  const start = (script: string[], flags: string[] = []) =>
    startDeploy(caller, ['--atomic', '--lock', name, ...flags], script, env);
  const specgate = (args: string[], code = 0) => ended(startSpecgate(caller, args, env), code);
  return {
    name,
    start,
    specgate,
    deploy: (script: string[], code = 0, flags: string[] = []) => ended(start(script, flags), code),
    releases: async () => JSON.parse((await specgate(['releases', name, '--json'])).stdout),
    statuses: async () =>
      JSON.parse((await specgate(['releases', name, '--json'])).stdout).releases.map(({ status }) => status),
    /** Ends `run` with SIGKILL once the script has got to its end, and before the script exits. */
    async killAfter(script: string[]) {
      const step = pause();
      const run = start([...script, step.line]);
      await step.reached(run);
      run.child.kill('SIGKILL');
      await step.resume();
      await run.exited;
    },
  };
}

/** The variables of a name's records, each with its batch if that fits in one piece. */
export async function recordsOf({ api }: Nomad, name: string, namespace = 'default') {
  const listed = await api.read(`/v1/vars?prefix=${pathOf(name)}/&namespace=${namespace}`);
  const read = async ({ Path }) => {
    const url = `/v1/var/${Path}?namespace=${namespace}`;
    const { Items } = await api.read(url);
    const text = Path.endsWith('-1-1') ? gunzipSync(Buffer.from(Items.data, 'base64')).toString() : undefined;
    const overwrite = (items: object) => api.ok('PUT', url, { Items: { ...Items, ...items } });
    const rewrite = (next: string) => overwrite({ data: gzipSync(next).toString('base64') });
    return { path: Path as string, text, overwrite, rewrite, remove: () => api.ok('DELETE', url) };
  };
  return Promise.all((listed as any[]).filter(({ Path }) => /\/(journal|release)\//.test(Path)).map(read));
}

/** The paths of all variables but the records of ended releases, which alone are meant to outlast a deploy. */
export async function leftovers({ api }: Nomad): Promise<string[]> {
  const paths: string[] = (await api.read('/v1/vars?namespace=*')).map(({ Path }) => Path);
  return paths.filter((path) => !/^specgate\/deploys\/\w+\/release\//.test(path));
}

export function storedJob({ api }: Nomad, id: string, namespace = 'default') {
  return api.read(jobPath(id, `?namespace=${namespace}`));
}

export async function storedRelease(nomad: Nomad, id: string, namespace?: string): Promise<string> {
  return (await storedJob(nomad, id, namespace)).TaskGroups[0].Tasks[0].Env.RELEASE;
}

export async function storedSource(nomad: Nomad, id: string): Promise<string> {
  const { Version } = await storedJob(nomad, id);
  return (await nomad.api.read(jobPath(id, `/submission?version=${Version}`))).Source;
}
