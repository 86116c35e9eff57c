// `--coalesce` on Nomad: which registers may go as one, and the job that each of them is merged with.
import type { Rewritten } from '../../clusters/nomad/body.ts';
import { type JobSnapshot, specOf } from '../../clusters/nomad/job.ts';
import { JOB } from '../../clusters/nomad/shapes.ts';
import type { Batching } from '../../guard/contract.ts';
import { pick, replace } from '../../json/in-place.ts';
import {
  equal,
  field,
  isObject,
  type Json,
  type JsonObject,
  parseUnambiguous,
  stringifyJson,
  word,
} from '../../json/value.ts';
import type { HttpReply } from '../../relay/http/message.ts';
import type { Exchange } from '../../relay/http/route.ts';
import { callerOf } from './identify-job.ts';
import { spelledAsStored } from './merge/equals-stored.ts';
import { PlanCache } from './merge/plan-cache.ts';
import { hasKnownType, predictStored } from './merge/predict-stored.ts';
import { isVerbatimEdit } from './merge/verbatim.ts';
import { isIndirect } from './merge/vetoes.ts';
import type { SideReads } from './side-reads.ts';

/** The edits in one batch whose result Nomad is asked about. Their plans all count against one `--write-timeout`. */
const MAX_PLANNED_EDITS = 15;

/** Undefined for a register that goes singly. */
export function batching(
  request: Exchange['request'],
  reads: SideReads,
  rewrite: (current: JobSnapshot, spec: Json) => Rewritten,
): Batching<HttpReply, Rewritten, JobSnapshot> | undefined {
  const options = optionsOf(request.body);
  if (options === undefined) return undefined;
  return {
    key: JSON.stringify(['nomad', callerOf(reads), request.target, reads.job, options]),
    // A multiregion register can fail after some regions have stored it.
    allows: (spec) => !field(spec, 'Multiregion'),
    after: (spec, before, deadline) => afterEdit(spec, before, new PlanCache((job) => reads.plan(job, deadline))),
    // Nomad refuses an invalid job with a bare 500, after which no member could be sent again. So it is asked first.
    async request(current, spec, deadline) {
      if (!isObject(spec) || !equal(kindOf(spec), kindOf(current.spec))) return undefined;
      const isValid = await reads.plan(spec, deadline).then(
        () => true,
        () => false,
      );
      return isValid ? { ...rewrite(current, spec), isBatch: true } : undefined;
    },
  };
}

/** All that a register says besides its spec, index and source, known to us or not. Undefined if it is ambiguous. */
function optionsOf(body: Buffer): string | undefined {
  const { job, jobmodifyindex, submission } = pick(body, 'job', 'jobmodifyindex', 'submission');
  const rest = parseUnambiguous(replace(body, [job, 'null'], [jobmodifyindex, 'null'], [submission, 'null']));
  if (!job || !rest) return undefined;
  // Before 1.10 a job can carry the caller's own tokens for Consul and Vault.
  const { consultoken, vaulttoken } = pick(job.bytes, 'consultoken', 'vaulttoken');
  const tokens = [consultoken, vaulttoken].map((token) => token?.bytes.toString() ?? '""');
  return stringifyJson([Object.entries(rest).filter(([, value]) => value !== null) as Json, tokens]);
}

/** What Nomad lets no register change. A plan does not check it. */
function kindOf(job: JsonObject): Json {
  return [word(job, 'Type') || 'service', ...['Periodic', 'ParameterizedJob'].map((name) => Boolean(field(job, name)))];
}

/** The job as Nomad would store `spec`. Undefined if that is not certain, since the batch would send the wrong guess. */
async function afterEdit(spec: Json, before: JobSnapshot, plans: PlanCache): Promise<JobSnapshot | undefined> {
  if (!isObject(spec)) return undefined;
  const { plannedEdits = 0 } = before.unsent ?? {};
  const sent = specOf(spec);
  if (isVerbatimEdit(sent, before.spec)) return { ...before, spec: sent, unsent: { plannedEdits } };
  if (!hasKnownType(spec) || isIndirect(spec)) return undefined;

  const stored = spelledAsStored(predictStored(spec, before.spec), before.spec, 'job', JOB) as JsonObject;
  if (equal(stored, sent)) return { ...before, spec: stored, unsent: { plannedEdits } };
  // A server can have defaults of its own, such as `job_default_priority`.
  if (plannedEdits >= MAX_PLANNED_EDITS || !(await plans.isStoredAs(stored, spec))) return undefined;
  return { ...before, spec: stored, unsent: { plannedEdits: plannedEdits + 1 } };
}
