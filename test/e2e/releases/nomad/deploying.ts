// What the tests of a whole deploy share: jobs as files, `specgate run`, and what a job really runs.
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { createServer, type IncomingMessage } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { jobFile } from '../../../lab/nomad-files.ts';
import {
  closeLater,
  freePort,
  jobPath,
  type Nomad,
  type Process,
  program,
  SPECGATE,
  serviceJob,
  start,
  tempDir,
  waitFor,
} from '../../../lab/index.ts';

/** A service whose task gets the release's name in its environment. */
export function release(id: string, name: string, options: any = {}) {
  const job = serviceJob(id, options);
  // Collecting a task's logs takes a process of its own, and makes every stop seconds slower.
  Object.assign(job.TaskGroups[0].Tasks[0], { Env: { RELEASE: name }, LogConfig: { Disabled: true } });
  return job;
}

/** Its task starts, and then exits with 7. It never lasts for its `min_healthy_time`, however slow the machine is. */
export function crashing(id: string, { AutoRevert = false, MaxParallel = 1, ...options }: any = {}) {
  const Update = { HealthCheck: 'task_states', MinHealthyTime: 6e10, AutoRevert, MaxParallel };
  return running(release(id, 'bad', { ...options, group: { Update, ...options.group } }), 'exit 7');
}

export function running(job: any, script: string) {
  job.TaskGroups[0].Tasks[0].Config = { command: '/bin/sh', args: ['-c', script] };
  return job;
}

export const batch = (id: string, script: string) =>
  running(release(id, 'new', { Type: 'batch', group: { Update: null } }), script);

/** A line of shell that registers the job with the real CLI. */
export function jobRun(Job: any) {
  return `"$NOMAD" job run -detach -json ${jobFile(JSON.stringify({ Job }), 'job.json')}`;
}

type Cluster = Pick<Nomad, 'url'> & Partial<Pick<Nomad, 'token' | 'tls'>>;

export function cliEnv({ url, token, tls }: Cluster) {
  // Without an address, the CLI and specgate would both fall back to the default one.
  if (!url) throw new Error('the cluster has no url');
  const files = { NOMAD_CACERT: tls?.ca, NOMAD_CLIENT_CERT: tls?.cert, NOMAD_CLIENT_KEY: tls?.key };
  return { NOMAD: program('nomad'), NOMAD_ADDR: url, NOMAD_TOKEN: token, ...files };
}

/** Starts a specgate command with the Nomad front alone, which finds its upstream as the CLI does. */
export function startSpecgate(cluster: Cluster, [command, ...args]: string[], env = {}) {
  const options = { name: 'specgate', env: { ...cliEnv(cluster), ...env } };
  const started = start(process.execPath, [SPECGATE, command, ...args], options);
  return Object.assign(started, {
    says: (text: string) => started.until(`"${text}"`, () => (started.stderr + started.stdout).includes(text), 60_000),
    result: async () => ({ code: await started.exited, stdout: started.stdout, stderr: started.stderr }),
  });
}

/** `specgate run FLAGS -- sh -ec SCRIPT`. */
export function startDeploy(cluster: Cluster, flags: string[], script: string[], env = {}) {
  return startSpecgate(cluster, ['run', ...flags, '--', 'sh', '-ec', script.join('\n')], env);
}

export function deploy(cluster: Cluster, flags: string[], script: string[], env = {}) {
  return startDeploy(cluster, flags, script, env).result();
}

/** The release of each running allocation, by the job that the allocation itself holds. */
export async function releasesRunning({ api }: Nomad, id: string): Promise<string[]> {
  const stubs = (await api.read(jobPath(id, '/allocations'))).filter((each) => each.ClientStatus === 'running');
  const allocations = await Promise.all(stubs.map(({ ID }) => api.read(`/v1/allocation/${ID}`)));
  return allocations.map(({ Job }) => Job.TaskGroups[0].Tasks[0].Env.RELEASE);
}

/** Fails with the whole output, if the exit code or the text is another. */
export function expectEnd(result: { code: number; stderr: string }, code: number, text: RegExp | string) {
  expect(result.code, result.stderr).toBe(code);
  expect(result.stderr).toMatch(text);
}

/**
 * Tests that mostly wait, and so run side by side. They start processes, which `test.concurrent` does not allow, so they
 * all run before the first test reports. LAB_ONLY=WORDS picks some.
 */
export function sideBySide(tests: Record<string, () => Promise<unknown>>) {
  const chosen = Object.entries(tests).filter(([name]) => new RegExp(process.env.LAB_ONLY ?? '').test(name));
  let runs: Promise<unknown>[];
  beforeAll(async () => {
    runs = chosen.map(([, body]) => body());
    await Promise.race([Promise.allSettled(runs), sleep(170_000, undefined, { ref: false })]);
  }, 180_000);
  for (const [at, [name]] of chosen.entries()) test(name, () => runs[at], 1_000);
}

/** A line of shell at which a script waits for the test. */
export function pause() {
  const file = join(tempDir(), 'paused');
  return {
    // Short sleeps let the shell handle a signal, and leave no process behind.
    line: `: >${file}; while [ -e ${file} ]; do sleep 0.1; done`,
    reached: (run: Process, limitMs = 60_000) => run.until('the script to pause', () => existsSync(file), limitMs),
    resume: () => waitFor('the script to pause', () => rm(file).then(() => true), 60_000),
  };
}

/**
 * A gateway in front of Nomad, which passes no stream. `decide` may send the request on early with `pass`, and resolves
 * to `lose` to cut the connection, or to a status to refuse the request.
 */
export async function startGateway(
  nomad: Nomad,
  decide: (request: IncomingMessage, pass: () => Promise<unknown>) => unknown,
) {
  const server = createServer((request, response) => {
    const answer = async (body: string) => {
      let sent: ReturnType<Nomad['api']['send']>;
      const pass = () => (sent ??= nomad.api.send(request.method, request.url, body || undefined));
      const decision = request.url.startsWith('/v1/event/stream') ? 501 : await decide(request, pass);
      if (decision === 'lose') return response.destroy();
      if (typeof decision === 'number') return response.writeHead(decision).end('refused');
      const reply = await pass();
      return response.writeHead(reply.status, reply.headers).end(reply.text);
    };
    text(request)
      .then(answer)
      .catch(() => response.destroy());
  });
  closeLater(server);
  const port = await freePort();
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return { url: `http://127.0.0.1:${port}` };
}
