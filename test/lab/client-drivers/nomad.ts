// Nomad: the fields are a job's Meta.
import { createHash } from 'node:crypto';
import { type ClientDriver, httpVerdict, jsonCall } from './client-driver.ts';

export const nomad: ClientDriver = {
  front: 'nomad',
  protocol: 'http',
  read: (id) => ({ method: 'GET', path: `/v1/job/${id}` }),
  decode({ body }) {
    const job = JSON.parse(body.toString());
    const { JobModifyIndex, Version, Meta } = job;
    if (!JobModifyIndex) throw new Error('no job');
    return {
      version: JobModifyIndex,
      ordinal: Version,
      spec: Meta ?? {},
      write: (Meta) => jsonCall('PUT', '/v1/jobs', { Job: { ...job, Meta }, EnforceIndex: true, JobModifyIndex }),
    };
  },
  // A scale has no precondition and writes back a whole copy of the job, so it too can undo an edit.
  touch: (id) => jsonCall('PUT', `/v1/job/${id}/scale`, { Count: 1, Target: { Group: 'web' } }),
  isWrite: ({ method, path }) => method !== 'GET' && path.startsWith('/v1/job') && !/\/plan(\?|$)/.test(path),
  verdict: (answer) => httpVerdict(answer, 'Enforcing job modify index'),
  locks: {
    nameFor: (id) => createHash('sha256').update(`default/${id}`).digest('hex'),
    recognise({ path }) {
      const match = /^\/v1\/var\/specgate\/locks\/(\w+)\?.*\block-(acquire|release)/.exec(path);
      return match ? { name: match[1], action: match[2] } : undefined;
    },
  },
};
