// The readings that nomad-record.ts took of each case of the catalogue, and their replay through the real judge.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { JobJudge } from '../../src/clusters/nomad/judge.ts';
import { isUnchanged } from '../../src/clusters/nomad/effects.ts';
import { readJob } from '../../src/clusters/nomad/job.ts';
import { isFailure, Verdicts } from '../../src/release/verdicts.ts';
import { ROOT } from './programs.ts';

const FILE = join(ROOT, 'test/unit/nomad/readings.json.gz');
const STEP_MS = 250;

export interface Recording {
  /** When the deploy began, by the wall clock. */
  readonly sinceMs: number;
  /** Jobs are kept as Nomad's own text, whose long integers JSON.parse would round. */
  readonly before?: string;
  readonly stored: string;
  /** Only those that differ from the one before. `atMs` counts from the write. */
  readonly readings: any[];
}

export function loadRecordings(): Record<string, Recording> {
  return JSON.parse(gunzipSync(readFileSync(FILE)).toString());
}

export function saveRecordings(recordings: Record<string, Recording>) {
  writeFileSync(FILE, gzipSync(JSON.stringify(recordings), { level: 9 }));
}

export const jobOf = (text: string) => readJob(Buffer.from(text), 64);

export function judgeFor({ sinceMs, before, stored }: Omit<Recording, 'readings'>) {
  return new JobJudge({
    stored: jobOf(stored),
    isUnchanged: isUnchanged(before && jobOf(before), jobOf(stored)),
    sinceMs,
  });
}

/** Waits on a virtual clock, with default limits. After its last reading the job stays as it is. */
export function replay(recording: Recording, { excused = false } = {}) {
  const judge = judgeFor(recording);
  const readings = recording.readings.map((reading) => ({ ...reading, job: jobOf(reading.job) }));
  const object: any = { kind: 'job', name: 'recorded' };
  const verdicts = new Verdicts([object], undefined, 0);
  for (let atMs = readings[0].atMs; ; atMs += atMs > readings.at(-1).atMs + 60_000 ? 40 * STEP_MS : STEP_MS) {
    const at = readings.findLastIndex((reading) => reading.atMs <= atMs);
    const first = judge.judge({ ...readings[at], atMs }, { excused });
    // As a watch does, it reads once more before it believes a failure.
    const finding = isFailure(first)
      ? judge.judge({ ...(readings[at + 1] ?? readings[at]), atMs }, { excused })
      : first;
    object.isBystander = judge.isBystander;
    verdicts.note(object, finding, atMs);
    const verdict = verdicts.of(object, atMs);
    if (!verdict) continue;
    const isDown = judge.isBystander && verdict.state !== 'healthy';
    const outcome = isDown ? 'down' : finding.state === 'awaiting promotion' ? 'waits' : verdict.state;
    return { ...verdict, outcome, atMs, isBystander: judge.isBystander };
  }
}
