import { expect, test } from 'vitest';
import { Regions } from '../../../src/clusters/nomad/regions.ts';

test('a job keeps its turn when the first look at its region fails and a later one would not', async () => {
  const address = { job: { region: 'eu', namespace: 'default', id: 'web' }, headers: [] };
  const answer = async ({ target }) => ({ body: Buffer.from(JSON.stringify([`${target}:4647`])) });
  const client: any = { fetch: () => Promise.reject(new Error('no path to region')) };
  const regions = new Regions(client, 1000);
  const first = await regions.object(address, 'job');
  client.fetch = answer;
  expect(await regions.object(address, 'job')).toEqual(first);
  expect(await new Regions(client, 1000).object(address, 'job')).not.toEqual(first);
});
