// Which of etcd's replies let a write be sent again.
import { expect, test } from 'vitest';
import { classifyChange, classifyTxn } from '../../../src/fronts/etcd/replies.ts';

const VERBS = ['add', 'remove', 'update', 'promote'] as const;

test.each([
  [14, 'unhealthy cluster', ['add', 'remove']],
  [2, 're-configuration failed due to not enough started members', ['add', 'remove', 'promote']],
  [9, 'can only promote a learner member which is in sync with leader', ['promote']],
  [5, 'member not found', ['add']],
  [9, 'can only promote a learner member', []],
  [9, 'Peer URLs already exists', []],
  [14, 'request timed out', []],
  [14, 'request timed out, possibly due to previous leader failure', []],
  [14, 'request timed out, possibly due to connection lost', []],
  [14, 'no leader', []],
  [14, 'leader changed', []],
  [14, 'server stopped', []],
])('code %i, %s, is repeated for %j', (code, text, verbs) => {
  const reply = { code, details: `etcdserver: ${text}` };
  expect(VERBS.filter((verb) => classifyChange(verb, reply).status === 'invalid')).toEqual(verbs);
});

test.each([
  ['a failed compare', 0, '0a021807', 'stale'],
  ['a compare that held', 0, '0a0218071001', 'applied'],
  ['an empty reply', 0, '', 'failed'],
  ['a damaged reply', 0, '0aff', 'failed'],
  ['an error', 14, '0a021807', 'failed'],
])('tells what became of a Txn from %s', (_, code, hex, status) => {
  expect(classifyTxn({ code, details: '', message: Buffer.from(hex, 'hex') }).status).toBe(status);
});
