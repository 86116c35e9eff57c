import { expect, test } from 'vitest';
import { checkTrial, type Trial } from './check.ts';

const all = (id: string) => ({ web: id, api: id, tasks: id });
const listing = (...later: object[]) => {
  const releases: any[] = [{ actor: 'old', status: 'deployed' }, ...later].map((each, i) => ({
    revision: i + 1,
    ...each,
  }));
  return { releases, live: releases.findLast(({ status }) => status === 'deployed').revision, drift: [] };
};
const own = (status: string, more = {}) => ({ actor: 'new', status, recoveredBy: 'someone', ...more });
const check = (change: object) =>
  checkTrial({
    id: 'new',
    bad: false,
    wants: all('new'),
    before: all('old'),
    phase: 'writing',
    ending: 'recover',
    exit: 0,
    after: all('old'),
    listed: listing(own('undone')),
    ...change,
  } as Trial);
const finished = { phase: 'waiting', after: all('new'), listed: listing(own('deployed')) };
const adopted = (bad: boolean, status: string) => ({
  ending: 'next deploy',
  next: { id: 'next', bad, wants: all('next') },
  exit: bad ? 3 : 0,
  listed: listing(own('interrupted', { adoptedBy: 3 }), { actor: 'next', status }),
});

test.each([
  ['one that was undone', {}],
  ['one whose wait was finished', finished],
  ['one that had written nothing', { phase: 'no record yet', listed: listing() }],
  ['one that a good deploy took over', { ...adopted(false, 'deployed'), after: all('next') }],
  ['one that a failing deploy took over', adopted(true, 'undone')],
  ['one that was taken over while it rolled out', { ...adopted(true, 'undone'), phase: 'waiting', wasUp: false }],
  ['one that one sidecar undid in time', { ending: 'sidecars', takenUp: 1, undoStartMs: 20_000 }],
])('accepts %s', (_what, change) => expect(check(change)).toEqual([]));

test.each([
  ['a mixed cluster', { after: { ...all('old'), api: 'new' } }, 'should have'],
  ['a service that stayed', { after: { ...all('old'), green: 'new' } }, 'should have'],
  ['a spec that is back and does not run', { after: { ...all('old'), tasks: '' } }, 'should have'],
  ['a false "undone"', { after: all('new') }, 'should have'],
  ['a false "deployed"', { ...finished, after: all('old') }, 'should have'],
  ['an undo to the killed release', { ...adopted(true, 'undone'), after: all('new') }, 'should have'],
  ['a failing release that stays', { ...finished, bad: true }, 'cannot run'],
  ['a good release that was undone in its wait', { phase: 'waiting' }, 'did not stay'],
  [
    'a running release that the next deploy undid',
    { ...adopted(true, 'undone'), phase: 'waiting', wasUp: true },
    'did not stay',
  ],
  ['a record with no end', { listed: listing(own('interrupted')) }, 'was left interrupted'],
  ['a lost record', { listed: listing() }, 'lost its record'],
  ['a good successor that failed', adopted(false, 'undone'), 'successor'],
  ['a wrong exit code', { exit: 4 }, 'exit 4'],
  ['a wrong live revision', { listed: { ...listing(own('undone')), live: 2 } }, 'as live'],
  ['drift', { listed: { ...listing(own('undone')), drift: [{ name: 'web' }] } }, 'drift'],
  ['work that was done twice', { ending: 'sidecars', takenUp: 2 }, '2 times'],
  ['a late undo', { ending: 'sidecars', takenUp: 1, undoStartMs: 46_000 }, 'for its undo'],
])('finds %s', (_what, change, problem) => expect(check(change)).toEqual([expect.stringContaining(problem)]));
