import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SERVICE } from '../../../src/clusters/swarm/shapes.ts';
import { decide, POLICIES } from '../../../src/guard/decide.ts';
import { holds } from '../../lab/seeded.ts';
import { cells, changed, edits, toSpec } from './specs.ts';

const policies = fc.constantFrom(...POLICIES);
const at = (version, spec, pinned?) => ({ version, spec, pinned });
const write = (body, veto?) => ({ shape: SERVICE, edit: { spec: () => body, veto } });

test('an unknown base is never written over', () =>
  holds(
    fc.property(policies, cells, (policy, current) => {
      const { outcome } = decide(policy, undefined, at('2', toSpec(current)), write(toSpec(current)));
      expect(outcome).toBe(policy === 'strict' ? 'conflict' : 'unknown-base');
    }),
  ));

test('an unchanged spec is rebased, whichever way the version went, except under strict', () =>
  holds(
    fc.property(policies, cells, cells, fc.nat(), fc.nat(), (policy, base, body, from, to) => {
      const { outcome } = decide(policy, at(`${from}`, toSpec(base)), at(`${to}`, toSpec(base)), write(toSpec(body)));
      expect(outcome).toBe(policy === 'strict' ? 'conflict' : 'rebased');
    }),
  ));

test('under spec, any change is a conflict that names each changed path and no other', () =>
  holds(
    fc.property(cells, edits, (base, edit) => {
      const current = { ...base, ...edit };
      const names = changed(base, current);
      fc.pre(names.length > 0);
      const { outcome, paths } = decide('spec', at('1', toSpec(base)), at('2', toSpec(current)), write(toSpec(base)));
      const expected = names.map((name) => (name.startsWith('mount') ? 'TaskTemplate.ContainerSpec.Mounts' : name));
      expect(outcome).toBe('conflict');
      expect(new Set(paths.map((path) => path.replace(/(?<=Mounts).*/, '')))).toEqual(new Set(expected));
    }),
  ));

test('a write that depends on more than the spec needs that unchanged, and is never merged', () =>
  holds(
    fc.property(cells, edits, fc.boolean(), (base, edit, moved) => {
      const current = { ...base, ...edit };
      const { outcome, paths } = decide(
        'merge',
        at('1', toSpec(base), { PreviousSpec: 1 }),
        at('2', toSpec(current), { PreviousSpec: moved ? 2 : 1 }),
        write(toSpec(base)),
      );
      expect(outcome).toBe(moved || changed(base, current).length > 0 ? 'conflict' : 'rebased');
      expect(paths.some((path) => path === 'PreviousSpec')).toBe(moved);
    }),
  ));

test('an unreadable body and a veto each turn a merge into a conflict', () => {
  const [base, current] = [at('1', { Labels: {} }), at('2', { Labels: { a: '1' } })];
  expect(decide('merge', base, current, write({ Labels: {} }))).toMatchObject({
    outcome: 'merged',
    paths: ['Labels.a'],
  });
  expect(decide('merge', base, current, write(undefined))).toEqual({ outcome: 'conflict', paths: ['Labels.a'] });
  expect(
    decide(
      'merge',
      base,
      current,
      write({ Labels: {} }, () => ['X']),
    ),
  ).toEqual({ outcome: 'conflict', paths: ['X'] });
});

test.each([
  ['the order of variables', { Env: ['A=1', 'B=1'] }, { Env: ['B=1', 'A=1'] }, 'rebased'],
  ['the order of a repeated variable', { Env: ['A=1', 'A=2'] }, { Env: ['A=2', 'A=1'] }, 'conflict'],
  ['the order of hosts lines', { Hosts: ['::1 a', '::2 a'] }, { Hosts: ['::2 a', '::1 a'] }, 'conflict'],
  ['a short name on Docker Hub', { Image: 'docker.io/library/nginx' }, { Image: 'nginx:latest' }, 'rebased'],
  ['another registry', { Image: 'docker.io/quay.io/nginx' }, { Image: 'quay.io/nginx' }, 'conflict'],
  ['another owner', { Image: 'library/team/nginx' }, { Image: 'team/nginx' }, 'conflict'],
])('under spec, %s (%j to %j) gives %s', (_name, before, after, outcome) => {
  const [base, current] = [before, after].map((ContainerSpec) => ({ TaskTemplate: { ContainerSpec } }));
  expect(decide('spec', at('1', base), at('2', current), write({})).outcome).toBe(outcome);
  expect(decide('strict', at('1', base), at('2', current), write({})).outcome).toBe('conflict');
});

test('paths hold no value, whichever list it is in', () => {
  const ContainerSpec = { Env: ['A=hunter2', 'hunter2'], Groups: ['hunter2'], Mounts: [{ Target: '/hunter2' }] };
  const current = {
    Labels: { a: 'hunter2' },
    TaskTemplate: { ContainerSpec, Placement: { Constraints: ['a==hunter2'] } },
  };
  const { paths } = decide('spec', at('1', {}), at('2', current), write({}));
  expect(paths).toHaveLength(6);
  expect(paths.join()).not.toContain('hunter2');
});

test('paths are few, short and printable, whatever the keys are', () =>
  holds(
    fc.property(
      fc.dictionary(fc.string({ unit: 'binary', maxLength: 200, size: 'max' }), fc.constant('1'), {
        minKeys: 1,
        maxKeys: 40,
      }),
      (Labels) => {
        const { paths } = decide('spec', at('1', { Labels: {} }), at('2', { Labels }), write({}));
        expect(paths.length).toBeLessThanOrEqual(21);
        for (const path of paths) expect(path).toMatch(/^[ -~]{1,520}$/);
      },
    ),
  ));
