// The Nomad front: gives each job write its turn, records the jobs that clients read, and lets all else through.
import { createPools, MAX_WAITING, type Pools } from '../../clusters/nomad/pools.ts';
import { Regions } from '../../clusters/nomad/regions.ts';
import { header, HttpError, type HttpRequest } from '../../relay/http/message.ts';
import { HttpRelay } from '../../relay/http/relay.ts';
import type { Route } from '../../relay/http/route.ts';
import { HttpSpans } from '../../telemetry/http.ts';
import type { Front, FrontContext } from '../front.ts';
import type { DeployRouter } from '../shared/deploy-routes.ts';
import { Authorship } from './authored/authorship.ts';
import { PlanBindings } from './authored/plan-bindings.ts';
import { isFromProvider } from './authored/provider.ts';
import { indexAskedFor, planJob, showJob } from './authored/reads.ts';
import { Bases } from './bases.ts';
import type { NomadContext, NomadOptions } from './context.ts';
import { diagnose } from './doctor.ts';
import { jobInPath } from './identify-job.ts';
import { JustWritten } from './just-written.ts';
import { LostEdits } from './lost-edits.ts';
import { JobLocks } from './multi-sidecar/locks.ts';
import { Notes } from './multi-sidecar/notes.ts';
import { SharedTurns } from './multi-sidecar/shared-turns.ts';
import { UnlockRetrier } from './multi-sidecar/unlock-retrier.ts';
import { answerToProbe, UpstreamKinds } from './multi-sidecar/upstream-kind.ts';
import { Variables } from './multi-sidecar/variables.ts';
import { keepingOwnVariables } from './own-variables.ts';
import { Deployments } from './records/deployments.ts';
import { TokenNames } from './records/tokens.ts';
import { Remarks } from './remarks.ts';
import { errorReply } from './replies.ts';
import { type Call, recognise } from './routes.ts';
import { Sends } from './sends.ts';
import { writeJob } from './write.ts';

export function createNomadFront(frontContext: FrontContext, options: NomadOptions): Front {
  const { upstream, telemetry, limits, budget } = frontContext;
  const spans = new HttpSpans(telemetry, 'nomad');
  const pools = createPools(upstream, spans, budget, options.maxConnections, options.command !== undefined);
  const variables = new Variables(pools.variables, options.token);
  const upstreams = new UpstreamKinds(pools.writes);
  const multiSidecar = options.shared === 'off' ? undefined : share(frontContext, pools, variables, upstreams, options);
  const bases = new Bases(frontContext.ledger, limits.maxDepth);
  const remarks = new Remarks(options.command !== undefined);
  const nomad: NomadContext = {
    remarks,
    frontContext,
    pools,
    upstreams,
    multiSidecar,
    bases,
    justWritten: new JustWritten(),
    coalesce: options.coalesce,
    regions: new Regions(pools.writes, limits.writeTimeoutMs),
    sends: new Sends(pools.writes, frontContext),
    lostEdits: new LostEdits(frontContext, remarks),
    tokens: new TokenNames(pools.ordinary),
    deployments: new Deployments(pools.endless, frontContext),
    index: options.index,
    isFromProvider: (headers) => isFromProvider(options.command, headers),
    authorship: new Authorship(multiSidecar?.notes, bases),
    planBindings: new PlanBindings(),
  };
  let duringDeploy: DeployRouter | undefined;
  const api = {
    route(request: HttpRequest): Route {
      const call = recognise(request);
      const answer = multiSidecar && call.role === 'read' ? answerToProbe(request) : undefined;
      if (answer) return { mode: 'buffer', template: call.template, handle: () => Promise.resolve(answer) };
      const usual = routeOf(nomad, request, call);
      const found = duringDeploy?.(request, usual) ?? usual;
      return options.command ? keepingOwnVariables(call, request, found) : found;
    },
    error: errorReply,
  };
  const relay = new HttpRelay({ api, client: pools.ordinary, observer: spans, limits, budget });

  return {
    alpn: ['http/1.1'],
    accept: (socket, admitted) => relay.accept(socket, admitted),
    async probe(signal) {
      if (nomad.sends.isBackedUp) refuseToQueue();
      const { status } = await pools.writes.fetch(
        { method: 'GET', target: '/v1/status/leader', headers: [] },
        { signal },
      );
      // A gateway that wants credentials is still an answer.
      if (status >= 500) throw new Error(`the upstream at ${upstream.endpoint.url} answered ${status}`);
    },
    diagnose: (signal) => diagnose(nomad, variables, options, signal),
    openCluster: async () =>
      (await import('./deploy-routes.ts')).openNomad(nomad, options.cli, api, (router) => (duringDeploy = router)),
    async checkAfterRun() {
      await nomad.lostEdits.settled();
      return remarks.all();
    },
    async drain() {
      nomad.deployments.stop();
      await relay.drain();
      // `run` waits for its checks here already, so that a loss is in the last export of the metrics.
      await Promise.all([multiSidecar?.unlocks.drain(), remarks.areRead && nomad.lostEdits.settled()]);
    },
  };
}

function share(
  { telemetry: { log }, limits }: FrontContext,
  pools: Pools,
  variables: Variables,
  upstreams: UpstreamKinds,
  { shared, token, command }: NomadOptions,
): NomadContext['multiSidecar'] {
  const isRequired = shared === 'required';
  const unlocks = new UnlockRetrier(log);
  return {
    unlocks,
    locks: new SharedTurns(new JobLocks(variables, unlocks, limits.writeTimeoutMs), pools.writes, upstreams, log, {
      isRequired,
      hasOwnToken: token !== undefined,
      isRun: command !== undefined,
    }),
    notes: new Notes(variables, log, isRequired),
  };
}

function routeOf(nomad: NomadContext, request: HttpRequest, call: Call): Route {
  const { role, template, endless } = call;
  const { frontContext, pools } = nomad;
  if (role !== 'plain' && role !== 'stream' && role !== 'read' && role !== 'plan') {
    if (nomad.sends.isBackedUp) return { mode: 'buffer', template, handle: refuseToQueue };
    return { mode: 'buffer', template, handle: (exchange) => writeJob(nomad, call, exchange) };
  }
  // A plan is never turned away for a full queue, since Terraform skips its index check when a plan fails. The plan's
  // body still counts against --max-buffered.
  const keeps = (): boolean => frontContext.keep.length > 0 || header(request.headers, 'specgate-keep') !== undefined;
  // A header that names no index is refused by the handler.
  const index = role === 'plan' || role === 'read' ? indexAskedFor(nomad, request.headers) : 'live';
  if (role === 'plan' && (index !== 'live' || keeps()))
    return { mode: 'buffer', template, handle: (exchange) => planJob(nomad, call, exchange, index) };
  const client = endless ? pools.endless : pools.ordinary;
  if (client.waiting >= MAX_WAITING) return { mode: 'buffer', template, handle: refuseToQueue };
  const passed: Route = { mode: 'pass', template, endless, client };
  if (role !== 'read') return passed;
  // From Nomad 2.0 a read may come as a websocket.
  if (/websocket/i.test(header(request.headers, 'upgrade') ?? '')) return passed;
  if (index !== 'live')
    return { ...passed, mode: 'buffer', handle: (exchange) => showJob(nomad, call, exchange, index) };
  return { mode: 'watch', template, endless, client, ...nomad.bases.recorder(jobInPath(call)) };
}

function refuseToQueue(): never {
  const cause = `${MAX_WAITING} requests are already waiting for a connection to Nomad (--nomad-max-connections)`;
  throw new HttpError(503, `${cause}; the request was not sent`);
}
