// Finds the job that `specgate explain` is asked about, and reads what Nomad keeps of it with the caller's token.
import { pick, text } from '../../../json/in-place.ts';
import { type Json, parseJson } from '../../../json/value.ts';
import type { HttpClient } from '../../../relay/http/client.ts';
import type { Explainable, Explanation } from '../../explanation.ts';
import { ask, type Caller, inNamespace, type JobRequest, refusal } from '../api.ts';
import { JobReads } from '../job-reads.ts';
import { MAX_JOB_DEPTH } from '../job.ts';
import type { Allocation, Deployment } from '../reading.ts';
import { jobName } from '../regions.ts';
import { SourceCache } from '../sources.ts';
import { explainJob } from './job.ts';
import { accessorOf, type DatedEvaluation } from './timeline.ts';

/** The job of that name, or else every job that the token may list. To read one job, it need not be able to list any. */
export async function findSubjects(
  client: HttpClient,
  caller: Caller,
  name: string,
  signal: AbortSignal,
): Promise<Explainable[]> {
  const addressOf = (id: string, namespace = caller.namespace): JobRequest => ({
    job: { id, namespace, region: caller.region },
    headers: caller.headers,
  });
  const subject = (address: JobRequest): Explainable => ({
    kind: 'job',
    name: address.job.id,
    needs: address.job.namespace === caller.namespace ? undefined : `NOMAD_NAMESPACE=${address.job.namespace}`,
    historyFilter: { id: jobName(address.job) },
    explain: async (deadline) => [await readAndExplain(client, caller, address, deadline)],
  });
  for (const id of new Set([name, name.replace(/^job\/(?=.)/i, '')])) {
    if (await new JobReads(client, addressOf(id), MAX_JOB_DEPTH).job(signal)) return [subject(addressOf(id))];
  }
  const reply = await ask(client, { ...caller, namespace: '*' }, { template: '/v1/jobs' }, { signal });
  if (reply.status !== 200) throw refusal(reply, `${inNamespace('list-jobs', caller.namespace)} to suggest other jobs`);
  const jobs = (JSON.parse(reply.body.toString()) as { ID: string; Namespace: string }[] | null) ?? [];
  return jobs.map(({ ID, Namespace }) => subject(addressOf(ID, Namespace)));
}

async function readAndExplain(
  client: HttpClient,
  caller: Caller,
  address: JobRequest,
  signal: AbortSignal,
): Promise<Explanation> {
  const reads = new JobReads(client, address, MAX_JOB_DEPTH);
  const versions = await reads.history(signal);
  const [deployments, evaluations, allocations, scaling] = await Promise.all([
    reads.list<Deployment>('deployments', signal),
    reads.list<DatedEvaluation>('evaluations', signal),
    reads.list<Allocation>('allocations', signal),
    reads.get('/scale', signal).then(({ body }): Json => parseJson(body.toString())),
  ]);
  const tokenNames = new Map<string, string>();
  const gaps = new Set<string>();
  for (const accessor of new Set(versions.map(accessorOf).filter(Boolean))) {
    // The reply also holds the token's secret, so nothing but the name is taken from it.
    const { status, body } = await ask(client, caller, { template: '/v1/acl/token/{id}', id: accessor }, { signal });
    if (status === 200) tokenNames.set(accessor, text(pick(body, 'name').name));
    if (status === 403) gaps.add('other tokens are shown by accessor id: to read their names takes a management token');
  }
  const sources = await new SourceCache().of(versions, reads, signal);
  const kept = { versions, sources, deployments, evaluations, allocations, scaling, tokenNames };
  const { id: name, namespace } = address.job;
  return { kind: 'job', id: jobName(address.job), name, namespace, ...explainJob(kept), gaps: [...gaps] };
}
