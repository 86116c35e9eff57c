// How each request is served during a deploy, so that the journal hears of writes, refusals and the jobs that a call starts.
import { STATUS_CODES } from 'node:http';
import { withTimeout } from '../../abort.ts';
import {
  callerFor,
  type CliCaller,
  HOLD_AFTER_LOST_REPLY_MS,
  type JobRef,
  type JobRequest,
  requestFor,
  VARIABLE,
} from '../../clusters/nomad/api.ts';
import { type JobWrite, NomadCluster } from '../../clusters/nomad/cluster.ts';
import type { Verb } from '../../clusters/nomad/effects.ts';
import { READ_MS, readOrRefuse } from '../../clusters/nomad/job-reads.ts';
import { isDecodable, MAX_JOB_DEPTH } from '../../clusters/nomad/job.ts';
import { DeployLocks } from '../../clusters/nomad/locks.ts';
import { isOneShotRunning, wouldStopOneShot } from '../../clusters/nomad/one-shots.ts';
import { jobName, jobSubject } from '../../clusters/nomad/regions.ts';
import type { SendUndo } from '../../clusters/nomad/undo-writes.ts';
import { VARIABLES, type VariableWrite } from '../../clusters/nomad/variables.ts';
import { NotSent } from '../../guard/contract.ts';
import type { Guard } from '../../guard/guard.ts';
import { digits, pick, text } from '../../json/in-place.ts';
import { field, isObject, parseUnambiguous, word } from '../../json/value.ts';
import type { HttpReply, HttpRequest } from '../../relay/http/message.ts';
import type { Exchange, HttpApi, Route } from '../../relay/http/route.ts';
import type { Journal } from '../../release/journal.ts';
import type { LockStore } from '../../release/lock-contract.ts';
import { subjectOf } from '../../release/verdicts.ts';
import type { OpenCluster } from '../front.ts';
import { type DeployRouter, intercepted, interceptedStream, notingRefusal, serveOwn } from '../shared/deploy-routes.ts';
import { checkNesting, plainBody, refuseUnsent, sideReadHeaders } from '../shared/http-write.ts';
import type { NomadContext } from './context.ts';
import { identifyJob, jobInPath, verbOf } from './identify-job.ts';
import { withCaller } from './records/describe.ts';
import { objectionIn, parsedJobId, reasonOf } from './refusals.ts';
import { classify, forCaller, forUpstream } from './replies.ts';
import { type Call, recognise } from './routes.ts';
import { monitorRoute } from './waiters.ts';

const PARSE = '/v1/jobs/parse';
const TRIALS = new Set([PARSE, '/v1/validate/job', '/v1/job/{id}/plan']);
const LAUNCHES = new Set(['/v1/job/{id}/dispatch', '/v1/job/{id}/dispatch/payload', '/v1/job/{id}/periodic/force']);

/** One request of the command. */
interface Serving {
  readonly cluster: NomadCluster;
  readonly journal: Journal;
  readonly call: Call;
  readonly exchange: Exchange;
  readonly send: () => Promise<HttpReply>;
}

export function openNomad(
  nomad: NomadContext,
  caller: CliCaller,
  api: HttpApi,
  install: (router: DeployRouter) => void,
): OpenCluster {
  const { frontContext, pools, regions, sends, multiSidecar } = nomad;
  const sendUndo: SendUndo = async ({ address, call, current, mustReread }, { context, signal }) => {
    const object = await regions.object(address, 'job', context);
    const facts = { front: 'nomad', object, policy: 'strict', version: current?.index, verb: 'undo' } as const;
    const observer = frontContext.writes.begin(facts, context);
    observer.describeWith(() => withCaller(nomad, address, {}));
    const options = { context: observer.context, template: call.template };
    return frontContext.guard.write<HttpReply>({
      ...facts,
      hangUp: signal,
      observer,
      isUndo: true,
      holdAfterLostReplyMs: HOLD_AFTER_LOST_REPLY_MS,
      lock: multiSidecar && ((deadline) => multiSidecar.locks.acquire(address, observer.context, signal, deadline)),
      async prepare(deadline) {
        const latest = mustReread ? await cluster.reads(address, 'writes', observer.context).job(deadline) : current;
        if (latest?.index !== current?.index) throw new Error('the job changed while it was put back');
      },
      send: (deadline) => sends.send(address.job, requestFor(callerFor(address), call), options, deadline),
    });
  };
  const admitUndo = async (send: () => Promise<HttpReply>): Promise<HttpReply> => {
    const { reply } = await frontContext.guard.intercept({ cluster: VARIABLES, isUndo: true }, () =>
      send().then(classify),
    );
    if (reply.status < 300) cluster.watching.variableAtMs = performance.now();
    return reply;
  };
  const front = { sendUndo, admitUndo, submit: (request: HttpRequest) => serveOwn(api, frontContext, request) };
  const cluster: NomadCluster = new NomadCluster({
    pools,
    regions,
    caller,
    maxDepth: frontContext.limits.maxDepth,
    front,
  });
  return { cluster, join: (journal) => install(deployRouter(nomad, cluster, journal)) };
}

