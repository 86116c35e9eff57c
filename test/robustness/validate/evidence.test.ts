// The line that a run writes for each excused case.
import { expect, test } from 'vitest';
import { check } from './check.ts';
import { evidence } from './evidence.ts';
import { history, NOMAD, read, send, write } from './examples.ts';

function lines(parts) {
  const whole = history(parts);
  return check(whole).excused.map((excuse) => evidence(whole, excuse));
}

test('a false conflict shows its sends and the read that failed, on one line', () => {
  expect(
    lines({
      writes: [write('x', 'a', 'conflict', { kept: ['b'], reply: 'out of\nsequence', start: 10, end: 20 })],
      sends: [send('x', 'conflict', { start: 11, end: 12 })],
      failedReads: [{ object: 'web', by: 'x', start: 15, end: 16, what: '/services/web: no answer' }],
      final: read(90),
    }),
  ).toEqual([
    'false-conflict (side read failed) | web x (spec, keeping b) on version 1, docker of member 0 | conflict at 10 "out of\\nsequence" | sent x by member 0 1..2 conflict | read failed 5..6 "/services/web: no answer"',
  ]);
});

test('a lost edit shows the send that it raced, and the fault', () => {
  const orphaned = { cause: 'sidecar killed', at: 15 };
  expect(
    lines({
      terms: NOMAD,
      writes: [write('x', 'a', 'unknown', { start: 10, end: 15 }), write('y', 'b', 'applied', { start: 20, end: 30 })],
      sends: [
        send('x', 'unknown', { answered: 'applied', start: 10, end: 40, orphaned }),
        send('y', 'applied', { start: 20, end: 30 }),
      ],
      final: read(90, { a: 'x' }),
    }),
  ).toEqual([
    'lost-edit (sidecar killed) | web y (spec) on version 1, docker of member 0 | applied at 10 | sent y by member 0 0..10 applied | raced x by member 0 -10..20 applied, unheard, sidecar killed at -5',
  ]);
});
