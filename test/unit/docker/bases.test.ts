import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { KINDS } from '../../../src/fronts/docker/kinds.ts';
import { Bases, PLAIN } from '../../../src/fronts/docker/bases.ts';
import { Ledger } from '../../../src/guard/ledger.ts';
import { holds } from '../../lab/seeded.ts';

test('a write that follows a list at once finds its base', () => {
  const bases = new Bases(new Ledger(1e6));
  const list = Buffer.from(JSON.stringify(['a', 'b'].map((ID) => ({ ID, Version: { Index: 7 }, Spec: { Name: ID } }))));
  const learn = bases.listRecorder(KINDS.service, PLAIN).push;
  for (const chunk of [list.subarray(0, -10), list.subarray(-10)]) learn(chunk);

  expect(bases.idOf(KINDS.service, 'b', '7')).toBe('b');
  expect(bases.base(KINDS.service, 'b', '7').entry()).toEqual({ Spec: { Name: 'b' } });
});

const service = (ID, Index, UpdatedAt, note) => ({
  ID,
  Version: { Index },
  CreatedAt: 't0',
  UpdatedAt,
  Spec: { Name: ID, Labels: { note } },
});

function readList(bases, services, cuts = []) {
  const list = Buffer.from(JSON.stringify(services));
  const learn = bases.listRecorder(KINDS.service, PLAIN).push;
  const ends = [...cuts.map((cut) => cut % list.length).sort((a, b) => a - b), list.length];
  ends.forEach((end, i) => learn(list.subarray(ends[i - 1] ?? 0, end)));
  bases.flush();
}

test('a list that is read again is decoded only where it has changed', () => {
  const bases = new Bases(new Ledger(1e6));
  const services = Array.from({ length: 20 }, (_, i) => service(`s${i}`, 7, 't1', ''));
  readList(bases, services);
  const decoded = vi.spyOn(bases, 'record');
  readList(bases, services.with(9, service('s9', 8, 't2', 'new')));
  expect(decoded.mock.results.flatMap(({ value }) => value.map(({ id }) => id))).toEqual(['s9']);
});

test('every object of a list that is read again is known as it was last read, however the list is cut', () => {
  // One label imitates the start of the next element.
  const note = fc.constantFrom('', 'é}]', `"},${JSON.stringify(service('s0', 7, 't1', ''))},{`, ',{');
  const change = fc.constantFrom('none', 'none', 'edited', 'restored');
  return holds(
    fc.property(fc.array(fc.tuple(note, change), { minLength: 1 }), fc.array(fc.nat()), (objects, cuts) => {
      const bases = new Bases(new Ledger(1e6));
      const before = objects.map(([text], i) => service(`s${i}`, 7, 't1', text));
      const after = objects.map(([text, how], i) =>
        how === 'none' ? before[i] : service(`s${i}`, how === 'edited' ? 8 : 7, 't2', `${text}!`),
      );
      readList(bases, before);
      readList(bases, after, cuts);
      for (const { ID, Version, Spec } of after)
        expect(bases.base(KINDS.service, ID, String(Version.Index)).entry().Spec).toEqual(Spec);
    }),
  );
});