function deployRouter(nomad: NomadContext, cluster: NomadCluster, journal: Journal): DeployRouter {
  const { guard, limits } = nomad.frontContext;
  const records = journal.options.store !== undefined;
  return (request, usual) => {
    const call = recognise(request);
    const { role, template = '' } = call;
    if (request.method === 'GET' || request.method === 'HEAD' || role === 'stream')
      return (records && usual.mode === 'pass' && monitorRoute(nomad, journal, call, request)) || usual;
    const relay = async ({ request: whole, context }: Exchange): Promise<HttpReply> =>
      forCaller(await nomad.pools.ordinary.fetch(forUpstream(whole, whole.body), { context, template }), whole);
    const buffered = (serve: (serving: Serving) => Promise<HttpReply>): Route => ({
      mode: 'buffer',
      template,
      handle(exchange) {
        const send = (): Promise<HttpReply> => (usual.mode === 'buffer' ? usual.handle(exchange) : relay(exchange));
        return serve({ cluster, journal, call, exchange, send });
      },
    });
    if (TRIALS.has(template)) return records ? buffered(tryJob) : usual;
    if (LAUNCHES.has(template)) return buffered((serving) => launch(serving, guard));
    if (template === '/v1/system/gc') return buffered((serving) => collectGarbage(serving, guard));
    if (usual.mode === 'buffer') return buffered((serving) => writeJob(serving, limits.maxDepth));
    // A nested `run` keeps its locks and records in variables, which no template reads.
    const isSetting =
      template === VARIABLE && !call.ref.startsWith('specgate/') && !/(^|&)lock-/.test(call.target.rawQuery);
    return isSetting && records
      ? buffered((serving) => writeVariable(serving, guard))
      : interceptedStream(guard, 'nomad', call.template);
  };
}

async function writeVariable({ cluster, journal, call, exchange, send }: Serving, guard: Guard): Promise<HttpReply> {
  const { method, headers, body } = exchange.request;
  const sent = method === 'DELETE' || !isDecodable(body, MAX_JOB_DEPTH) ? undefined : parseUnambiguous(body);
  const job = jobInPath(call);
  // Nomad prefers the namespace in a variable to the one in the query.
  const address = {
    job: { ...job, namespace: word(sent, 'Namespace') || job.namespace },
    headers: sideReadHeaders(headers),
  };
  const record = async (): Promise<VariableWrite> => {
    const own = await cluster.locksFor(address);
    const locks = await locksForVariable(own, journal, exchange.hangUp);
    await journal.lockIn(locks);
    const given = field(sent, 'Items');
    const items = method === 'DELETE' ? undefined : isObject(given) ? given : {};
    return { address, place: own.place, recordedIn: locks.place, items };
  };
  const write = async (): Promise<HttpReply> => {
    const request = journal.options.undoes ? await record() : undefined;
    return (await guard.intercept({ cluster: VARIABLES, request }, () => send().then(classify))).reply;
  };
  const subject = { ...jobSubject(address.job), kind: 'variable' };
  const noteOutcome = journal.expectOutcome();
  // A script may expect a conflict, as when it creates a variable only once.
  const wordsOf = (answer: HttpReply): string | undefined =>
    answer.status < 300 || answer.status === 409 || method === 'DELETE'
      ? undefined
      : `Nomad answered ${answer.status} ${STATUS_CODES[answer.status]}`;
  const reply = await notingRefusal(write(), wordsOf, (reason) =>
    noteOutcome(subjectOf(subject), reason === undefined ? undefined : { ...subject, reason }),
  );
  if (reply.status < 300) cluster.watching.variableAtMs = performance.now();
  return reply;
}

/**
 * A token needs the policy only where it writes jobs. The record of a variable holds no more than its name and can cause
 * no write, so it may lie beside a lock in another namespace.
 */
async function locksForVariable(own: DeployLocks, journal: Journal, hangUp: AbortSignal): Promise<LockStore> {
  const held = (): LockStore[] => journal.options.locks.stores.filter((store) => store instanceof DeployLocks);
  if (held().length === 0 || held().some(({ place }) => place === own.place)) return own;
  const isAllowed = (): Promise<boolean> => withTimeout(READ_MS, [hangUp], (signal) => own.isAllowed(signal));
  return (await readOrRefuse(hangUp, isAllowed)) ? own : (held().at(-1) ?? own);
}

/** Nomad deletes a one-shot that has ended, so its watch must first see how it did. */
async function collectGarbage({ journal, exchange, send }: Serving, guard: Guard): Promise<HttpReply> {
  const oneShots = journal.changes().filter(({ isOneShot }) => isOneShot);
  await Promise.allSettled(oneShots.map(({ watch }) => watch.look(false, exchange.hangUp)));
  return intercepted(guard, 'nomad', send);
}

