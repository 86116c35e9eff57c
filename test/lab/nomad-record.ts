// Records the catalogue's cases on a real Nomad: all of them, or those whose names match the arguments.
//   node --import tsx test/lab/enter.ts node --import tsx test/lab/nomad-record.ts [PATTERN]
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { read } from '../../src/clusters/nomad/watch.ts';
import { cleanUp, jobPath, type Nomad, startNomad } from './index.ts';
import { CASES, type Case } from './nomad-catalogue.ts';
import { jobOf, judgeFor, loadRecordings, type Recording, saveRecordings } from './nomad-recordings.ts';

const AT_ONCE = 12;
const EVERY_MS = 500;
/** A recording goes on for this long after a verdict, so that a judge which is too hasty can be caught. */
const AFTER_VERDICT_MS = 3_000;
/** A job that shows nothing new for this long is stuck. Nomad's default pause before a replacement is 30 s. */
const QUIET_MS = { stuck: 12_000, otherwise: 45_000 };

/** These change all the time, or take much room, and no judge has a use for them. */
const UNUSED = /^(Timestamp|Details|AllocationTime|SnapshotIndex)$/;

async function record({ api }: Nomad, Job: any, quietMs: number): Promise<Recording> {
  const jobText = async () => {
    const { status, text } = await api.get(jobPath(Job.ID));
    return status === 200 ? text : undefined;
  };
  const reads = {
    job: async () => jobOf(await jobText()),
    list: async (what: string) => (await api.read(jobPath(Job.ID, `/${what}`))) ?? [],
    allocatedJob: async (id: string) => (await api.read(`/v1/allocation/${id}`)).Job,
    checks: async (id: string) => Object.values<any>(await api.read(`/v1/client/allocation/${id}/checks`)),
  };
  const [sinceMs, before] = [Date.now(), await jobText()];
  await api.ok('PUT', '/v1/jobs', { Job });
  const writtenAt = performance.now();
  const recording = { sinceMs, before, stored: await jobText(), readings: [] };
  const judge = judgeFor(recording);
  // Nomad writes the keys of a map in any order, so texts cannot be compared.
  const jobs = new Map<string, string>();
  let [last, changedAt, endAt] = [{}, 0, Infinity];
  for (let atMs = 0; atMs < Math.min(endAt, changedAt + quietMs); await sleep(EVERY_MS)) {
    const reading = await read(reads, new AbortController().signal);
    atMs = Math.round(reading.atMs - writtenAt);
    if (!jobs.has(reading.job.index)) jobs.set(reading.job.index, reading.job.json.toString());
    const text = JSON.stringify({ ...reading, job: jobs.get(reading.job.index), atMs: undefined }, (name, value) =>
      UNUSED.test(name) ? undefined : value,
    );
    if (!isDeepStrictEqual(JSON.parse(text), last))
      recording.readings.push({ ...JSON.parse(text), atMs: (changedAt = atMs) });
    last = JSON.parse(text);
    const { state } = judge.judge(reading, { excused: false });
    endAt = state === 'starting' || state === 'running' ? Infinity : Math.min(endAt, atMs + AFTER_VERDICT_MS);
  }
  return recording;
}

async function recordCase(nomad: Nomad, { before, job, expected }: Case, id: string) {
  if (before) await record(nomad, before(id), QUIET_MS.otherwise);
  const recording = await record(nomad, job(id), expected === 'timed out' ? QUIET_MS.stuck : QUIET_MS.otherwise);
  await nomad.api.ok('DELETE', jobPath(id));
  return recording;
}

const pattern = process.argv[2];
const recordings = pattern ? loadRecordings() : {};
const queue = CASES.filter(({ name }) => new RegExp(pattern ?? '').test(name));
try {
  const nomad = await startNomad({ client: true });
  const work = async () => {
    for (let next = queue.shift(); next; next = queue.shift()) {
      const { name } = next;
      await recordCase(nomad, next, `case-${CASES.indexOf(next)}`).then(
        (recording) => (recordings[name] = recording),
        (error) => {
          console.error(`${name}: ${error.message}`);
          process.exitCode = 1;
        },
      );
      console.log(`${name} (${queue.length} to go)`);
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  saveRecordings(recordings);
} finally {
  await cleanUp();
}
