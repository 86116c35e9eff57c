// The checker, on writes that keep fields and on writes under Nomad's authored index.
import { describe, expect, test } from 'vitest';
import { FILE_VALUE } from '../../lab/guarded-cluster/history.ts';
import { kinds, NOMAD, read, report, write } from './examples.ts';

describe('a write that keeps field a, which a rival has changed,', () => {
  const rival = write('x', 'a', 'applied');
  const after = (verdict, more, final, reads = [read(4, { a: 'x' })]) => ({
    writes: [rival, write('y', 'b', verdict, { kept: ['a'], start: 5, end: 6, ...more })],
    reads,
    final: read(9, final),
  });

  test.each(['spec', 'merge'])('may pass under %s, and is counted', (policy) => {
    const { violations, counts } = report(after('applied', { policy }, { a: 'x', b: 'y' }));
    expect(violations).toEqual([]);
    expect(counts.docker).toMatchObject({ keeping: 1, keptRivalsEdit: 1, savedAsOwed: 1 });
  });

  test('may not pass under strict', () => {
    expect(kinds(after('applied', { policy: 'strict' }, { a: 'x', b: 'y' }))).toEqual(['policy-ignored']);
  });

  test('may not be refused under spec', () => {
    expect(kinds(after('conflict', {}, { a: 'x' }))).toEqual(['false-conflict']);
  });

  test('still has a conflict under spec if it keeps another field', () => {
    expect(kinds(after('conflict', { kept: ['c'] }, { a: 'x' }))).toEqual([]);
    expect(kinds(after('applied', { kept: ['c'] }, { a: 'x', b: 'y' }))).toEqual(['policy-ignored']);
  });

  test('may not put back what its base had there', () => {
    expect(kinds(after('applied', {}, { b: 'y' }))).toEqual(['lost-edit']);
  });

  test("may not store its file's value there, even for a while", () => {
    const reads = [read(4, { a: 'x' }), read(6, { a: FILE_VALUE, b: 'y' })];
    expect(kinds(after('applied', {}, { a: 'x', b: 'y' }, reads))).toEqual(['kept-overwritten']);
  });

  test('does not count as having kept an edit that it had read', () => {
    const { counts } = report(after('applied', { base: read(4, { a: 'x' }), touched: true }, { a: 'x', b: 'y' }));
    expect(counts.docker.keeping).toBe(1);
    expect(counts.docker).not.toHaveProperty('keptRivalsEdit');
  });
});

describe('a write under the authored index', () => {
  const terms = { ...NOMAD, autoscaled: ['count'] };
  const version = (ordinal, spec = {}) => read(ordinal, spec, { ordinal });
  /** A rival sets a field at version 2, and then the write ends. */
  const after = (field, verdict, more = {}) => ({
    terms,
    writes: [
      write('x', field, 'applied', { base: version(1) }),
      write('y', 'b', verdict, { base: version(1), authored: true, start: 2, end: 3, ...more }),
    ],
    reads: [version(2, { [field]: 'x' })],
    final: version(3, { [field]: 'x', ...(verdict === 'applied' && { b: 'y' }) }),
  });

  test.each(['strict', 'spec'])('passes an autoscaled count under %s, which a live one may not', (policy) => {
    expect(kinds(after('count', 'applied', { policy, touched: true }))).toEqual([]);
    expect(kinds(after('count', 'applied', { policy, authored: false }))).toEqual(['policy-ignored']);
  });

  test.each(['strict', 'spec'])('passes no other edit under %s', (policy) => {
    expect(kinds(after('a', 'applied', { policy }))).toEqual(['policy-ignored']);
  });

  test('does not pass a kept edit under strict', () => {
    expect(kinds(after('a', 'applied', { policy: 'strict', kept: ['a'] }))).toEqual(['policy-ignored']);
  });

  test('may not be refused for that count, nor undo it', () => {
    expect(kinds(after('count', 'conflict'))).toEqual(['false-conflict']);
    expect(kinds({ ...after('count', 'applied'), final: version(3, { b: 'y' }) })).toEqual(['lost-edit']);
  });

  test('may be refused for a count that a register has set, unless it merges', () => {
    const refused = (policy) => {
      const history = after('count', 'conflict', { policy });
      history.writes[0].registersCount = true;
      return kinds(history);
    };
    expect([refused('spec'), refused('merge')]).toEqual([[], ['false-conflict']]);
  });

  test('is counted', () => {
    expect(report(after('count', 'applied')).counts.docker).toMatchObject({ authored: 1, authoredSaved: 1 });
  });

  test('names the last edit before its read, and has a base for as long as Nomad keeps that version', () => {
    const edit = write('x', 'a', 'applied', { base: version(10), start: 10, end: 11 });
    const refused = (last, authored) =>
      kinds({
        terms,
        writes: [edit, write('y', 'b', 'conflict', { base: version(14, { a: 'x' }), authored, start: 15, end: 16 })],
        final: version(last, { a: 'x' }),
      });
    expect([refused(16, true), refused(17, true), refused(17, false)]).toEqual([
      ['false-conflict'],
      [],
      ['false-conflict'],
    ]);
  });
});
