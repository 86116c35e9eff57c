import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { SERVICE } from '../../../src/clusters/swarm/shapes.ts';
import { merge } from '../../../src/spec/merge.ts';
import { holds } from '../../lab/seeded.ts';
import { cells, changed, edits, NAMES, toCells, toSpec } from './specs.ts';

const merged = (base, current, body): any => merge(base, current, body, SERVICE);

describe('for any base and any two edits', () => {
  const races = fc.tuple(cells, edits, edits, fc.boolean()).map(([base, theirs, ours, reversed]) => {
    const [current, body] = [
      { ...base, ...theirs },
      { ...base, ...ours },
    ];
    const overlap = changed(base, current).filter((name) => body[name] !== base[name] && body[name] !== current[name]);
    return { base, current, body, overlap, result: merged(toSpec(base), toSpec(current), toSpec(body, { reversed })) };
  });
  const disjoint = races.filter(({ overlap }) => overlap.length === 0);

  test('overlapping edits conflict', () =>
    holds(
      fc.property(
        races.filter(({ overlap }) => overlap.length > 0),
        ({ result }) => result.outcome === 'conflict',
      ),
    ));

  test("the client's edit is in the merged spec", () =>
    holds(
      fc.property(disjoint, ({ base, body, result }) =>
        changed(base, body).every((name) => toCells(result.spec)[name] === body[name]),
      ),
    ));

  test("the rival's edit is too", () =>
    holds(
      fc.property(disjoint, ({ base, current, result }) =>
        changed(base, current).every((name) => toCells(result.spec)[name] === current[name]),
      ),
    ));

  test('no value appears that nobody wrote', () =>
    holds(
      fc.property(disjoint, ({ current, body, result }) => {
        const found = toCells(result.spec);
        for (const name of NAMES) expect([current[name], body[name]]).toContain(found[name]);
        // Nothing beside the cells, and no element twice.
        expect(JSON.stringify(result.spec).length).toBe(JSON.stringify(toSpec(found)).length);
      }),
    ));

  test('disjoint edits commute', () =>
    holds(
      fc.property(disjoint, ({ base, current, body, result }) => {
        expect(toCells(merged(toSpec(base), toSpec(body), toSpec(current)).spec)).toEqual(toCells(result.spec));
      }),
    ));

  test('a list that the rival changed keeps the current order', () =>
    holds(
      fc.property(disjoint, ({ base, current, result }) => {
        const names = (spec) => spec.TaskTemplate.ContainerSpec.Env.map((entry) => entry[0]);
        fc.pre(changed(base, current).some((name) => name.includes('Env')));
        const [stored, now] = [names(toSpec(current)), names(result.spec)];
        const kept = stored.filter((name) => now.includes(name));
        expect(now.slice(0, kept.length)).toEqual(kept);
      }),
    ));
});

const task = (TaskTemplate) => ({ TaskTemplate });
const container = (ContainerSpec) => task({ ContainerSpec });
const ports = (...Ports) => ({ EndpointSpec: { Ports } });
const port = (PublishedPort) => ({ Protocol: 'tcp', TargetPort: 80, PublishedPort, PublishMode: 'ingress' });
const volume = (Labels) => container({ Mounts: [{ Target: '/a', VolumeOptions: { Labels } }] });

// Each row is base, current, body, and what comes of them.
test.each([
  [
    'field names in another case',
    { Labels: { a: '1' } },
    { Labels: { a: '2' } },
    { labels: { a: '1', b: '1' } },
    { labels: { a: '2', b: '1' } },
  ],
  [
    'a first variable from each',
    container({}),
    container({ Env: ['A=1'] }),
    container({ Env: ['B=1'] }),
    container({ Env: ['A=1', 'B=1'] }),
  ],
  [
    '`:latest` added by the client',
    container({ Image: 'a' }),
    container({ Image: 'b' }),
    container({ Image: 'a:latest' }),
    container({ Image: 'b' }),
  ],
  [
    '`:latest` added by the rival',
    container({ Image: 'r:1/a' }),
    container({ Image: 'r:1/a:latest' }),
    container({ Image: 'b' }),
    container({ Image: 'b' }),
  ],
  [
    'a reordering by the rival',
    container({ Env: ['A=1', 'B=1'] }),
    container({ Env: ['B=1', 'A=1'] }),
    container({ Env: ['A=2', 'B=1'] }),
    container({ Env: ['B=1', 'A=2'] }),
  ],
  [
    'ports without their defaults',
    ports(port(1)),
    ports(port(2)),
    ports({ TargetPort: 80, PublishedPort: 1 }, port(3)),
    ports(port(2), port(3)),
  ],
  [
    'two limits in a new block',
    task({}),
    task({ Resources: { Limits: { Pids: 5 } } }),
    task({ Resources: { Limits: { MemoryBytes: 2n ** 60n } } }),
    task({ Resources: { Limits: { Pids: 5, MemoryBytes: 2n ** 60n } } }),
  ],
  [
    'two restart requests',
    task({ ForceUpdate: 4 }),
    task({ ForceUpdate: 5 }),
    task({ ForceUpdate: 5 }),
    task({ ForceUpdate: 6 }),
  ],
  [
    'a restart request behind many',
    task({ ForceUpdate: 4 }),
    task({ ForceUpdate: 9 }),
    task({ ForceUpdate: 5 }),
    task({ ForceUpdate: 10 }),
  ],
  [
    'a new label and the removal of the last one',
    { Labels: { a: '1' } },
    { Labels: { a: '1', b: '1' } },
    {},
    { Labels: { b: '1' } },
  ],
  [
    'a default that the client left out',
    container({ StopGracePeriod: 10e9 }),
    container({ StopGracePeriod: 1 }),
    container({}),
    container({ StopGracePeriod: 1 }),
  ],
  // A daemon that knows these two shows NoNewPrivileges as false beside any other privilege.
  [
    'Seccomp, and then NoNewPrivileges',
    container({}),
    container({ Privileges: { Seccomp: { Mode: 'unconfined' }, NoNewPrivileges: false } }),
    container({ Privileges: { NoNewPrivileges: true } }),
    container({ Privileges: { Seccomp: { Mode: 'unconfined' }, NoNewPrivileges: true } }),
  ],
  [
    'NoNewPrivileges, and then Seccomp',
    container({}),
    container({ Privileges: { NoNewPrivileges: true } }),
    container({ Privileges: { Seccomp: { Mode: 'unconfined' }, NoNewPrivileges: false } }),
    container({ Privileges: { Seccomp: { Mode: 'unconfined' }, NoNewPrivileges: true } }),
  ],
  ['no restart request', task({ ForceUpdate: 4 }), task({ ForceUpdate: 9 }), task({}), task({ ForceUpdate: 9 })],
  [
    'a timestamp as a restart request',
    task({ ForceUpdate: 1 }),
    task({ ForceUpdate: 2n ** 61n + 8n }),
    task({ ForceUpdate: 2n ** 61n }),
    task({ ForceUpdate: 2n ** 61n + 9n }),
  ],
])('merges %s', (_name, base, current, body, spec) => {
  expect(merged(base, current, body)).toEqual({ outcome: 'merged', spec });
});

