import { expect, test } from 'vitest';
import { KINDS } from '../../../src/fronts/docker/kinds.ts';
import { Bases, PLAIN } from '../../../src/fronts/docker/bases.ts';
import { Ledger } from '../../../src/guard/ledger.ts';

test('a write that follows a list at once finds its base', () => {
  const bases = new Bases(new Ledger(1e6));
  const list = Buffer.from(JSON.stringify(['a', 'b'].map((ID) => ({ ID, Version: { Index: 7 }, Spec: { Name: ID } }))));
  const learn = bases.listRecorder(KINDS.service, PLAIN);
  for (const chunk of [list.subarray(0, -10), list.subarray(-10)]) learn(chunk);

  expect(bases.idOf(KINDS.service, 'b', '7')).toBe('b');
  expect(bases.base(KINDS.service, 'b', '7').entry()).toEqual({ Spec: { Name: 'b' } });
});
