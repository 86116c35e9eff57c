// Kept paths: how they are typed, and what they do to a spec.
import { expect, test } from 'vitest';
import { SERVICE } from '../../../src/clusters/swarm/shapes.ts';
import { JOB_FIELDS } from '../../../src/fronts/nomad/fields.ts';
import { jobSelectors, keepInJob } from '../../../src/fronts/nomad/keep.ts';
import { parseKeep } from '../../../src/fronts/shared/keep-paths.ts';
import { SWARM_FIELDS, swarmKeep } from '../../../src/fronts/shared/swarm/keep.ts';

const parse = (text: string) => parseKeep(text, [SWARM_FIELDS, JOB_FIELDS]);
const keep = (text: string, sent, spec) =>
  swarmKeep(parse(text), { name: 'service', shape: SERVICE }, 0)(sent, { version: '1', spec });
const env = (...Env: string[]) => ({ TaskTemplate: { ContainerSpec: { Env } } });
const ENV = 'TaskTemplate.ContainerSpec.Env';
const STACK = 'com.docker.stack.image';
const replicas = (Replicas?: number) => ({ Mode: { Replicated: { Replicas } } });

test.each([
  [' mode . replicated.REPLICAS \n', replicas(3), replicas(9), replicas(9)],
  ['replicas', {}, replicas(9), replicas(9)],
  ['replicas', { Mode: { Global: {} } }, replicas(9), { Mode: { Global: {} } }],
  ['replicas', replicas(3), { Mode: { Global: {} } }, replicas(3)],
  [
    'Labels.a.*',
    { Labels: { 'a.x': '1', ab: '1' } },
    { Labels: { 'a.y.z': '2' } },
    { Labels: { ab: '1', 'a.y.z': '2' } },
  ],
  ['Labels."a, b",', {}, { Labels: { 'a, b': '1', a: '1' } }, { Labels: { 'a, b': '1' } }],
  [`${ENV}.B*`, env('A=2', 'C=2', 'B=2'), env('A=1', 'B=1', 'C=1'), env('A=2', 'B=1', 'C=2')],
  [
    'UpdateConfig.*',
    { UpdateConfig: { Delay: 1 } },
    { UpdateConfig: { Order: 'x' } },
    { UpdateConfig: { Order: 'x' } },
  ],
  [`${ENV}.proxy`, env('PROXY=2', 'proxy=2'), env('PROXY=1', 'proxy=1'), env('PROXY=2', 'proxy=1')],
  [`${ENV}.proxy`, env('PROXY=2'), env('PROXY=1'), env('PROXY=1')],
  ['labels.a  labels.c', {}, { Labels: { a: '1', A: '1', c: '1' } }, { Labels: { a: '1', c: '1' } }],
  ['UpdateConfig.Parallelism', { UpdateConfig: { Parallelism: 3 } }, {}, { UpdateConfig: { Parallelism: 1 } }],
  ['TaskTemplate', { Labels: { [STACK]: 'new' } }, { Labels: { [STACK]: 'old' } }, { Labels: { [STACK]: 'old' } }],
  [ENV, { Labels: { [STACK]: 'new' } }, { Labels: { [STACK]: 'old' } }, { Labels: { [STACK]: 'new' } }],
])('keeping %j in %j', (path, sent, live, expected) => {
  expect(keep(path, sent, live).spec).toEqual(expected);
});

test('only a value that differs is reported, and never a part of one', () => {
  expect(keep(`${ENV}.*`, env('A=1', 'B=1'), env('A=1', 'B=2', 'c2VjcmV0==')).paths).toEqual([`${ENV}.B`, ENV]);
});

test("on Nomad, a kept count does not move the policy's minimum, and an image stays with its driver", () => {
  const job = (Count, Driver, Config) => ({
    TaskGroups: [{ Name: 'a.b', Count, Scaling: { Max: 9 }, Tasks: [{ Name: 't', Driver, Config }] }],
  });
  const selectors = jobSelectors(parse('TaskGroups.a.b.Count, image'));
  const { spec } = keepInJob(selectors, job(2, 'exec', { command: 'x' }), job(7, 'docker', { image: 'i' })) as any;
  expect(spec.TaskGroups[0]).toMatchObject({ Count: 7, Scaling: { Min: 2 } });
  expect(spec.TaskGroups[0].Tasks[0].Config).toEqual({ command: 'x' });
});

test.each([
  ['replica', 'replicas'],
  ['deploy.replicas', 'replicas'],
  ['count', 'TaskGroups.*.Count'],
  ['Lables.traefik.*', 'Labels.traefik.*'],
  ['Spec.Labels.x', 'Labels.x'],
  ['group.web.count', 'TaskGroups.web.Count'],
  ['TaskGroups.web.Tasks.main.image', 'TaskGroups.web.Tasks.main.Config.image'],
  ['TaskGroups.web.Resources', 'TaskGroups.web.Tasks.*.Resources'],
  ['Env.FOO', `${ENV}.FOO`],
  ['TaskGroups.web.Tasks.main.Resources.Memory', 'TaskGroups.web.Tasks.main.Resources.MemoryMB'],
])('%s can match nothing, and the nearest is %s', (typed, nearest) => {
  expect(() => parse(typed)).toThrow(`The nearest is ${nearest}`);
});

test.each(['', ',', 'Labels.', 'constructor', 'none, image', 'x'.repeat(300)])('%j is refused', (typed) => {
  expect(() => parse(typed)).toThrow(/give a path|no spec has|at most/);
});
