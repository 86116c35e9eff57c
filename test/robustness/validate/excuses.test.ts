// What the checker excuses, what it does not, and how much of it a run may have.
import { describe, expect, test } from 'vitest';
import { NOMAD, read, report, SWARM, send, write } from './examples.ts';
import { describeExcuses, type Excuse, overCap } from './excuses.ts';

function verdict(history) {
  const { violations, excused } = report(history);
  return [
    ...violations.map(({ kind, writes }) => `${kind} ${writes[0].id}`),
    ...excused.map(({ kind, reason }) => `excused ${kind}: ${reason}`),
  ];
}

describe('a lost edit', () => {
  const KILLED = { orphaned: { cause: 'sidecar killed', at: 15 } };
  // x is in Nomad from 10 to 40. Meanwhile y is applied, and then x overwrites it.
  const x = write('x', 'a', 'unknown', { start: 10, end: 15 });
  const y = write('y', 'b', 'applied', { start: 20, end: 30 });
  const race = (first = {}, second = {}) => ({
    terms: NOMAD,
    writes: [x, y],
    sends: [
      send('x', 'unknown', { answered: 'applied', start: 10, end: 40, ...first }),
      send('y', 'applied', { member: 1, start: 20, end: 30, ...second }),
    ],
    reads: [read(30, { b: 'y' })],
    final: read(90, { a: 'x' }),
  });
  /** The same race, and then more writes. */
  const andThen = (writes, spec, sends = []) => {
    const history = race(KILLED);
    return { ...history, writes: [x, y, ...writes], sends: [...history.sends, ...sends], final: read(90, spec) };
  };
  const later = (id, field, answer, more = {}) =>
    write(id, field, answer, { base: read(40, { a: 'x' }), start: 50, end: 60, ...more });

  test.each(['sidecar killed', 'connection cut'])('is excused by: %s', (cause) => {
    expect(verdict(race({ orphaned: { cause, at: 15 } }))).toEqual([`excused lost-edit: ${cause}`]);
  });

  test.each([
    ['by a write that only outlived its deadline', race({ end: 5000 })],
    ['where the upstream checks atomically', { ...race(KILLED), terms: SWARM }],
    ['by a fault after the second write was sent', race({ orphaned: { cause: 'sidecar killed', at: 25 } })],
    ['by a write that was answered before the second was sent', race({ ...KILLED, end: 18 })],
    ['by a write that was refused', race({ ...KILLED, answered: 'conflict' })],
  ])('is not excused %s', (_, history) => expect(verdict(history)).toEqual(['lost-edit y']));

  test('either write of the race may be the one that is lost, unless the other carried it', () => {
    const losingX = (carries) => verdict({ ...race(KILLED, { carries }), final: read(90, { b: 'y' }) });
    expect(losingX(['y'])).toEqual(['excused lost-edit: sidecar killed']);
    expect(losingX(['x', 'y'])).toEqual(['lost-edit x']);
  });

  test('a write that Nomad never answered may take effect for five seconds more', () => {
    const nextAt = (start) => verdict(race({ ...KILLED, answered: 'unknown' }, { start, end: start + 1 }));
    expect(nextAt(5040)).toEqual(['excused lost-edit: sidecar killed']);
    expect(nextAt(5041)).toEqual(['lost-edit y']);
  });

  describe('under a lock', () => {
    const granted = (member, at) => ({ member, action: 'granted', at });
    const released = (member, at) => ({ member, action: 'released', at });
    const under = (...locks) => verdict({ ...race(), locks });

    test('is excused if another sidecar was given the lock', () => {
      expect(under(granted(0, 9), granted(1, 19), released(0, 41))).toEqual(['excused lost-edit: lock lost']);
    });

    test('is not if the holder gave it back too soon', () => {
      expect(under(granted(0, 9), released(0, 18), granted(1, 19))).toEqual(['lost-edit y']);
    });

    test('nor if either sent without it', () => {
      expect(under(granted(1, 19))).toEqual(['lost-edit y']);
      expect(under(granted(0, 9))).toEqual(['lost-edit y']);
    });
  });

  test('excuses no other loss on its object', () => {
    const sends = ['p', 'q'].map((id) => send(id, 'applied', { start: 50, end: 60 }));
    const history = andThen([later('p', 'c', 'applied'), later('q', 'c', 'applied')], { a: 'x', c: 'q' }, sends);
    expect(verdict(history)).toEqual(['lost-edit p', 'excused lost-edit: sidecar killed']);
  });

  test('one race does not explain the loss of both its writes', () => {
    expect(verdict(andThen([], {}))).toEqual(['lost-edit x', 'excused lost-edit: sidecar killed']);
  });

  test('the rest of the history is still checked, and counted', () => {
    const history = andThen(
      [
        later('p', 'c', 'conflict'),
        later('q', 'd', 'applied', { policy: 'strict', touched: true, start: 70, end: 80 }),
      ],
      { a: 'x', d: 'q' },
    );
    expect(verdict(history)).toEqual(['policy-ignored q', 'false-conflict p', 'excused lost-edit: sidecar killed']);
    expect(report(history).counts.docker.writes).toBe(4);
  });

  test('a client that had read the lost edit has a real conflict, and one that replaces the old value loses nothing', () => {
    const writes = [
      later('p', 'b', 'conflict', { base: read(30, { b: 'y' }), policy: 'merge' }),
      later('q', 'b', 'applied'),
    ];
    expect(verdict(andThen(writes, { a: 'x', b: 'q' }))).toEqual(['excused lost-edit: sidecar killed']);
  });

  test('the race also explains why strict let its later write pass', () => {
    expect(verdict({ ...race(KILLED), writes: [{ ...x, policy: 'strict' }, y] })).toEqual([
      'excused lost-edit: sidecar killed',
      'excused policy-ignored: sidecar killed',
    ]);
  });
});

