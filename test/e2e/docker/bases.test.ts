// Where the sidecar learns a write's base, and what happens when it has none.
import { expect, test } from 'vitest';
import { createService, edit, moveSwarm, startDockerSidecar, touch, unique, waitFor } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import {
  draft,
  expectRefusal,
  expectRescued,
  label,
  NO_FOLLOW,
  newService,
  outcome,
  readDraft,
  useSwarm,
} from '../../lab/docker-writes.ts';

suite('a base', ['swarm'], () => {
  const lab = useSwarm(NO_FOLLOW);

  test.each([
    '/services',
    '/v1.41/services?status=true',
    '/services?filters={"mode":["replicated"]}',
    '/nodes',
    '/secrets',
    '/configs',
  ])('is learnt from the list %s', async (list) => {
    const kind = /services|nodes|secrets|configs/.exec(list)[0];
    if (kind === 'services') await newService(lab.direct);
    else if (kind !== 'nodes') await lab.direct.ok('POST', `/${kind}/create`, { Name: unique('n'), Data: btoa('x') });
    const object = (await lab.through.read(encodeURI(list))).at(-1);
    const path = `/${kind}/${object.ID}`;
    await touch(lab.direct, path);
    await expectRescued(lab, draft(path, object, label(unique('mine'))).send);
  });

  test('is learnt from /info', async () => {
    const write = draft('/swarm', (await lab.through.read('/info')).Swarm.Cluster);
    await moveSwarm(lab.swarm);
    await expectRescued(lab, write.send);
  });

  test.each(['true', '1'])('is learnt with insertDefaults=%s, which shows another spec', async (value) => {
    const path = await newService(lab.direct);
    const withDefaults = await lab.through.read(`${path}?insertDefaults=${value}`);
    expect(withDefaults.Spec).not.toEqual((await lab.direct.read(path)).Spec);
    await touch(lab.direct, path);
    await expectRescued(lab, draft(path, withDefaults).send);
  });

  test('read with insertDefaults still sees a rival edit', async () => {
    const path = await newService(lab.direct);
    const write = draft(path, await lab.through.read(`${path}?insertDefaults=true`));
    await edit(lab.direct, path, label('rival'));
    expect((await write.send(lab.through)).json.message).toMatch(/since it was read: Labels\.rival\)$/);
  });

  test('outlasts many newer versions of its object', async () => {
    const path = await newService(lab.direct);
    const write = await readDraft(lab.through, path);
    for (let round = 0; round < 50; round++) await touch(lab.through, path);
    await expectRescued(lab, write.send);
  });

  test("that is unknown gets the upstream's own refusal", async () => {
    const path = await newService(lab.direct);
    const write = await readDraft(lab.direct, path);
    const before = await touch(lab.direct, path);
    const reply = await write.send(lab.through);
    expectRefusal(reply);
    expect(outcome(reply)).toBe('500 unknown-base');
    expect((await lab.direct.read(path)).Version).toEqual(before.Version);
  });

  test.each([0, 2 ** 40])('is unknown for version %d, which the object never had', async (Index) => {
    const path = await newService(lab.direct);
    const { Spec } = await lab.through.read(path);
    expect(outcome(await draft(path, { Spec, Version: { Index } }).send(lab.through))).toBe('500 unknown-base');
  });

  test('does not carry over to a new service of the same name and spec', async () => {
    const old = await createService(lab.direct);
    const write = await readDraft(lab.through, `/services/${old.Spec.Name}`);
    await lab.direct.ok('DELETE', `/services/${old.ID}`);
    await createService(lab.direct, old.Spec);
    expectRefusal(await write.send(lab.through));
  });

  test("read elsewhere is learnt from the cluster's events, by default", async () => {
    const sidecar = await startDockerSidecar(lab.swarm.host, ['--log-level', 'debug']);
    await sidecar.until('the follower', () => sidecar.logs('following').length > 0);
    const path = await newService(lab.direct);
    const seen = () => sidecar.logs('outside change').filter(({ id }) => path.endsWith(id));
    await waitFor('the create to be seen', () => seen().length > 0);
    const write = draft(path, await edit(lab.direct, path, label('seen')));
    // That record is made once the follower has read this version.
    await waitFor('the edit to be seen', () => seen().length > 1);
    await touch(lab.direct, path);
    expect(outcome(await write.send(sidecar.api))).toBe('200 rebased');
  });
});
