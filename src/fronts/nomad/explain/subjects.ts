// Finds the job that `specgate explain` is asked about, and reads what Nomad keeps of it with the caller's token.
import { pick, text } from '../../../json/in-place.ts';
import { type Json, parseJson } from '../../../json/value.ts';
import type { HttpReply } from '../../../relay/http/message.ts';
import type { Explanation, Subject } from '../../explanation.ts';
import type { NomadContext, NomadOptions } from '../context.ts';
import { type Caller, inNamespace, JobReads, refusal, targetOf } from '../deploy/api.ts';
import type { Allocation, Deployment } from '../deploy/reading.ts';
import { callerOf } from '../deploy/target.ts';
import type { Address } from '../identify-job.ts';
import { readOfJob, readVersions } from '../records/changed.ts';
import { jobName } from '../regions.ts';
import { SideReads } from '../side-reads.ts';
import { explainJob } from './job.ts';
import { accessorOf, type DatedEvaluation } from './timeline.ts';

/** The job of that name, or else every job that the token may list. To read one job, it need not be able to list any. */
export async function findSubjects(
  nomad: NomadContext,
  cli: NomadOptions['cli'],
  name: string,
  signal: AbortSignal,
): Promise<Subject[]> {
  const caller = callerOf(cli, undefined);
  const addressOf = (id: string, namespace = caller.namespace): Address => ({
    job: { id, namespace, region: caller.region },
    headers: caller.headers,
  });
  const subject = (address: Address): Subject => ({
    kind: 'job',
    name: address.job.id,
    needs: address.job.namespace === caller.namespace ? undefined : `NOMAD_NAMESPACE=${address.job.namespace}`,
    historyFilter: { id: jobName(address.job) },
    explain: async (deadline) => [await readAndExplain(nomad, caller, address, deadline)],
  });
  for (const id of new Set([name, name.replace(/^job\/(?=.)/i, '')])) {
    if (await new JobReads(nomad, nomad.pools.ordinary, addressOf(id)).job(signal)) return [subject(addressOf(id))];
  }
  const reply = await get(nomad, { ...caller, namespace: '*' }, '/v1/jobs', signal);
  if (reply.status !== 200) throw refusal(reply, `${inNamespace('list-jobs', caller.namespace)} to suggest other jobs`);
  const jobs = (JSON.parse(reply.body.toString()) as { ID: string; Namespace: string }[] | null) ?? [];
  return jobs.map(({ ID, Namespace }) => subject(addressOf(ID, Namespace)));
}

async function readAndExplain(
  nomad: NomadContext,
  caller: Caller,
  address: Address,
  signal: AbortSignal,
): Promise<Explanation> {
  const reads = new JobReads(nomad, nomad.pools.ordinary, address);
  const versions = await readVersions(nomad, address, signal);
  const [deployments, evaluations, allocations, scaling] = await Promise.all([
    reads.list<Deployment>('deployments', signal),
    reads.list<DatedEvaluation>('evaluations', signal),
    reads.list<Allocation>('allocations', signal),
    readOfJob(nomad.pools.ordinary, address, '/v1/job/{id}/scale', {}, signal).then(
      ({ body }): Json => parseJson(body.toString()),
    ),
  ]);
  const tokenNames = new Map<string, string>();
  const gaps = new Set<string>();
  for (const accessor of new Set(versions.map(accessorOf).filter(Boolean))) {
    // The reply also holds the token's secret, so nothing but the name is taken from it.
    const { status, body } = await get(nomad, caller, `/v1/acl/token/${encodeURIComponent(accessor)}`, signal);
    if (status === 200) tokenNames.set(accessor, text(pick(body, 'name').name));
    if (status === 403) gaps.add('other tokens are shown by accessor id: to read their names takes a management token');
  }
  const sources = await nomad.authorship.sources.of(
    versions,
    new SideReads(nomad.pools.ordinary, nomad, address),
    signal,
  );
  const kept = { versions, sources, deployments, evaluations, allocations, scaling, tokenNames };
  const { id: name, namespace } = address.job;
  return { kind: 'job', id: jobName(address.job), name, namespace, ...explainJob(kept), gaps: [...gaps] };
}

function get({ pools }: NomadContext, caller: Caller, path: string, signal: AbortSignal): Promise<HttpReply> {
  return pools.ordinary.fetch({ method: 'GET', target: targetOf(path, caller), headers: caller.headers }, { signal });
}