test('a label named __proto__ is kept', () => {
  const [current, body] = ['{"Labels":{"__proto__":"1"}}', '{"Labels":{"b":"1"}}'].map((text) => JSON.parse(text));
  expect(JSON.stringify(merged({ Labels: {} }, current, body).spec)).toBe('{"Labels":{"b":"1","__proto__":"1"}}');
});

test.each([
  [
    'an ancestor that the client deleted',
    container({ Privileges: { SELinuxContext: { User: 'u' } } }),
    container({ Privileges: { SELinuxContext: { User: 'u', Role: 'r' } } }),
    container({}),
    'TaskTemplate.ContainerSpec.Privileges.SELinuxContext.Role',
  ],
  ['an ancestor that the rival deleted', { Future: { A: 1 } }, {}, { Future: { A: 1, B: 2 } }, 'Future.A'],
  ['an entry of a map that the client deleted', { Labels: { a: '1' } }, { Labels: { a: '2' } }, {}, 'Labels.a'],
  ['a block that both created, whose defaults are not known', {}, { Future: { A: 5 } }, { Future: {} }, 'Future.A'],
  [
    'a oneof',
    { Mode: { Replicated: { Replicas: 1 } } },
    { Mode: { Replicated: { Replicas: 2 } } },
    { Mode: { Global: {} } },
    'Mode.Replicated.Replicas',
  ],
  [
    'an ordered list',
    container({ Args: ['a'] }),
    container({ Args: ['a', 'b'] }),
    container({ Args: ['c', 'a'] }),
    'TaskTemplate.ContainerSpec.Args',
  ],
  [
    'networks by name',
    task({ Networks: [{ Target: 'id1' }] }),
    task({ Networks: [{ Target: 'id1' }, { Target: 'id2' }] }),
    task({ Networks: [{ Target: 'name1' }] }),
    'TaskTemplate.Networks',
  ],
  [
    'a list with a repeated key',
    container({ Env: ['A=1', 'A=2'] }),
    container({ Env: ['A=1', 'A=2', 'B=1'] }),
    container({ Env: ['A=1', 'A=2', 'C=1'] }),
    'TaskTemplate.ContainerSpec.Env',
  ],
  [
    'two fields of one element',
    container({ Ulimits: [{ Name: 'n', Soft: 1, Hard: 5 }] }),
    container({ Ulimits: [{ Name: 'n', Soft: 2, Hard: 5 }] }),
    container({ Ulimits: [{ Name: 'n', Soft: 1, Hard: 6 }] }),
    'TaskTemplate.ContainerSpec.Ulimits',
  ],
  [
    'a map key inside an element that changes case',
    volume({ a: '1' }),
    volume({ a: '2' }),
    volume({ A: '1' }),
    'TaskTemplate.ContainerSpec.Mounts.VolumeOptions.Labels.a',
  ],
  [
    'one field spelled two ways',
    { Labels: {} },
    { Labels: { a: '1' } },
    { Labels: {}, labels: { b: '1' } },
    'Labels.a',
  ],
  ['a value of the wrong type', { Labels: {} }, { Labels: { a: '1' } }, { Labels: 'x' }, 'Labels.a'],
  [
    'integers that differ past 2^53',
    { UpdateConfig: { Delay: 2n ** 53n } },
    { UpdateConfig: { Delay: 2n ** 53n + 1n } },
    { UpdateConfig: { Delay: 2n ** 53n + 2n } },
    'UpdateConfig.Delay',
  ],
])('conflicts on %s', (_name, base, current, body, path) => {
  expect(merged(base, current, body)).toEqual({ outcome: 'conflict', paths: [path] });
});
