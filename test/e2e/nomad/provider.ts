// The calls and the comparisons that terraform-provider-nomad 2.x makes for one nomad_job resource. Pulumi wraps it.
import { type Api, jobPath } from '../../lab/index.ts';

export const CHANGED = 'job modify index has changed since last refresh';

export function provider(id: string, { preserveCounts = false, hasSource = true } = {}) {
  const path = (rest = '', query = '') => jobPath(id, `${rest}?namespace=default${query}`);
  const self = {
    /** `modify_index` in the state file. Undefined while the resource does not exist. */
    index: undefined as number | undefined,
    /** `jobspec` in the state file. A refresh replaces it with the source that Nomad has stored. */
    jobspec: undefined as string | undefined,

    async refresh(api: Api) {
      const { status, text, json } = await api.get(path());
      if (status === 200) {
        self.index = json.JobModifyIndex;
        // A source that cannot be read is only logged.
        self.jobspec = (await api.get(path('/submission', `&version=${json.Version}`))).json?.Source || self.jobspec;
      } else if (`Unexpected response code: ${status} (${text})`.includes('404')) self.index = undefined;
      else throw new Error(`error checking for job: ${text}`);
    },

    /** Whether `terraform plan` would show a change. */
    differs: (Job: unknown) => self.jobspec !== JSON.stringify(Job),

    /** A failed call is only logged, and then nothing is compared. */
    async plan(api: Api, Job: unknown) {
      const reply = await api.send('PUT', path('/plan'), { Job, Diff: false });
      if (self.index !== undefined && reply.status === 200 && reply.json.JobModifyIndex !== self.index) {
        throw new Error(CHANGED);
      }
      return reply.json;
    },

    /** It has no precondition: the provider gives its client an index, but not the option that would send it. */
    async register(api: Api, Job: unknown) {
      const Submission = { Source: JSON.stringify(Job), Format: 'json' };
      const body = { Job, ...(hasSource && { Submission }), ...(preserveCounts && { PreserveCounts: true }) };
      const reply = await api.ok('PUT', '/v1/jobs?namespace=default', body);
      Object.assign(self, { index: reply.JobModifyIndex, jobspec: Submission.Source });
      await self.refresh(api);
      return reply;
    },

    /** Even with a saved plan or `-refresh=false`, it plans again first. */
    async apply(api: Api, Job: unknown) {
      await self.plan(api, Job);
      return self.register(api, Job);
    },
  };
  return self;
}