function writeJob(serving: Serving, maxDepth: number): Promise<HttpReply> {
  const { call, exchange, send } = serving;
  const { request } = exchange;
  const address = identifyJob(call, request);
  const verb = verbOf(call, address, request.body);
  const sendWhenFree = async (): Promise<HttpReply> => {
    checkNesting(request.body, maxDepth);
    // Nomad refuses a body that names no job. A deployment's route may not show which namespace it is about.
    if (address.job.id !== '' && call.role !== 'deployment') await beforeTurn(serving, address, verb);
    return send();
  };
  if (!verb) return sendWhenFree().catch(refuseUnsent);
  return noting(serving, address.job, sendWhenFree(), verb === 'stop' || verb === 'purge');
}

/** Whatever a write may have to wait long for. It would otherwise hold the job's turn, and use up its own deadline. */
async function beforeTurn({ cluster, journal, exchange }: Serving, address: JobRequest, verb?: Verb): Promise<void> {
  const { request, hangUp } = exchange;
  await journal.lockIn(await cluster.locksFor(address));
  const reads = cluster.reads(address);
  if (!verb || !(await wouldStopOneShot({ verb, body: request.body }, reads, hangUp))) return;
  await journal.awaitOneShot(
    jobSubject(address.job),
    async (signal) => !hangUp.aborted && isOneShotRunning(reads, signal),
  );
  if (hangUp.aborted) throw new NotSent('hung-up', 'the caller hung up');
}

/** A script that finds its job invalid in a parse, a validation or a plan never sends it. Those need name no namespace. */
async function tryJob({ journal, call, exchange: { request }, send }: Serving): Promise<HttpReply> {
  const reply = await send();
  const job =
    call.template === PARSE
      ? { ...jobInPath(call), id: parsedJobId(request.body) }
      : identifyJob({ ...call, role: 'plan' }, request).job;
  const words = objectionIn({ ...reply, body: plainBody(reply) });
  if (words === undefined || job.id === '') return reply;
  journal.expectOutcome()(
    `trial ${job.id}`,
    words ? { ...jobSubject(job), reason: reasonOf(words, request.body) } : undefined,
  );
  return reply;
}

/** A dispatch or a forced launch makes a child job, which becomes part of the deploy. */
function launch(serving: Serving, guard: Guard): Promise<HttpReply> {
  const { cluster, journal, call, exchange, send } = serving;
  const { request, context } = exchange;
  const parent = { job: jobInPath(call), headers: sideReadHeaders(request.headers) };
  let isChildUnknown = false;
  const sendAndRecord = async (): Promise<HttpReply> => {
    const reply = await send();
    if (reply.status !== 200 || !journal.options.store) return reply;
    const found = pick(plainBody(reply), 'evalcreateindex', 'jobcreateindex', 'dispatchedjobid', 'evalid');
    // The reply to a forced launch names only an evaluation.
    const askForId = (): Promise<string> => cluster.reads(parent).evaluatedJob(text(found.evalid));
    const id = text(found.dispatchedjobid) || (await readOrRefuse(undefined, askForId).catch(() => ''));
    isChildUnknown = id === '';
    const address = { ...parent, job: { ...parent.job, id } };
    const launchedAt = digits(found.jobcreateindex ?? found.evalcreateindex);
    const child: JobWrite = { verb: 'register', address, body: Buffer.alloc(0), context, launchedAt };
    if (id) await guard.intercept({ cluster: 'nomad', request: child, isSkipped: true }, async () => classify(reply));
    return reply;
  };
  const sending = beforeTurn(serving, parent).then(() => intercepted(guard, 'nomad', sendAndRecord));
  return noting(serving, parent.job, sending).finally(() => {
    const reason = 'Nomad has launched it, but cannot be asked as which job';
    if (isChildUnknown) journal.expectOutcome()(`child of ${parent.job.id}`, { ...jobSubject(parent.job), reason });
  });
}

function noting(
  { journal, exchange }: Serving,
  job: JobRef,
  sending: Promise<HttpReply>,
  mayBeGone = false,
): Promise<HttpReply> {
  const noteOutcome = journal.expectOutcome();
  const wordsOf = (reply: HttpReply): string | undefined =>
    reply.status === 200 || (mayBeGone && reply.status === 404)
      ? undefined
      : plainBody(reply).toString() || `status ${reply.status}`;
  return notingRefusal(sending, wordsOf, (words) => {
    noteOutcome(`trial ${job.id}`);
    noteOutcome(
      `job ${jobName(job)}`,
      words === undefined ? undefined : { ...jobSubject(job), reason: reasonOf(words, exchange.request.body) },
    );
  });
}
