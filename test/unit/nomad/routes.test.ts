import { expect, test } from 'vitest';
import { recognise } from '../../../src/fronts/nomad/routes.ts';

test.each([
  ['GET /v1/jobs', 'plain /v1/jobs'],
  ['GET /v1/jobs?index=7', 'plain /v1/jobs endless'],
  ['GET /v1/job/a/b?index=0', 'read /v1/job/{id}'],
  ['GET /v1/job/a?index=7', 'read /v1/job/{id} endless'],
  ['PUT /v1/job/a?index=7', 'register /v1/job/{id}'],
  ['POST /v1/job/a%2Fscale', 'scale /v1/job/{id}/scale'],
  ['GET /v1/job/a/scale', 'plain /v1/job/{id}/scale'],
  ['DELETE /v1/job/scale', 'stop /v1/job/{id}'],
  ['PUT /v1/job/a/periodic/force', 'plain /v1/job/{id}/periodic/force'],
  ['PUT /v1/jobs/parse', 'plain /v1/jobs/parse'],
  ['PUT /v1/deployment/pause/1', 'plain /v1/deployment/pause/{name}'],
  ['PUT /v1/deployment/unblock/1', 'deployment /v1/deployment/unblock/{id}'],
  ['GET /v1/node/pools', 'plain /v1/node/pools'],
  ['GET /v1/evaluation/1/allocations', 'plain /v1/evaluation/{name}/allocations'],
  ['GET /v1/var/secret/path', 'plain /v1/var/{id}'],
  ['GET /v1/event/stream', 'stream /v1/event/stream endless'],
  ['GET /v1/client/allocation/1/exec', 'stream /v1/client/allocation/{name}/exec endless'],
  ['GET /v1/unheard-of?index=7', 'plain undefined endless'],
])('%s is %s', (line, expected) => {
  const [method, target] = line.split(' ');
  const { role, template, endless } = recognise({ method, target, headers: [] });
  expect(`${role} ${template}${endless ? ' endless' : ''}`).toBe(expected);
});
