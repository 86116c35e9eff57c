// One write of a job: finds out which job it means, and takes it through the guard.
import { HOLD_AFTER_LOST_REPLY_MS, type JobRequest } from '../../clusters/nomad/api.ts';
import { isSet, type Rewritten } from '../../clusters/nomad/body.ts';
import type { JobWrite } from '../../clusters/nomad/cluster.ts';
import { withSource } from '../../clusters/nomad/source.ts';
import type { Sent, Write } from '../../guard/contract.ts';
import { digits, pick } from '../../json/in-place.ts';
import { header, type HttpReply } from '../../relay/http/message.ts';
import type { Exchange } from '../../relay/http/route.ts';
import { isTrue, queryValue } from '../../relay/http/target.ts';
import type { Describe } from '../../telemetry/description.ts';
import { checkNesting, guardedReply, requestKeep, requestPolicy } from '../shared/http-write.ts';
import { type Counts, keepCounts, registerWith } from './authored/counts.ts';
import { authorshipFor, indexAskedFor, towardsUpstream } from './authored/reads.ts';
import type { NomadContext } from './context.ts';
import { JOB_FIELDS } from './fields.ts';
import { identifyJob, verbOf } from './identify-job.ts';
import { jobSelectors, keepUnchecked } from './keep.ts';
import type { NoLockReason } from './multi-sidecar/shared-turns.ts';
import { SHARED_HEADER } from './multi-sidecar/upstream-kind.ts';
import { guardPolicy, precondition } from './precondition.ts';
import { describeWrite } from './records/describe.ts';
import { explain, forCaller, forUpstream, isDenied, withIndex, withWarning } from './replies.ts';
import type { Call } from './routes.ts';
import { SideReads } from './side-reads.ts';
import type { Writing } from './writing.ts';

/** A request's body as it is sent. */
type Prepared = Partial<Rewritten> & {
  readonly body: Buffer;
  readonly counts?: Counts;
};

const batchReplies = new WeakSet<HttpReply>();

export async function writeJob(nomad: NomadContext, call: Call, received: Exchange): Promise<HttpReply> {
  const { frontContext, pools, multiSidecar } = nomad;
  const { headers, body } = received.request;
  checkNesting(body, frontContext.limits.maxDepth);
  const policy = requestPolicy(headers, frontContext.policy);
  const authorship = authorshipFor(nomad, indexAskedFor(nomad, headers));
  const keptPaths = requestKeep(headers, frontContext.keep, JOB_FIELDS);
  // A scale, a stop or a revert says what it sets, and carries no other field along.
  const keep = call.role === 'register' ? jobSelectors(keptPaths) : [];
  const exchange = authorship && call.role === 'register' ? boundToPlan(nomad, call, received) : received;
  const { request, hangUp } = exchange;
  const { address: found, kind } = await findTurn(nomad, call, exchange);
  const { address, added } = await towardsUpstream(nomad, found, authorship, exchange.context);
  const object = await nomad.regions.object(address, kind, exchange.context);

  const { job, index } = address;
  const observer = frontContext.writes.begin({ front: 'nomad', object, policy, version: index }, exchange.context);
  if (object.cluster !== 'nomad') observer.note('region', job.region);
  const reads = new SideReads(pools.writes, nomad, address, observer.context);
  const writing: Writing = { call, exchange, address, added, object, policy, reads, observer, authorship, keep };
  observer.describeWith(withOwnChanges(describeWrite(nomad, writing)));
  // A write that the guard hands a lock from the one before takes none itself.
  let noLock: NoLockReason | undefined = multiSidecar ? undefined : 'off';
  const write: Write<HttpReply, Prepared> = {
    object,
    policy: guardPolicy(policy, authorship),
    hangUp,
    observer,
    holdAfterLostReplyMs: HOLD_AFTER_LOST_REPLY_MS,
    untilAnswering: () => nomad.sends.untilAnswering(address, request.body.length),
    precondition: index === undefined ? undefined : precondition(nomad, writing, index),
    keepUnchecked: keepUnchecked(keep, request.body, reads),
    // Nomad refuses a body that names no job, so such a write needs no lock.
    lock:
      multiSidecar && job.id !== ''
        ? async (deadline) => {
            const lock = await multiSidecar.locks.acquire(address, observer.context, hangUp, deadline);
            noLock = lock.absent;
            return lock;
          }
        : undefined,
    async prepare(deadline, rewrite) {
      const sourced = rewrite ? withSource(rewrite.body, rewrite) : request.body;
      const sent = { body: sourced, request: request.body };
      const counts =
        authorship && call.role === 'register'
          ? await keepCounts(sent, reads, exchange.reservation, deadline)
          : undefined;
      return { ...rewrite, body: counts ? registerWith(counts, sourced, request.body) : sourced, counts };
    },
    describe({ body } = request): JobWrite | undefined {
      const verb = verbOf(call, address, body);
      return (
        verb && { verb, address, body, context: observer.context, byProvisioner: nomad.isFromProvider(address.headers) }
      );
    },
    send: (deadline, prepared = request) => send(nomad, writing, noLock, deadline, prepared),
  };
  return forCaller(await guardedReply(frontContext.guard, write, explain), request);
}

