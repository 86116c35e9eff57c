// What the checker is shown of a realistic spec.
import { expect, test } from 'vitest';
import { job, nomadJob } from '../../lab/client-drivers/realistic/nomad.ts';
import { dockerService, engineService } from '../../lab/client-drivers/realistic/swarm.ts';
import { FILE_VALUE } from '../../lab/guarded-cluster/history.ts';

test.each([
  ['a service', engineService, dockerService.fields],
  ['a job', job, nomadJob.fields],
])('each field of %s reads back alone, and can be taken out again', (_, layout, fields) => {
  for (const field of fields) {
    for (const id of [`${field}7`, FILE_VALUE]) {
      const whole = layout.file('web', { [field]: id });
      expect(layout.read('web', whole)).toEqual({ [field]: id });
      expect(layout.read('web', layout.edit(whole, {}))).toEqual({});
    }
  }
});

test.each<[string | undefined, (spec) => unknown]>([
  [undefined, (spec) => spec.TaskTemplate.ContainerSpec.Env.reverse()],
  ['.TaskTemplate.ContainerSpec.Env', (spec) => spec.TaskTemplate.ContainerSpec.Env.shift()],
  ['.TaskTemplate.ContainerSpec.Env', (spec) => spec.TaskTemplate.ContainerSpec.Env.push('RELEASE=env2')],
  ['.TaskTemplate.ContainerSpec.Mounts', (spec) => delete spec.TaskTemplate.ContainerSpec.Mounts[1].ReadOnly],
  ['.Labels.team', (spec) => delete spec.Labels.team],
  ['.Mode.Replicated.Replicas', (spec) => (spec.Mode.Replicated.Replicas = 1)],
])('damage to the rest of a spec shows as a field that nobody wrote: %s', (damaged, change) => {
  const spec = engineService.file('web', { env: 'env1' });
  change(spec);
  expect(engineService.read('web', spec)).toEqual({ env: 'env1', damaged });
});
