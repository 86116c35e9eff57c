// Where the readings of the catalogue's releases are kept: one file for each dockerd.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import type { Expectation } from '../../../src/clusters/swarm/judge.ts';
import type { Reading } from '../../../src/clusters/swarm/readings.ts';
import type { Survey } from '../../../src/clusters/swarm/survey.ts';

export interface Recording {
  /** The service in the stack file, so that a test can tell when the table has moved on. */
  part: object;
  before?: Survey;
  stored: Expectation['stored'];
  /** Readings that were alike share a frame, which lists when each began and ended. */
  frames: { seen: Omit<Reading, 'startedAt' | 'endedAt'>; times: [number, number][] }[];
}

/** By story, in the order of its releases. */
export type Recordings = Record<string, Recording[]>;

const fileOf = (dockerd: string) => new URL(`${dockerd}.json.gz`, import.meta.url);

export function readRecordings(dockerd: string): Recordings {
  return existsSync(fileOf(dockerd)) ? JSON.parse(gunzipSync(readFileSync(fileOf(dockerd))).toString()) : {};
}

export function writeRecordings(dockerd: string, recordings: Recordings) {
  writeFileSync(fileOf(dockerd), gzipSync(JSON.stringify(recordings), { level: 9 }));
}
