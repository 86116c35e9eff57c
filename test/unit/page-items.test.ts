import { expect, test } from 'vitest';
import { itemsOf } from '../../page/items.ts';

const at = (ms: number) => new Date(Date.UTC(2027, 0, 1) + ms).toISOString();
const job = { front: 'nomad', kind: 'job', id: 'shop', name: 'shop', namespace: 'default' };

test.each([50, -50])('a rollout that is first seen %i ms after its write is a part of the release', (offsetMs) => {
  const applied = { verb: 'register', outcome: 'passed', status: 'applied', paths: [], waitMs: 0, upstreamMs: 5 };
  const write = { ...job, ...applied, seq: 1, time: at(500), actor: 'ci', caller: {} };
  const rollout = { ...job, state: 'failed', startedAt: at(500 + offsetMs), endedAt: at(600) };
  const times = { startedAt: at(0), endedAt: at(1000), readAt: at(2000) };
  const objects = [{ kind: 'job', name: 'shop', action: 'changed' }];
  const release = { ...job, ...times, kind: 'release', id: '2', status: 'undone', actor: 'ci', objects };
  const items = itemsOf([write, rollout] as any, { releases: [release], states: [], gaps: [] } as any, 0);
  expect([...items.values()].filter((item) => !item.release).map(({ is }) => is)).toEqual(['release']);
});
