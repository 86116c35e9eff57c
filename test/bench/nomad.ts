// Writers of one Nomad job. Nomad loses most of the edits that it acknowledges directly, so only kept ones count.
import { createJob, idleJob, jobPath, type Nomad, startNomad, startNomadSidecar } from '../lab/index.ts';
import { interleave } from './measure.ts';
import type { Workload } from './report.ts';
import { type Shared, writers } from './writes.ts';

async function job(nomad: Nomad): Promise<Shared> {
  return {
    path: jobPath((await createJob(nomad.api, idleJob())).ID),
    counters: (Job) => (Job.Meta ??= {}),
    write: (connection, Job) =>
      connection.text(
        'PUT',
        '/v1/jobs',
        JSON.stringify({ Job, EnforceIndex: true, JobModifyIndex: Job.JobModifyIndex }),
      ),
    conflict: /^Enforcing job modify index/,
  };
}

export const nomadWrites: Workload = async ({ pace, sidecar, report }) => {
  const nomad = await startNomad();
  const through = async (args: string[]) => {
    const { url, pid } = await startNomadSidecar(nomad, args, sidecar);
    return { host: url, pid };
  };
  const figures = await interleave(
    [
      await writers('direct, 16 writers', 16, { host: nomad.url }, await job(nomad)),
      await writers('merge, 16 writers', 16, await through(['--policy', 'merge']), await job(nomad)),
      await writers('coalesce, 16 writers', 16, await through(['--coalesce']), await job(nomad)),
      await writers('direct, 1 writer', 1, { host: nomad.url }, await job(nomad)),
    ],
    pace,
  );
  const [direct, merge, coalesce, lone] = Object.values(figures);
  report.table('Kept edits of one Nomad job', figures);
  report.bound('Nomad, 16 writers, merge, to direct', merge.rate / direct.rate);
  report.bound('Nomad, 16 writers, --coalesce, to direct', coalesce.rate / direct.rate);
  report.chart('Nomad', [direct, lone, merge, coalesce]);
};
