import { expect, test } from 'vitest';
import { lastAuthored, nextChangeOf } from '../../../src/clusters/nomad/authored.ts';
import { readJob } from '../../../src/clusters/nomad/job.ts';

/** Versions as `NUMBER:SPEC:COUNT@TIME`, with `!` after a stable one. Times differ only past 2^53. */
function history(text: string) {
  return text.split(' ').map((entry) => {
    const [, version, spec, count, time, stable] = /(\d+):(\w):(\d+)@(\d+)(!?)/.exec(entry);
    const TaskGroups = [{ Name: 'web', Count: Number(count), Scaling: { Enabled: true } }];
    const job = { ID: 'web', Version: Number(version), JobModifyIndex: 9, CreateIndex: 1, Stable: stable === '!' };
    const json = JSON.stringify({ ...job, Meta: { spec }, TaskGroups, SubmitTime: 'T' });
    return readJob(Buffer.from(json.replace('"T"', String(2n ** 60n + BigInt(time)))), 100);
  });
}

test.each([
  ['the first version', '0:a:1@1', 0],
  ['scales', '0:a:1@1 1:b:1@2 2:b:5@3 3:b:2@4', 1],
  ['a rollback and a scale', '0:a:1@1! 1:b:1@2 2:a:1@1! 3:a:4@3', 1],
  ['a scale that failed and was rolled back', '0:a:1@1! 1:a:9@2 2:a:1@1', 0],
  ['a rollback to a version that is gone', '4:b:1@5 5:c:1@6 6:a:1@1', 5],
  ["a person's revert", '0:a:1@1! 1:b:1@2 2:a:1@3', 2],
  ['an edit of a stable job under a slow clock', '4:a:1@5! 5:b:1@3', 5],
  ['an edit of a failing job under a slow clock', '0:a:1@1! 1:b:1@5 2:c:1@3', 2],
  ['a stop on a Nomad that keeps SubmitTime', '0:a:1@1 1:s:1@1', 1],
  ['nothing but scales', '5:a:1@1 6:a:2@2', 'at most 5'],
  ['a gap before a tagged version', '0:a:1@1 7:a:2@8 8:a:3@9', 'at most 7'],
])('the authored version after %s', (_name, text, expected) => {
  const jobs = history(text);
  const { job, isCertain } = lastAuthored(jobs.at(-1), jobs);
  expect(isCertain ? job.version : `at most ${job.version}`).toBe(expected);
});

test.each([
  ['an edit', '1:b:1@2 2:b:3@3 3:c:3@4', 'edit'],
  ['a rollback', '1:b:1@2 2:a:1@1 3:b:1@3', 'rollback'],
  ['a scale and then a rollback', '1:b:1@2 2:b:2@3 3:a:1@1 4:b:1@4', 'rollback'],
  ['scales alone', '1:b:1@2 2:b:1@3 3:b:4@4', 'nothing'],
  ['a gap', '1:b:1@2 4:c:1@5', undefined],
])('the sequel of a version that was followed by %s', (_name, text, expected) => {
  const jobs = history(text);
  expect(nextChangeOf(jobs[0], jobs)).toBe(expected);
});
