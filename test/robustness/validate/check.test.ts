// The checker, on small histories whose verdict is plain.
import { describe, expect, test } from 'vitest';
import { shortfalls } from './check.ts';
import { kinds, NOMAD, read, report, send, via, write } from './examples.ts';

describe('edits', () => {
  test('one winner and one loser is sound', () => {
    const writes = [write('x', 'a', 'applied'), write('y', 'a', 'conflict')];
    expect(report({ writes, sends: [send('x', 'applied')], final: read(9, { a: 'x' }) })).toEqual({
      violations: [],
      excused: [],
      counts: { docker: { writes: 2, applied: 1, realConflicts: 1 } },
    });
  });

  test('two winners from one value lose an edit', () => {
    const writes = [write('x', 'a', 'applied'), write('y', 'a', 'applied')];
    expect(kinds({ writes, final: read(9, { a: 'y' }) })).toEqual(['lost-edit']);
  });

  test("a write that takes back another field's edit loses it", () => {
    const writes = [write('x', 'a', 'applied'), write('y', 'b', 'applied')];
    expect(kinds({ writes, final: read(9, { b: 'y' }) })).toEqual(['lost-edit']);
  });

  test('so does an edit that is gone for a while', () => {
    const reads = [read(4, { a: 'x' }), read(5)];
    expect(kinds({ writes: [write('x', 'a', 'applied')], reads, final: read(9, { a: 'x' }) })).toEqual(['lost-edit']);
  });

  test.each([[{}], [{ a: 'x' }]])('an unanswered write may or may not have applied: %j', (spec) => {
    expect(kinds({ writes: [write('x', 'a', 'unknown')], final: read(9, spec) })).toEqual([]);
  });

  test('but once it was read, it must stay', () => {
    const reads = [read(4, { a: 'x' })];
    expect(kinds({ writes: [write('x', 'a', 'unknown')], reads, final: read(9) })).toEqual(['lost-edit']);
  });

  test('and so it must once a tap saw it accepted, although nobody read it', () => {
    const writes = [write('x', 'a', 'unknown'), write('y', 'a', 'applied')];
    const sends = [send('x', 'unknown', { answered: 'applied' })];
    expect(kinds({ writes, sends, final: read(9, { a: 'y' }) })).toEqual(['lost-edit']);
  });

  test('a value that nobody wrote is caught', () => {
    expect(kinds({ writes: [write('x', 'a', 'unknown')], final: read(9, { b: 'x' }) })).toEqual(['invented-value']);
  });

  test.each(['conflict', 'unsent'])('a write answered as %s is neither read nor accepted upstream', (verdict) => {
    const writes = [write('x', 'a', verdict, { policy: 'strict' })];
    expect(kinds({ writes, final: read(9, { a: 'x' }) })).toEqual(['refused-but-applied']);
    expect(kinds({ writes, sends: [send('x', 'applied')], final: read(9) })).toContain('refused-but-applied');
  });

  test.each([
    ['strict', {}, ['policy-ignored']],
    ['spec', {}, []],
    ['spec', { a: 'x' }, ['policy-ignored']],
    ['merge', { a: 'x' }, []],
  ])('%s, accepted over a newer version with the spec %j', (policy, spec, expected) => {
    const writes = [write('x', 'a', 'unknown'), write('y', 'b', 'applied', { policy })];
    expect(kinds({ writes, reads: [read(4, spec)], final: read(9, { ...spec, b: 'y' }) })).toEqual(expected);
  });

  test('each lost edit is reported once, by the write that was lost', () => {
    const x = write('x', 'a', 'applied');
    const y = write('y', 'a', 'applied', { base: read(4, { a: 'x' }), start: 5, end: 6 });
    const z = write('z', 'a', 'applied', { start: 7, end: 8 });
    const { violations } = report({ writes: [x, y, z], reads: [read(6, { a: 'y' })], final: read(9, { a: 'z' }) });
    expect(violations.map(({ writes }) => writes)).toEqual([[y], [x]]);
  });
});

