// The prediction of what dockerd stores for a body, held against dockerd.
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { isDuplicate } from '../../../src/clusters/swarm/duplicate.ts';
import { asStored } from '../../../src/clusters/swarm/predict-stored.ts';
import { createService, edit, startSwarm, unique } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { SEEDED } from '../../lab/seeded.ts';
import { lessOneField, sparseSpecs } from './sparse.ts';

/** A read as `asStored` gives it: without nulls, and without the one zero that only newer daemons show. */
const shown = (spec) =>
  JSON.parse(JSON.stringify(spec), (name, value) =>
    value === null || (name === 'NoNewPrivileges' && !value) ? undefined : value,
  );

/** Less the blocks that only group things, where they are empty: they ask nothing of a task. */
function meaning(spec) {
  const groups = [
    'Resources',
    'Limits',
    'Reservations',
    'Placement',
    'DNSConfig',
    'Privileges',
    'EndpointSpec',
    'Healthcheck',
  ];
  return JSON.parse(JSON.stringify(shown(spec)), (name, value) =>
    value === 'vip' || (groups.includes(name) && Object.keys(value).length === 0) ? undefined : value,
  );
}

suite('what the daemon stores for a sparse spec', ['swarm'], () => {
  let swarm, specs, newest;
  beforeAll(async () => {
    swarm = await startSwarm();
    const { api, nodeId } = swarm;
    // No task of these services may start.
    await edit(api, `/nodes/${nodeId}`, (node) => (node.Availability = 'pause'));
    const create = async (kind) => ({
      name: kind,
      id: (await api.ok('POST', `/${kind}/create`, { Name: kind, Data: 'eA==' })).ID,
    });
    const { Id: network } = await api.ok('POST', '/networks/create', { Name: 'net', Driver: 'overlay' });
    specs = sparseSpecs({ network, secret: await create('secrets'), config: await create('configs') });
    newest = (await api.read('/version')).ApiVersion;
    await createService(api, { Name: 'web', TaskTemplate: { ContainerSpec: { Image: 'absent' } } });
  });

  /** Posts the body as an update, and gives the spec afterwards, or undefined if the daemon finds it invalid. */
  async function store(body, apiVersion = newest) {
    // The daemon's handler panics on a generic resource of no kind, and closes the connection.
    if (JSON.stringify(body).includes('"GenericResources":[{}]')) return undefined;
    for (;;) {
      const { Version } = await swarm.api.read('/services/web');
      const reply = await swarm.api.post(`/v${apiVersion}/services/web/update?version=${Version.Index}`, body);
      if (reply.status === 200) return (await swarm.api.read('/services/web')).Spec;
      if (!reply.text.includes('out of sequence')) return undefined;
    }
  }

  test('is predicted exactly, under each API version and in any letter case', async () => {
    const cases = fc.tuple(specs, fc.constantFrom(newest, newest, '1.40', '1.39'), fc.boolean());
    for (const [spec, apiVersion, lowerCase] of fc.sample<any>(cases, SEEDED)) {
      const text = JSON.stringify({ ...spec, Name: 'web' });
      const body = JSON.parse(lowerCase ? text.replace(/"\w{2,}":/g, (name) => name.toLowerCase()) : text);
      const stored = shown((await store(body, apiVersion)) ?? 'refused');
      expect(asStored(body, { apiVersion }), `${apiVersion} ${JSON.stringify(body)}`).toEqual(stored);
      expect(asStored(stored)).toEqual(stored);
    }
  });

  test.each([
    { Global: {} },
    { GlobalJob: {} },
    { ReplicatedJob: {} },
    { ReplicatedJob: { MaxConcurrent: 2 } },
    { ReplicatedJob: { MaxConcurrent: 0, TotalCompletions: null } },
    { ReplicatedJob: { TotalCompletions: 0 }, Replicated: null },
  ])('is predicted for the mode %j', async (Mode) => {
    const body = { Name: unique('mode'), Mode, TaskTemplate: { ContainerSpec: { Image: 'absent' } } };
    expect(asStored(body)).toEqual(shown((await createService(swarm.api, body)).Spec));
  });

  test('a body that lacks one field is a duplicate exactly if the daemon, defaults included, shows the same for it', async () => {
    const call = { apiVersion: newest };
    const noLookup = async () => undefined;
    const withDefaults = async () =>
      JSON.stringify(meaning((await swarm.api.read('/services/web?insertDefaults=true')).Spec));
    const verdicts = { true: 0, false: 0 };
    for (const spec of fc.sample<any>(specs, { ...SEEDED, numRuns: Math.ceil(SEEDED.numRuns / 30) })) {
      const whole = { ...spec, Name: 'web' };
      const before = await store(whole);
      const meant = await withDefaults();
      for (const less of lessOneField(whole)) {
        const after = await store(less);
        const unchanged = after !== undefined && (await withDefaults()) === meant;
        const about = JSON.stringify({ whole, less });
        expect(await isDuplicate(less, before, noLookup, call), about).toBe(unchanged);
        if (after) expect(await isDuplicate(whole, after, noLookup, call), about).toBe(unchanged);
        verdicts[`${unchanged}`]++;
      }
    }
    expect(Math.min(verdicts.true, verdicts.false)).toBeGreaterThan(100);
  });
});
