// The calls and the comparison that terraform-provider-nomad makes for one nomad_job resource. Pulumi wraps it.
import { type Api, jobPath } from '../../lab/index.ts';

export const CHANGED = 'job modify index has changed since last refresh';

export function provider(id: string) {
  const path = (rest = '') => jobPath(id, `${rest}?namespace=default`);
  const self = {
    /** `modify_index` in the state file. Undefined while the resource does not exist. */
    index: undefined as number | undefined,

    async refresh(api: Api) {
      const { status, text, json } = await api.get(path());
      if (status === 200) self.index = json.JobModifyIndex;
      else if (`Unexpected response code: ${status} (${text})`.includes('404')) self.index = undefined;
      else throw new Error(`error checking for job: ${text}`);
    },

    /** A failed call is only logged, and then nothing is compared. */
    async plan(api: Api, Job: unknown) {
      const reply = await api.send('PUT', path('/plan'), { Job, Diff: false });
      if (self.index !== undefined && reply.status === 200 && reply.json.JobModifyIndex !== self.index) {
        throw new Error(CHANGED);
      }
      return reply.json;
    },

    /** With a saved plan or `-refresh=false`: it plans again, registers with no precondition, and reads the job. */
    async apply(api: Api, Job: unknown) {
      await self.plan(api, Job);
      const reply = await api.ok('PUT', '/v1/jobs?namespace=default', { Job });
      self.index = reply.JobModifyIndex;
      await self.refresh(api);
      return reply;
    },
  };
  return self;
}
