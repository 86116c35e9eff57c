// How each request is served during a deploy, so that the journal hears of writes, refusals and the jobs that a call starts.
import { digits, pick, text } from '../../../json/in-place.ts';
import type { HttpReply, HttpRequest } from '../../../relay/http/message.ts';
import type { BufferRoute, Exchange, Route } from '../../../relay/http/route.ts';
import { sideReadHeaders } from '../../shared/http-write.ts';
import { plainBody } from '../../shared/overhear.ts';
import type { NomadContext } from '../context.ts';
import { type Address, identifyJob, jobInPath } from '../identify-job.ts';
import { forCaller, forUpstream } from '../replies.ts';
import type { Call } from '../routes.ts';
import { JobReads } from './api.ts';
import type { NomadJournal } from './journal.ts';
import { parsedJobId } from './refusals.ts';
import { verbOf } from './steps.ts';
import { readOrRefuse } from './written-job.ts';

/** Creating a volume, the slowest of the writes that touch no job, can take minutes. */
const OTHER_WRITE_IDLE_MS = 600_000;
const PARSE = '/v1/jobs/parse';
const TRIALS = new Set([PARSE, '/v1/validate/job', '/v1/job/{id}/plan']);
const LAUNCHES = new Set(['/v1/job/{id}/dispatch', '/v1/job/{id}/dispatch/payload', '/v1/job/{id}/periodic/force']);

type Handle = BufferRoute['handle'];

export function deployRoute(
  nomad: NomadContext,
  journal: NomadJournal,
  call: Call,
  request: HttpRequest,
  usual: Route,
): Route {
  const { role, template } = call;
  if (request.method === 'GET' || request.method === 'HEAD' || role === 'stream') {
    return (journal.records && usual.mode === 'pass' && journal.waiters.route(call, request)) || usual;
  }
  const buffered = (handle: Handle): Route => ({ mode: 'buffer', template, handle });
  const send: Handle = usual.mode === 'buffer' ? usual.handle : (exchange) => relay(nomad, call, exchange);
  if (TRIALS.has(template ?? ''))
    return journal.records ? buffered((exchange) => tryJob(journal, call, exchange, send)) : usual;
  if (LAUNCHES.has(template ?? '')) return buffered((exchange) => launch(nomad, journal, call, exchange, send));
  if (usual.mode === 'buffer')
    return journal.records ? buffered((exchange) => writeJob(journal, call, exchange, send)) : usual;
  return {
    mode: 'stream',
    template,
    idleMs: OTHER_WRITE_IDLE_MS,
    async handle(exchange) {
      const reply = await journal.gated(() => exchange.send());
      // A nested `run` keeps its locks in variables, which no template reads.
      if (template === '/v1/var/{id}' && !call.ref.startsWith('specgate/') && reply.status < 300)
        journal.wroteVariable();
      return reply;
    },
  };
}

async function relay({ pools }: NomadContext, { template }: Call, { request, context }: Exchange): Promise<HttpReply> {
  return forCaller(await pools.ordinary.fetch(forUpstream(request, request.body), { context, template }), request);
}

async function writeJob(journal: NomadJournal, call: Call, exchange: Exchange, send: Handle): Promise<HttpReply> {
  const address = identifyJob(call, exchange.request);
  const verb = verbOf(call, address, exchange.request.body);
  if (!verb) return send(exchange);
  const isStop = verb === 'stop' || verb === 'purge';
  const job = await journal.jobAt(address, exchange.context);
  job.isApplied = false;
  const refuse = (words: string): void =>
    journal.refused.refused(address.job, words, exchange.request.body, () => job.isApplied);
  const reply = await noting(send(exchange), refuse, (status) => isStop && status === 404);
  if (reply.status === 200) journal.refused.accepted(address.job);
  return reply;
}

async function tryJob(journal: NomadJournal, call: Call, exchange: Exchange, send: Handle): Promise<HttpReply> {
  const { request } = exchange;
  const reply = await send(exchange);
  const job =
    call.template === PARSE
      ? { ...jobInPath(call), id: parsedJobId(request.body) }
      : identifyJob({ ...call, role: 'plan' }, request).job;
  journal.refused.tried(job, request.body, { ...reply, body: plainBody({ reply }) });
  return reply;
}

/** A dispatch or a forced launch makes a child job, which becomes part of the deploy. */
async function launch(
  nomad: NomadContext,
  journal: NomadJournal,
  call: Call,
  exchange: Exchange,
  send: Handle,
): Promise<HttpReply> {
  const { request, context, hangUp } = exchange;
  const parent = { job: jobInPath(call), headers: sideReadHeaders(request.headers) };
  const refuse = (words: string): void => journal.refused.refused(parent.job, words, request.body, () => false);
  const sendAndRecord = async (): Promise<HttpReply> => {
    const reply = await send(exchange);
    if (reply.status !== 200 || !journal.records) return reply;
    journal.refused.accepted(parent.job);
    const { evalcreateindex, jobcreateindex } = pick(plainBody({ reply }), 'evalcreateindex', 'jobcreateindex');
    const child = await childOf(nomad, parent, plainBody({ reply })).catch(() => undefined);
    if (!child) {
      refuse('Nomad has launched it, but cannot be asked as which job');
      return reply;
    }
    const job = await journal.jobAt(child, context);
    const acknowledged = digits(jobcreateindex ?? evalcreateindex);
    job.sent(child, { verb: 'register', body: request.body, from: undefined, acknowledged }, false);
    await job.settle(job.reads(), hangUp).catch(() => undefined);
    return reply;
  };
  const sending = journal.beforeTurn(call, parent, request.body, hangUp).then(() => journal.gated(sendAndRecord));
  return noting(sending, refuse);
}

/** The reply to a forced launch names only an evaluation. */
async function childOf(nomad: NomadContext, parent: Address, reply: Buffer): Promise<Address> {
  const { dispatchedjobid, evalid } = pick(reply, 'dispatchedjobid', 'evalid');
  const reads = new JobReads(nomad, nomad.pools.ordinary, parent);
  const ask = (): Promise<string> => reads.evaluatedJob(text(evalid));
  const id = text(dispatchedjobid) || (await readOrRefuse(new AbortController().signal, ask));
  return { ...parent, job: { ...parent.job, id } };
}

/** Tells `refuse` the words with which the caller is refused, whether they are Nomad's or specgate's. */
async function noting(
  sending: Promise<HttpReply>,
  refuse: (words: string) => void,
  isHarmless: (status: number) => boolean = () => false,
): Promise<HttpReply> {
  const reply = await sending.catch((error: unknown) => {
    refuse((error as Error).message);
    throw error;
  });
  if (reply.status !== 200 && !isHarmless(reply.status))
    refuse(plainBody({ reply }).toString() || `status ${reply.status}`);
  return reply;
}
