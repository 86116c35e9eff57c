// Nomad jobs for tests, and the ways in which their index moves.
import { waitFor } from './basics.ts';
import type { Api } from './http.ts';
import { unique } from './recipes.ts';

export const jobPath = (id: string, rest = '') => `/v1/job/${encodeURIComponent(id)}${rest}`;

/** A batch job with no allocations. It has no deployments either, so it can be scaled at any time. */
export function idleJob(ID = unique('job'), { group = {}, ...extra }: Record<string, any> = {}): any {
  const task = { Name: 'main', Driver: 'raw_exec', Config: { command: '/bin/sleep', args: ['86400'] } };
  return {
    ID,
    Type: 'batch',
    Datacenters: ['nowhere'],
    TaskGroups: [{ Name: 'web', Count: 1, Tasks: [task], ...group }],
    ...extra,
  };
}

/**
 * A service that deploys within a second on a client, and rolls back at once if `command` does not exist. One that
 * merely exits can pass for healthy on a busy machine.
 */
export function serviceJob(ID = unique('service'), { command = '/bin/sleep', group = {}, ...extra }: any = {}): any {
  const task = { Name: 'main', Driver: 'raw_exec', Config: { command, args: ['86400'] } };
  const quick = {
    Update: { HealthCheck: 'task_states', MinHealthyTime: 3e8, AutoRevert: true },
    RestartPolicy: { Attempts: 0, Mode: 'fail' },
    ReschedulePolicy: { Attempts: 0, Unlimited: false },
  };
  return { ID, Type: 'service', TaskGroups: [{ Name: 'web', Count: 1, Tasks: [task], ...quick, ...group }], ...extra };
}

/** Registers a job and returns it as stored. */
export async function createJob(api: Api, Job = idleJob()) {
  await api.ok('PUT', '/v1/jobs', { Job });
  return api.read(jobPath(Job.ID, Job.Namespace ? `?namespace=${Job.Namespace}` : ''));
}

/** A register with check-index. By default the index is the one in the job, as it was read. */
export function checkedRegister(api: Api, Job: any, JobModifyIndex = Job.JobModifyIndex, headers = {}) {
  return api.send('PUT', '/v1/jobs', { Job, EnforceIndex: true, JobModifyIndex }, headers);
}

/** Reads a job, changes it and registers it with check-index, again after each conflict. */
export async function editJob(api: Api, id: string, change: (job: any) => unknown) {
  for (;;) {
    const job = await api.read(jobPath(id));
    change(job);
    const reply = await checkedRegister(api, job);
    if (reply.status === 200) return reply;
    if (!reply.text.startsWith('Enforcing job modify index')) throw new Error(`${id}: ${reply.status} ${reply.text}`);
  }
}

/** Moves the index even if the count stays the same. */
export function scaleJob(api: Api, id: string, Count: number, Group = 'web') {
  return api.ok('PUT', jobPath(id, '/scale'), { Count, Target: { Group } });
}

/** Waits until this version is the current one and its deployment has succeeded. Returns the job. */
export function deployed(api: Api, id: string, version: number) {
  return waitFor(`version ${version} of ${id} to be deployed`, async () => {
    const deployment = await api.read(jobPath(id, '/deployment'));
    return deployment?.JobVersion === version && deployment.Status === 'successful' && api.read(jobPath(id));
  });
}
