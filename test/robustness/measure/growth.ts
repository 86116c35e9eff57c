// 100 deploys of a stack of 100 services, each of which changes them all. What is stored must stop growing.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { command } from '../../lab/commands.ts';
import { IMAGE, program, startSwarm, tempDir } from '../../lab/index.ts';
import { startCounter } from '../kills/counter.ts';

const [SERVICES, DEPLOYS, PER_ROW] = [100, 100, 10];
/** Longer numbers and the compression account for a few bytes, and a slow moment for a few requests. */
const MAX_RATIO = { 'stored bytes': 1.05, configs: 1, requests: 1.1 };

export async function growth() {
  const swarm = await startSwarm();
  const file = join(tempDir(), 'stack.json');
  let requests = 0;
  const counter = await startCounter(swarm.host, () => requests++);
  const service = (release: number, i: number) => ({
    image: IMAGE,
    command: ['sleep', '86400'],
    environment: { RELEASE: `${release}`, PART: `${i}` },
    networks: ['host'],
    deploy: { replicas: 0, update_config: { monitor: '200ms' } },
  });

  async function deploy(release: number) {
    const services = Object.fromEntries(Array.from({ length: SERVICES }, (_, i) => [`s${i}`, service(release, i)]));
    writeFileSync(file, JSON.stringify({ version: '3.8', services, networks: { host: { external: true } } }));
    const cli = [program('docker-29'), 'stack', 'deploy', '--resolve-image=never', '-c', file, 'shop'];
    const [startedAt, before] = [performance.now(), requests];
    const { code, stderr } = await command(['run', '--atomic', '--docker-upstream', counter.url, '--', ...cli]);
    const ms = Math.round(performance.now() - startedAt);
    if (code !== 0) throw new Error(`deploy ${release} exited ${code}\n${stderr}`);
    const configs = await swarm.api.read('/configs');
    const bytes = configs.reduce((sum, { Spec }) => sum + Buffer.byteLength(Spec.Data ?? '', 'base64'), 0);
    return { 'stored bytes': bytes, configs: configs.length, requests: requests - before, ms };
  }

  const rows: Record<string, Record<string, number>> = {};
  for (let first = 1; first <= DEPLOYS; first += PER_ROW) {
    const some = [];
    while (some.length < PER_ROW) some.push(await deploy(first + some.length));
    const sorted = (name: string) => some.map((each) => each[name]).sort((a, b) => a - b);
    const medians = Object.keys(some[0]).map((name) => [name, sorted(name)[PER_ROW >> 1]]);
    rows[`${first} to ${first + PER_ROW - 1}`] = { ...Object.fromEntries(medians), 'least ms': sorted('ms')[0] };
    console.error(JSON.stringify(Object.entries(rows).at(-1)));
  }
  console.log('the median of each ten deploys');
  console.table(rows);
  // Ten revisions are kept, so the third row is the first in which each of them is an update.
  const [early, late] = [Object.values(rows)[2], Object.values(rows).at(-1)];
  const growing = Object.keys(MAX_RATIO).filter((name) => late[name] > MAX_RATIO[name] * early[name]);
  if (growing.length > 0) throw new Error(`still growing: ${growing.join('; ')}`);
}
