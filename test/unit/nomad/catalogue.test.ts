// The judge of a Nomad rollout, on readings that were recorded from a real Nomad.
import { describe, expect, test } from 'vitest';
import { detach } from '../../../src/fronts/nomad/deploy-command.ts';
import { CASES } from '../../lab/nomad-catalogue.ts';
import { loadRecordings, replay } from '../../lab/nomad-recordings.ts';

const recordings = loadRecordings();

describe('the catalogue of jobs', () => {
  test.each(CASES.map((each) => [each.name, each.expected, each] as const))(
    '%s is %s',
    (name, expected, { says, withinMs }) => {
      const { outcome, detail, atMs, isBystander } = replay(recordings[name]);
      expect(outcome, detail).toBe(expected);
      expect(isBystander).toBe(expected === 'down');
      if (says) expect(detail).toMatch(says);
      // Only what may yet be mended, by a new node or by a person, is waited for long.
      if (expected !== 'timed out' && expected !== 'waits') expect(atMs).toBeLessThan(withinMs ?? 90_000);
    },
  );
});

/** A recording whose readings are changed, for what this release of Nomad cannot be made to show. */
function edited(name: string, edit: (reading: any) => unknown) {
  const recording = structuredClone(recordings[name]);
  for (const reading of recording.readings) edit(reading);
  return recording;
}

describe('the judge', () => {
  test('fails a batch job that max_run_duration has killed, which Nomad calls complete', () => {
    const killed = edited('batch job: first deploy', ({ allocations }) => {
      for (const each of allocations.filter(({ ClientStatus }) => ClientStatus === 'complete'))
        each.ClientDescription = 'allocation exceeded max_run_duration';
    });
    expect(replay(killed)).toMatchObject({ outcome: 'failed', detail: expect.stringContaining('max_run_duration') });
  });

  test.each(['system job', 'sysbatch job'])('fails a %s whose evaluation has failed with some nodes placed', (kind) => {
    const givenUp = edited(`${kind}: first deploy`, ({ evaluations }) => {
      for (const each of evaluations.filter(
        ({ TriggeredBy, Status }) => TriggeredBy === 'job-register' && Status === 'complete',
      ))
        Object.assign(each, { Status: 'failed', StatusDescription: 'maximum attempts reached (5)' });
    });
    expect(replay(givenUp)).toMatchObject({ outcome: 'failed', detail: expect.stringContaining('maximum attempts') });
  });

  test('counts time from the last progress, so a slow rollout may take longer than five minutes', () => {
    const slow = structuredClone(recordings['rolling service: good release']);
    const factor = 600_000 / slow.readings.at(-1).atMs;
    for (const reading of slow.readings) reading.atMs *= factor;
    const { outcome, atMs } = replay(slow);
    expect(outcome).toBe('healthy');
    expect(atMs).toBeGreaterThan(400_000);
  });

  test('gives canaries an hour, and says what to type', () => {
    const { atMs, detail } = replay(recordings['service with manual canaries: good release']);
    expect(atMs).toBeGreaterThan(3_600_000);
    expect(detail).toMatch(/`nomad deployment promote \w{8}`/);
  });

  test('while a dependency starts, overlooks the crashes that Nomad retries, and no others', () => {
    expect(replay(recordings['service with every default: crash after 9 s'], { excused: true }).outcome).not.toBe(
      'failed',
    );
    expect(replay(recordings['service with max_parallel = 0: crash'], { excused: true }).outcome).toBe('failed');
  });

  test('names the command that shows more', () => {
    expect(replay(recordings['batch job: crash']).more).toMatch(/^nomad alloc logs -stderr \w{8} main$/);
    expect(replay(recordings['service with a check: failing check']).more).toMatch(/^nomad alloc checks \w{8}$/);
  });
});

test.each([
  ['job run web.hcl', 'job run -detach web.hcl'],
  ['run --detach=false -var a=b web.hcl', 'run -detach -var a=b web.hcl'],
  ['job periodic force backup', 'job periodic force -detach backup'],
  ['job plan web.hcl', undefined],
  ['deployment promote 1234', undefined],
])('`nomad %s` is detached as %s', (given, expected) => {
  expect(detach('/usr/bin/nomad', given.split(' '))?.join(' ')).toBe(expected);
  expect(detach('levant', given.split(' '))).toBeUndefined();
});
