import { expect, test } from 'vitest';
import { isDuplicate } from '../../../src/clusters/swarm/duplicate.ts';
import { batchKey, vetoedPaths } from '../../../src/fronts/docker/merge-rules.ts';
import { recognise } from '../../../src/fronts/docker/routes.ts';

const post = (target, ...headers) => {
  const request = { method: 'POST', target, headers };
  return [recognise(request), request] as const;
};
const container = (ContainerSpec) => ({ TaskTemplate: { ContainerSpec } });

test.each([
  [40, { Sysctls: { a: '1' } }, 'Sysctls'],
  [40, { Configs: [{ ConfigID: 'a', Runtime: {} }] }, 'Configs.Runtime'],
  [41, { CapabilityAdd: ['CAP_CHOWN'] }, 'CapabilityAdd'],
  [44, { Privileges: { NoNewPrivileges: true } }, 'Privileges.NoNewPrivileges'],
  [46, { Mounts: [{ Target: '/a', TmpfsOptions: { Options: [['exec']] } }] }, 'Mounts.TmpfsOptions.Options'],
])("only from API 1.%i can a request carry the rival's %j", (minor, change, path) => {
  const vetoed = (prefix) => vetoedPaths(...post(`${prefix}/services/a/update`), container({}), container(change));
  expect(vetoed(`/v1.${minor - 1}`)).toEqual([`TaskTemplate.ContainerSpec.${path}`]);
  expect([vetoed(`/v1.${minor}`), vetoed('')]).toEqual([[], []]);
});

test("credentials are not carried to the rival's image, but `:latest` is no new image", () => {
  const vetoed = (Image) =>
    vetoedPaths(
      ...post('/services/a/update', 'X-Registry-Auth', 'e30='),
      container({ Image: 'a' }),
      container({ Image }),
    );
  expect([vetoed('b'), vetoed('a:latest')]).toEqual([['TaskTemplate.ContainerSpec.Image'], []]);
});

test('writes batch across versions, names and traces, and not across credentials, API versions or options', () => {
  const key = batchKey(...post('/v1.41/services/a/update?version=1'));
  expect(batchKey(...post('/v1.41/services/id/update?version=2', 'traceparent', 'x', 'Content-Length', '5'))).toBe(key);
  const others = [
    post('/v1.40/services/a/update?version=1'),
    post('/v1.41/services/a/update?version=1&registryAuthFrom=spec'),
    post('/v1.41/services/a/update?version=1', 'X-Registry-Auth', 'e30='),
    post('/v1.41/services/a/update?version=1', 'Authorization', 'Bearer x'),
  ];
  for (const other of others) expect(batchKey(...other)).not.toBe(key);
});

test("a stack's body is a duplicate of what the daemon made of it, and of nothing else", async () => {
  const stored = {
    Labels: {},
    TaskTemplate: {
      ContainerSpec: { Image: 'a', Isolation: 'default' },
      Networks: [{ Target: 'id', Aliases: ['web'] }],
      Runtime: 'container',
    },
    EndpointSpec: { Mode: 'vip' },
  };
  const body = (Target, rest = {}, Aliases = ['web']) => ({
    TaskTemplate: {
      ContainerSpec: { Image: 'a', Privileges: { NoNewPrivileges: false } },
      Networks: [{ Target, Aliases }],
    },
    ...rest,
  });
  const check = (spec) => isDuplicate(spec, stored, async (name) => ({ net: 'id', other: 'id2' })[name]);
  expect(await check(body('net'))).toBe(true);
  const edits = [
    body('other'),
    body('net', {}, ['db']),
    body('net', { Labels: { Mode: 'vip' } }),
    body('net', { EndpointSpec: { Mode: 'dnsrr' } }),
  ];
  for (const spec of edits) expect(await check(spec)).toBe(false);
});

test('top-level networks are a duplicate wherever the daemon keeps them, if they are the same networks', async () => {
  const spec = (inTask, atTop?) => ({ TaskTemplate: { Networks: inTask }, Networks: atTop });
  const check = (name, stored, apiVersion) =>
    isDuplicate(spec([], [{ Target: name }]), stored, async (ref) => ({ net: 'id' })[ref], { apiVersion });
  const held = [{ Target: 'id' }];
  expect(await check('net', spec([], held), '1.41')).toBe(true);
  expect(await check('net', spec(held), '1.43')).toBe(true);
  expect(await check('net', spec(held), '1.44')).toBe(false);
  expect(await check('other', spec([], held), '1.41')).toBe(false);
  expect(await check('other', spec(held), '1.43')).toBe(false);
  expect(await check('net', spec([]), '1.43')).toBe(false);
});

test('a field that is not known here, even an empty one, is no duplicate', async () => {
  const check = (Future) => isDuplicate(container({ Future }), container({}), async () => undefined);
  for (const value of [1, 0, false, '', {}]) expect(await check(value)).toBe(false);
});
