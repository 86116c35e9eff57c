// npm run bench [-- PART... --node node-24 --rounds N --warm-up SECONDS --chart FILE --profile]
// Measures specgate beside its upstreams and beside HAProxy, and holds it to bounds.ts. The defaults fit in ten
// minutes; `--rounds 15 --warm-up 15` gives steadier figures. BENCH_ROUND_TRIP_MS sets the distance of the distant
// deploys, and BENCH_REQUESTS=1 lists the requests of each deploy and wait.
import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { cleanUp, lacking } from '../lab/index.ts';
import { chart } from './chart.ts';
import { deployWaits } from './deploys.ts';
import { distantDeploys } from './distant.ts';
import { grpcReads } from './grpc.ts';
import { nomadWrites } from './nomad.ts';
import { startProfiles } from './profile.ts';
import { engineReads } from './reads.ts';
import { Report, type Workload } from './report.ts';
import { startSink } from './sink.ts';
import { coldStarts } from './start.ts';
import { oldTasks, pendingJobs, pendingServices } from './waits.ts';
import { swarmWrites } from './writes.ts';

const WORKLOADS: [parts: string[], Workload][] = [
  [['plan', 'script', 'registry', 'ssh', 'plan-200'], distantDeploys],
  [['old-tasks'], oldTasks],
  [['pending'], pendingServices],
  [['jobs'], pendingJobs],
  [['deploys'], deployWaits],
  [['swarm'], swarmWrites],
  [['nomad'], nomadWrites],
  [['inspect', 'stream', 'lists'], engineReads],
  [['grpc'], grpcReads],
  [['run'], coldStarts],
];

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    node: { type: 'string' },
    rounds: { type: 'string', default: '5' },
    'warm-up': { type: 'string', default: '6' },
    chart: { type: 'string' },
    profile: { type: 'boolean' },
  },
});
const known = WORKLOADS.flatMap(([parts]) => parts);
const problems = [
  ...positionals.filter((part) => !known.includes(part)).map((part) => `${part} is not one of ${known.join(', ')}`),
  ...lacking(['swarm', 'haproxy', 'nomad', 'openssl', 'docker-29', 'sshd']),
];
if (!(Number(values.rounds) >= 1 && Number(values['warm-up']) > 0))
  problems.push('--rounds and --warm-up must be numbers above zero');
if (problems.length > 0) {
  console.error(problems.join('\n'));
  process.exit(2);
}

const wanted = (part: string) => positionals.length === 0 || positionals.includes(part);
// V8 goes on compiling for the first few thousand requests.
const pace = { rounds: Number(values.rounds), roundMs: 700, warmUpMs: 1000 * Number(values['warm-up']) };
const report = new Report();
const profiles = values.profile ? startProfiles() : undefined;
console.log(`${cpus().length} cores of ${cpus()[0].model}; specgate on ${values.node ?? `Node ${process.version}`}`);
for (const [parts, workload] of WORKLOADS) {
  if (!parts.some(wanted)) continue;
  const startedAt = performance.now();
  try {
    const sink = await startSink();
    await workload({
      pace,
      report,
      wanted,
      sidecar: { node: values.node, nodeArgs: profiles?.nodeArgs, env: sink.env },
    });
    if (sink.spans === 0) throw new Error('no spans were exported');
    const seconds = Math.round((performance.now() - startedAt) / 1000);
    console.log(`\n${sink.spans.toLocaleString('en')} spans were exported in ${seconds} s.`);
  } catch (error) {
    report.failed(parts, error);
  } finally {
    await cleanUp();
  }
}
if (profiles) report.profiles(profiles.finish());
report.finish();
if (values.chart) writeFileSync(values.chart, chart(report.groups));
process.exitCode = report.missed ? 1 : 0;
