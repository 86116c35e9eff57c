// The judge's verdict on each release of the catalogue, from readings that real daemons gave.
import { describe, expect, test } from 'vitest';
import type { Effect } from '../../../src/clusters/swarm/effects.ts';
import { actionOf, track } from '../../../src/clusters/swarm/tracker.ts';
import { wasDown } from '../../../src/clusters/swarm/survey.ts';
import type { Finding } from '../../../src/release/contract.ts';
import { readRecordings, type Recording } from '../../lab/swarm-catalogue/recordings.ts';
import { CATALOGUE } from '../../lab/swarm-catalogue/table.ts';

/** The findings up to the first that ends a wait, and the change as it stands then. */
function replay({ before, stored, frames }: Recording, excused = false) {
  const named = { id: 'id', stored };
  const effect: Effect = before
    ? {
        ...named,
        did: 'update',
        before: before.service.Spec,
        tasks: before.tasks,
        wasDown: wasDown(before),
        replacesAuth: false,
      }
    : { ...named, did: 'create' };
  const findings: Finding[] = [];
  const readings = frames.flatMap(({ seen, times }) =>
    times.map(([startedAt, endedAt]) => ({ ...seen, startedAt, endedAt })),
  );
  function watch(_id: string, judge) {
    for (const reading of readings) {
      findings.push(judge.judge(reading, excused));
      if (!['starting', 'running'].includes(findings.at(-1).state)) return;
    }
  }
  const change = track({ action: actionOf([effect]), effects: [effect] }, { watch } as any);
  return { change, findings, last: findings.at(-1), readings };
}

describe.for(['dockerd', 'dockerd-26'])('as recorded on %s', (dockerd) => {
  const recordings = readRecordings(dockerd);

  describe.for(CATALOGUE)('$name', ({ name, releases }) => {
    test.for(releases)('$name: $verdict', (release) => {
      const recording = recordings[name]?.[releases.indexOf(release)];
      expect(recording?.part, 'the table has changed, so run record.ts').toEqual(release.part);
      const { change, last } = replay(recording);
      expect({
        verdict: last.state === 'starting' && last.isTroubled ? 'waits' : last.state,
        detail: last.detail,
        runsOnce: change.isOneShot,
        isBystander: change.isBystander && last.state !== 'healthy',
      }).toEqual({
        verdict: release.verdict,
        detail: expect.stringMatching(release.says),
        runsOnce: release.runsOnce ?? false,
        isBystander: release.isBystander ?? false,
      });
    });
  });

  test('while a dependency starts, only a failure that Swarm does not retry counts', () => {
    expect(replay(recordings['a new server that crashes'][0], true).last).toMatchObject({
      state: 'starting',
      isTroubled: true,
    });
    expect(replay(recordings['a server'][3], true).last.state).toBe('starting');
    expect(replay(recordings['a server that is never restarted'][3], true).last.state).toBe('paused');
    expect(replay(recordings['two replicas in turn'][3], true).last.state).toBe('paused');
  });

  test('a rollout makes progress with each replica, and a crash loop makes none after its first task', () => {
    const highs = (findings: Finding[]) => {
      const progress = findings.map((finding) => (finding.state === 'starting' ? finding.progress : 0));
      return findings
        .filter((_, at) => progress[at] > Math.max(0, ...progress.slice(0, at)))
        .map(({ detail }) => detail);
    };
    const rollout = highs(replay(recordings['two replicas in turn'][2]).findings);
    expect(rollout).toEqual(expect.arrayContaining(['1 of 2 running, 1 outdated', '2 of 2 running']));
    const { findings } = replay(recordings['a new server that flaps'][0], true);
    const afterFailure = findings.filter(({ detail }) => detail.includes('exit (7)'));
    expect(afterFailure.length).toBeGreaterThan(0);
    expect(highs(findings).filter((detail) => detail.includes('exit (7)'))).toEqual([]);
  });

  test('a migration is `running` for as long as its task is', () => {
    const { findings, readings } = replay(recordings['a migration that is never restarted'][5]);
    const during = findings.filter((_, at) => readings[at].tasks.some(({ Status }) => Status.State === 'running'));
    expect(new Set(during.map(({ state }) => state))).toEqual(new Set(['running']));
  });
});
