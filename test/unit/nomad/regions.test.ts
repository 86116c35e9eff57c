import { expect, test } from 'vitest';
import { Regions } from '../../../src/fronts/nomad/regions.ts';

test('a job keeps its turn when the first look at its region fails and a later one would not', async () => {
  const regions = new Regions(1000);
  const reader = (servers): any => ({ job: { region: 'eu', namespace: 'default', id: 'web' }, servers });
  const first = await regions.object(
    reader(() => Promise.reject(new Error('no path to region'))),
    'job',
  );
  const answering = reader(async (region) => [`${region}:4647`]);
  expect(await regions.object(answering, 'job')).toEqual(first);
  expect(await new Regions(1000).object(answering, 'job')).not.toEqual(first);
});
