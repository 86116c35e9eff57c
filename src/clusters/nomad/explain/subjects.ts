// Finds the job that `specgate explain` is asked about, and reads what Nomad keeps of it with the caller's token.
import { pick, text } from '../../../json/in-place.ts';
import { parseJson } from '../../../json/value.ts';
import type { HttpClient } from '../../../relay/http/client.ts';
import { header } from '../../../relay/http/message.ts';
import type { Explainable, Explanation } from '../../explanation.ts';
import { ask, type Caller, inNamespace, type JobRequest, refusal } from '../api.ts';
import { JobReads } from '../job-reads.ts';
import { MAX_JOB_DEPTH } from '../job.ts';
import { lastLinesOf } from '../logs.ts';
import { jobName } from '../regions.ts';
import { SourceCache } from '../sources.ts';
import { read } from '../watch.ts';
import { explainJob, judgeNow } from './job.ts';
import { accessorOf, causeIn, type DatedEvaluation } from './timeline.ts';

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
  const subject = (address: JobRequest, isAsked = address.job.namespace === caller.namespace): Explainable => ({
    kind: 'job',
    name: address.job.id,
    path: jobName(address.job),
    needs: isAsked ? undefined : `NOMAD_NAMESPACE=${address.job.namespace}`,
    historyFilter: { id: jobName(address.job) },
    explain: async (logLines, deadline) => [await readAndExplain(client, caller, address, logLines, deadline)],
  });
  const addresses = [...new Set([name, name.replace(/^job[/ ](?=.)/i, '')])].flatMap((typed) => {
    const [, namespace, id] = /^([a-z\d-]+)\/(.+)$/i.exec(typed) ?? [];
    return id ? [addressOf(typed), addressOf(id, namespace)] : [addressOf(typed)];
  });
  // A token for the namespace `shop` may not ask the default namespace for a job `shop/web`.
  const errors: unknown[] = [];
  for (const address of addresses) {
    const job = await new JobReads(client, address, MAX_JOB_DEPTH)
      .job(signal)
      .catch((error) => void errors.push(error));
    if (job) return [subject(address, true)];
  }
  if (errors.length === addresses.length) throw errors[0];
  const reply = await ask(client, { ...caller, namespace: '*' }, { template: '/v1/jobs' }, { signal });
  if (reply.status !== 200) throw refusal(reply, `${inNamespace('list-jobs', caller.namespace)} to suggest other jobs`);
  const jobs = (JSON.parse(reply.body.toString()) as { ID: string; Namespace: string }[] | null) ?? [];
  return jobs.map(({ ID, Namespace }) => subject(addressOf(ID, Namespace)));
}

async function readAndExplain(
  client: HttpClient,
  caller: Caller,
  address: JobRequest,
  logLines: number,
  signal: AbortSignal,
): Promise<Explanation> {
  const reads = new JobReads(client, address, MAX_JOB_DEPTH);
  const [reading, scale] = await Promise.all([read(reads, signal), reads.get('/scale', signal)]);
  const { job: live } = reading;
  if (!live) throw new Error('it has just been purged');
  const versions = await reads.history(signal);
  const tokenNames = new Map<string, string>();
  const gaps = new Set<string>();
  for (const accessor of new Set(versions.map(accessorOf).filter(Boolean))) {
    // The reply also holds the token's secret, so nothing but the name is taken from it.
    const { status, body } = await ask(client, caller, { template: '/v1/acl/token/{id}', id: accessor }, { signal });
    if (status === 200) tokenNames.set(accessor, text(pick(body, 'name').name));
    if (status === 403) gaps.add('other tokens are shown by accessor id: to read their names takes a management token');
  }
  const sources = await new SourceCache().of(versions, reads, signal);
  const evaluations = reading.evaluations as DatedEvaluation[];
  const kept = { ...reading, versions, sources, evaluations, scaling: parseJson(scale.body.toString()), tokenNames };
  const judgement = judgeNow(live, reading, Date.parse(header(scale.headers, 'date') ?? '') || Date.now());
  const explained = explainJob(live, judgement, kept);

  const lastFailed = explained.timeline.findLast(({ failure }) => failure)?.version;
  const failed = explained.health === 'failing' ? live : versions.find(({ version }) => version === lastFailed);
  const suspect = failed && (failed === live ? judgement.cause : causeIn(failed, kept))?.suspect;
  const logs =
    suspect && logLines > 0
      ? await lastLinesOf(suspect, failed, logLines, reads, signal).catch(
          () =>
            void gaps.add("the task's last lines cannot be read: that takes read-logs, and a node that still has them"),
        )
      : undefined;
  const { id: name, namespace } = address.job;
  return { kind: 'job', id: jobName(address.job), name, namespace, ...explained, logs, gaps: [...gaps] };
}
