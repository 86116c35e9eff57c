import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SERVICE } from '../../../src/clusters/swarm/shapes.ts';
import { JOB } from '../../../src/clusters/nomad/shapes.ts';
import { SERVICE as GRPC_SERVICE } from '../../../src/fronts/swarmkit/shapes.ts';
import { changedPaths } from '../../../src/spec/compare.ts';
import { childPath } from '../../../src/spec/paths.ts';
import { holds } from '../../lab/seeded.ts';

const URL = 'postgres://u:hunter2@h/db?sslmode=off';
const container = (Env) => ({ TaskTemplate: { ContainerSpec: { Env } } });
const shown = (entry) => changedPaths(container([]), container([entry]), SERVICE)[0].split('.Env')[1];

test.each([
  ['LOG_LEVEL=debug', '.LOG_LEVEL'],
  ['discovery.type=single-node', '.discovery.type'],
  ['TOKEN=c2VjcmV0cGFzcw==', '.TOKEN'],
  [URL, ''],
  ['c2VjcmV0cGFzc3dvcmQ=', ''],
  ['c2VjcmV0cGFzc3dvcmQ=\n', ''],
  ['c2VjcmV0cGFzcw==', ''],
  ['Bearer hunter2=x', ''],
  ['{"password":"hunter2=x"}', ''],
  [`${'a'.repeat(81)}=x`, ''],
])('the Env entry %j shows as %j', (entry, path) => {
  expect(shown(entry)).toBe(path);
});

test('no base64 text shows', () =>
  holds(fc.property(fc.base64String({ minLength: 4 }), (entry) => shown(entry) === '')));

/** Every keyed list that a shape describes. */
function lists(shape): any[] {
  if (!shape) return [];
  const children = [...(shape.fields?.values() ?? []), shape.element, shape.inside];
  return [...(shape.type === 'list' ? [shape] : []), ...children.flatMap(lists)];
}

test.each([
  ['the Engine API', SERVICE],
  ['SwarmKit', GRPC_SERVICE],
  ['Nomad', JOB],
])('no keyed list of %s shows a key that is not a name', (_front, shape) => {
  expect(lists(shape).length).toBeGreaterThan(5);
  for (const list of lists(shape)) {
    for (const value of [URL, { Name: URL, Target: URL }])
      expect(childPath('List', list, { name: URL, value })).toMatch(/^List(\.\*)?$/);
  }
});

test('a path goes on through an element whose key is hidden', () => {
  const job = (Name, Count) => ({ TaskGroups: [{ Name, Count }] });
  expect(changedPaths(job('web', 1), job('web', 2), JOB)).toEqual(['TaskGroups.web.Count']);
  expect(changedPaths(job(URL, 1), job(URL, 2), JOB)).toEqual(['TaskGroups.*.Count']);
});