describe('a false conflict', () => {
  const refused = (rest, more = {}) =>
    verdict({ writes: [write('x', 'a', 'conflict', { start: 10, end: 20, ...more })], final: read(90), ...rest });
  const failedRead = (more = {}) => ({ failedReads: [{ object: 'web', by: 'x', start: 15, end: 16, ...more }] });
  const reset = (more = {}) => ({ resets: [{ member: 0, start: 15, end: 16, ...more }] });

  test.each([
    ['attempts ran out', { sends: [send('x', 'conflict'), send('x', 'conflict')] }, {}],
    ['attempts ran out', { sends: [send('y', 'conflict', { carries: ['x', 'y'] }), send('x', 'conflict')] }, {}],
    ['time ran out', {}, { end: 110 }],
    ['side read failed', failedRead(), {}],
    ['connection cut', reset(), {}],
  ])('is excused by: %s', (reason, rest, more) => {
    expect(refused(rest, more)).toEqual([`excused false-conflict: ${reason}`]);
  });

  test('is excused by the time of its turn, and not by its time in the queue', () => {
    const behind = (start: number) => ({
      sends: [send('y', 'conflict', { start }), send('x', 'conflict', { start: 150 })],
    });
    expect(refused(behind(60), { end: 160 })).toEqual(['excused false-conflict: time ran out']);
    expect(refused(behind(61), { end: 160 })).toEqual(['false-conflict x']);
  });

  test.each([
    ['with an attempt left', { sends: [send('x', 'conflict')] }],
    ['by a failed read of another object', failedRead({ object: 'db' })],
    ['by a failed read for another write', failedRead({ by: 'y' })],
    ['by a failed read at another time', failedRead({ start: 21, end: 22 })],
    ["by another member's reset", reset({ member: 1 })],
    ['by a reset before its last refusal', { ...reset(), sends: [send('x', 'conflict', { start: 17, end: 18 })] }],
  ])('is not excused %s', (_, rest) => expect(refused(rest)).toEqual(['false-conflict x']));

  test('needs no excuse if it is real', () => {
    const writes = [write('x', 'a', 'conflict', { start: 10, end: 20 }), write('y', 'a', 'applied')];
    expect(verdict({ writes, ...failedRead(), final: read(90, { a: 'y' }) })).toEqual([]);
  });
});

describe('a run', () => {
  const counts = { docker: { writes: 600 }, swarmkit: { writes: 400 }, bypass: { writes: 9000 } };
  const times = (count, kind, reason = 'connection cut'): Excuse[] => Array(count).fill({ kind, reason });

  test.each([
    ['lost-edit', 10, 1],
    ['policy-ignored', 10, 1],
    ['false-conflict', 50, 5],
  ])('of 1,000 guarded writes may excuse a %s %i times', (kind, most, percent) => {
    expect(overCap({ counts, excused: times(most, kind) })).toEqual([]);
    expect(overCap({ counts, excused: times(most + 1, kind) })).toEqual([
      `excused ${most + 1} ${kind} in 1000 writes, over ${percent}%`,
    ]);
  });

  test('says how often it used each excuse', () => {
    const excused = [
      ...times(1, 'lost-edit'),
      ...times(2, 'false-conflict'),
      ...times(3, 'false-conflict', 'time ran out'),
    ];
    expect(describeExcuses({ counts, excused })).toBe(
      '1000 writes through sidecars; excused: 2 false-conflict (connection cut), 3 false-conflict (time ran out), 1 lost-edit (connection cut)',
    );
    expect(describeExcuses({ counts, excused: [] })).toBe('1000 writes through sidecars; excused: nothing');
  });
});