/** The version that a batch's reply names holds the others' edits too, so a member's record must not look there. */
function withOwnChanges(describe: Describe<HttpReply>): Describe<HttpReply> {
  return (ending) =>
    describe(ending.reply && batchReplies.has(ending.reply) ? { ...ending, reply: undefined } : ending);
}

function boundToPlan({ planBindings }: NomadContext, call: Call, exchange: Exchange): Exchange {
  const { request } = exchange;
  return { ...exchange, request: { ...request, body: planBindings.bind(identifyJob(call, request), request.body) } };
}

/**
 * A deployment's routes write its job, so they take the job's turn. If the caller may not read the deployment, its job
 * is unknown, and the turn is on the deployment itself.
 */
async function findTurn(
  nomad: NomadContext,
  call: Call,
  exchange: Exchange,
): Promise<{ address: JobRequest; kind: string }> {
  const address = identifyJob(call, exchange.request);
  if (call.role !== 'deployment') return { address, kind: 'job' };
  const reads = new SideReads(nomad.pools.writes, nomad, address, exchange.context);
  const job = await reads
    .deployedJob(AbortSignal.timeout(nomad.frontContext.limits.writeTimeoutMs))
    .catch(() => undefined);
  return job ? { address: { ...address, job }, kind: 'job' } : { address, kind: 'deployment' };
}

async function send(
  nomad: NomadContext,
  { call, exchange, address, added, reads, observer, authorship }: Writing,
  noLock: NoLockReason | undefined,
  signal: AbortSignal,
  { body, counts, ...rewrite }: Prepared,
): Promise<Sent<HttpReply>> {
  const { pools, sends, lostEdits, multiSidecar } = nomad;
  const { role, template } = call;
  const { request } = exchange;
  const { context, resendCount } = observer;
  const authored = role === 'register' ? authorship : undefined;
  const passesDuty = noLock === 'next-sidecar' && multiSidecar?.locks.isRequiredFor(address);
  const message = forUpstream(request, body, passesDuty ? [...added, SHARED_HEADER, 'on'] : added);
  const sentAt = performance.now();
  const sent = await sends.send(address.job, message, { context, template, resendCount }, signal);
  if (rewrite.isBatch && isDenied(sent.reply)) return { ...sent, status: 'invalid' };
  if (sent.status !== 'applied') return sent;

  // A create enforces zero, which is no version's index.
  const enforced = rewrite.index === '0' ? undefined : (rewrite.index ?? address.index);
  // A scale without a count writes no version.
  const isScale = role === 'scale' && pick(request.body, 'count').count !== undefined;
  // Another sidecar on the way may have rebased or merged the write, which then enforced an index unknown here.
  const isAsSent = (header(sent.reply.headers, 'specgate-outcome') ?? 'forwarded') === 'forwarded';
  if (sent.version !== undefined && isAsSent && (isScale || role === 'register' || role === 'revert')) {
    const isCreate = enforced === undefined && role === 'register' && isSet(body, 'enforceindex');
    const tookMs = performance.now() - sentAt;
    const acknowledged = { index: sent.version, enforced: isCreate ? '0' : enforced, isScale, tookMs, noLock };
    lostEdits.watch(acknowledged, new SideReads(pools.ordinary, nomad, address));
  }

  if (role === 'stop' && isTrue(queryValue(call.target, 'purge'))) await multiSidecar?.notes.remove(reads, signal);
  if (role !== 'register' && role !== 'revert') return sent;
  if (counts && counts.kept.length > 0) observer.note('kept_counts', counts.kept);
  for (const remark of counts?.remarks ?? []) nomad.remarks.add(remark);
  const version = await indexAfterRegister(sent.reply, enforced, reads, signal);
  const shown = (await authored?.indexFor(version, reads, signal)) ?? version;
  // A register that writes a version commits it together with its evaluation.
  if (version !== undefined && version === digits(pick(sent.reply.body, 'evalcreateindex').evalcreateindex))
    rewrite.onStored?.(version);
  const reply = withWarning(withIndex(sent.reply, shown), counts?.warning);
  if (rewrite.isBatch) batchReplies.add(reply);
  return { ...sent, version, reply };
}

/**
 * The job's true JobModifyIndex after a register or revert, which passed a check of `enforced` if that is given. When a
 * register changes nothing, Nomad puts the job's ModifyIndex in the reply's JobModifyIndex, and no later index check
 * would accept that.
 */
async function indexAfterRegister(
  { body }: HttpReply,
  enforced: string | undefined,
  reads: SideReads,
  deadline: AbortSignal,
): Promise<string | undefined> {
  const found = pick(body, 'jobmodifyindex', 'evalcreateindex');
  const reported = digits(found.jobmodifyindex);
  const evaluation = digits(found.evalcreateindex);
  // A register that writes a version commits it together with its evaluation, so the two indexes are equal.
  if (reported === undefined || reported === evaluation) return reported;
  // A periodic or parameterized job gets no evaluation, so its reply does not show whether it was written.
  if (enforced !== undefined && evaluation !== '0') return enforced;
  const job = await reads.currentOnAnyServer(deadline).catch(() => undefined);
  // Both indexes are positions in the Raft log. A job index past the reported one is a rival's, which this caller has
  // not seen.
  return job && BigInt(job.index) <= BigInt(reported) ? job.index : reported;
}
