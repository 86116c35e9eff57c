// The Nomad front: gives each job write its turn, learns from reads, and lets all else through.
import { HttpError, type HttpRequest, header } from '../../relay/http/message.ts';
import { HttpRelay } from '../../relay/http/relay.ts';
import type { Route } from '../../relay/http/route.ts';
import { HttpSpans } from '../../telemetry/http.ts';
import type { Front, FrontContext } from '../front.ts';
import { jobInPath } from './identify-job.ts';
import { Authorship } from './authored/authorship.ts';
import { planJob, showJob } from './authored/reads.ts';
import { diagnose } from './doctor.ts';
import { LostEdits } from './lost-edits.ts';
import { Memory } from './bases.ts';
import type { Nomad, NomadOptions } from './context.ts';
import { createPools, MAX_WAITING } from './pools.ts';
import { Regions } from './regions.ts';
import { Releases } from './releases.ts';
import { errorReply } from './replies.ts';
import { recognise } from './routes.ts';
import { Sends } from './sends.ts';
import { Locks } from './multi-sidecar/locks.ts';
import { Notes } from './multi-sidecar/notes.ts';
import { Variables } from './multi-sidecar/variables.ts';
import { writeJob } from './write.ts';

export function createNomadFront(front: FrontContext, options: NomadOptions): Front {
  const { upstream, telemetry, limits, budget } = front;
  const spans = new HttpSpans(telemetry, 'nomad');
  const pools = createPools(upstream, spans, options.maxConnections);
  const variables = new Variables(pools.variables, options.token);
  const shared = options.shared
    ? { locks: new Locks(variables, limits.writeTimeoutMs), notes: new Notes(variables, telemetry.log) }
    : undefined;
  const memory = new Memory(front.ledger, limits.maxDepth);
  const nomad: Nomad = {
    front,
    pools,
    shared,
    memory,
    regions: new Regions(limits.writeTimeoutMs),
    releases: new Releases(telemetry.log),
    sends: new Sends(pools.writes, front),
    lostEdits: new LostEdits(front),
    authorship: options.index === 'authored' ? new Authorship(shared?.notes, memory) : undefined,
  };
  const api = { route: (request: HttpRequest) => route(nomad, request), error: errorReply };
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
    drain: () => relay.drain(),
  };
}

function route(nomad: Nomad, request: HttpRequest): Route {
  const call = recognise(request);
  const { role, template, endless } = call;
  const { authorship, pools } = nomad;
  if (role !== 'plain' && role !== 'stream' && role !== 'read' && role !== 'plan') {
    if (nomad.sends.isBackedUp) return { mode: 'buffer', template, handle: refuseToQueue };
    return { mode: 'buffer', template, handle: (exchange) => writeJob(nomad, call, exchange) };
  }
  // Never refused for a full queue, which would turn Terraform's check off. Its body counts against --max-buffered.
  if (role === 'plan' && authorship)
    return { mode: 'buffer', template, handle: (exchange) => planJob(nomad, authorship, call, exchange) };
  const client = endless ? pools.endless : pools.ordinary;
  if (client.waiting >= MAX_WAITING) return { mode: 'buffer', template, handle: refuseToQueue };
  const passed: Route = { mode: 'pass', template, endless, client };
  if (role !== 'read') return passed;
  // From Nomad 2.0 a read may come as a websocket.
  if (/websocket/i.test(header(request.headers, 'upgrade') ?? '')) return passed;
  if (authorship)
    return { ...passed, mode: 'buffer', handle: (exchange) => showJob(nomad, authorship, call, exchange) };
  return { ...passed, mode: 'watch', watch: (reply) => nomad.memory.learner(jobInPath(call), reply) };
}

function refuseToQueue(): never {
  const cause = `${MAX_WAITING} requests are already waiting for a connection to Nomad (--nomad-max-connections)`;
  throw new HttpError(503, `${cause}; the request was not sent`);
}