describe('sends', () => {
  const after = (first) =>
    kinds({ writes: [write('x', 'a', 'applied')], sends: [first, send('x', 'applied')], final: read(9, { a: 'x' }) });

  test('another may follow a conflict', () => expect(after(send('x', 'conflict'))).toEqual([]));

  test('none may follow a lost reply, whatever it said', () => {
    expect(after(send('x', 'unknown', { answered: 'conflict' }))).toEqual(['second-send']);
  });

  test('nor a batch that carried the write', () => {
    expect(after(send('y', 'unknown', { carries: ['x', 'y'] }))).toEqual(['second-send']);
  });

  describe('past --max-attempts, which is 2', () => {
    const writes = ['x', 'y'].map((id) => write(id, id, 'conflict', { policy: 'strict' }));
    const tooOften = (...sends) => report({ writes, sends, final: read(9) }).violations.map(({ detail }) => detail);
    const own = send('x', 'conflict');
    const batch = send('y', 'conflict', { carries: ['x', 'y'] });

    test('a third send fails', () => {
      expect(tooOften(own, own)).toEqual([]);
      expect(tooOften(own, own, own)).toEqual(['x was sent 3 times, and --max-attempts is 2']);
    });

    test('a batch counts for each write in it', () => {
      expect(tooOften(batch, batch)).toEqual([]);
      expect(tooOften(batch, batch, own)).toEqual(['x was sent 3 times, and --max-attempts is 2']);
    });

    test('the send that succeeds counts too', () => {
      const sends = [own, own, send('x', 'applied')];
      expect(kinds({ writes: [write('x', 'a', 'applied')], sends, final: read(9, { a: 'x' }) })).toEqual([
        'too-many-sends',
      ]);
    });

    test.each([
      ['a sidecar', via, [own, send('x', 'applied')]],
      ['no sidecar', undefined, []],
    ])('a body that holds a value applied through %s is no send of it', (_, via, earlier) => {
      const both = [write('x', 'a', 'applied', { via }), write('y', 'b', 'conflict', { policy: 'strict' })];
      const other = send('t1', 'conflict', { carries: ['x'] });
      expect(kinds({ writes: both, sends: [...earlier, batch, batch, other], final: read(9, { a: 'x' }) })).toEqual([]);
    });
  });
});

describe('conflicts', () => {
  const refused = (more = {}, rest = {}) =>
    kinds({ writes: [write('x', 'a', 'conflict', more)], final: read(9), ...rest });

  test('one with a known base and no rival is false', () => expect(refused()).toEqual(['false-conflict']));

  test.each([
    ['under strict', { policy: 'strict' }],
    ['with no sidecar', { via: undefined }],
    ['through another sidecar than the read', { via: { ...via, member: 1 } }],
    ['through a restarted sidecar', { via: { ...via, life: 1 } }],
  ])('it is allowed %s', (_, changes) => expect(refused(changes)).toEqual([]));

  test("the upstream's history holds a base for so many versions", () => {
    const base = read(1, {}, { ordinal: 0, via: undefined });
    const at = (ordinal) => refused({ base }, { terms: NOMAD, final: read(9, {}, { ordinal }) });
    expect([at(5), at(6)]).toEqual([['false-conflict'], []]);
  });

  test.each([
    ['spec', 'b', 2, []],
    ['merge', 'a', 2, []],
    ['merge', 'b', 2, ['false-conflict']],
    ['spec', 'a', 4, ['false-conflict']],
  ])('under %s, with a rival on field %s that starts at %i', (policy, field, start, expected) => {
    const writes = [write('x', 'a', 'conflict', { policy }), write('y', field, 'applied', { start, end: 5 })];
    expect(kinds({ writes, final: read(9, { [field]: 'y' }) })).toEqual(expected);
  });
});

test('a run with too few races falls short', () => {
  const { counts } = report({ writes: [write('x', 'a', 'applied')], final: read(9, { a: 'x' }) });
  expect(shortfalls(counts, { docker: { writes: 1, realConflicts: 5 } })).toEqual([
    'docker had 0 realConflicts, and needs 5',
  ]);
});
