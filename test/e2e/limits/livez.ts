// Asks /livez over and over, from a process of its own, so that a busy test does not pass for a silent sidecar.
import { expect } from 'vitest';
import { start } from '../../lab/index.ts';

const PROBER = `
const [url, pid] = process.argv.slice(1);
const cpuMs = () => {
  const [user, system] = fs.readFileSync('/proc/' + pid + '/stat', 'utf8').split(') ').at(-1).split(' ').slice(11, 13);
  return 10 * (Number(user) + Number(system));
};
const probe = () => {
  const [began, cpuBefore] = [performance.now(), cpuMs()];
  const done = (status) => {
    console.log(JSON.stringify({ status, ms: Math.round(performance.now() - began), cpuMs: cpuMs() - cpuBefore }));
    setTimeout(probe, 50);
  };
  http.get(url + '/livez', { agent: false }, (reply) => done(reply.resume().statusCode)).on('error', ({ code }) => done(code));
};
probe();`;

/** The most work that the sidecar may do while a probe waits. A busy machine stretches the wait, and not the work. */
const MAX_CPU_MS = 3_000;

/** Resolves to a function that checks every probe so far, and gives the slowest. */
export async function watchLivez(adminUrl: string, pid: number) {
  const prober = start(process.execPath, ['-e', PROBER, adminUrl, String(pid)], { name: 'prober' });
  const probes = () =>
    prober.stdout
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  const oneMore = (count = probes().length) => prober.until('a probe', () => probes().length > count);
  await oneMore();
  return async () => {
    await oneMore();
    const all = probes();
    expect(all.filter(({ status, cpuMs }) => status !== 200 || cpuMs > MAX_CPU_MS)).toEqual([]);
    const most = (name: string) => Math.max(...all.map((probe) => probe[name]));
    return { probes: all.length, slowestMs: most('ms'), mostCpuMs: most('cpuMs') };
  };
}
