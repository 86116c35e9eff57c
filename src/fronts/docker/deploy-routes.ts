// How each request is served during a deploy, so that no write has a way past the journal.
import { classify, errorMessage } from '../../clusters/swarm/answers.ts';
import { cannotRecord, SwarmCluster, type SwarmFront } from '../../clusters/swarm/cluster.ts';
import { nameOf } from '../../clusters/swarm/daemon.ts';
import { namedIn, SWARM } from '../../clusters/swarm/names.ts';
import type { ServiceWrite } from '../../clusters/swarm/service-write.ts';
import type { SendUndo } from '../../clusters/swarm/session.ts';
import { masked } from '../../clusters/swarm/specs.ts';
import { hasBadLabel, WAIT_LABEL } from '../../clusters/swarm/workload.ts';
import type { Sent } from '../../guard/contract.ts';
import { field, isObject, parseUnambiguous } from '../../json/value.ts';
import { header, HttpError, type HttpReply, type HttpRequest } from '../../relay/http/message.ts';
import type { BufferRoute, Exchange, HttpApi, Route } from '../../relay/http/route.ts';
import { queryValue } from '../../relay/http/target.ts';
import { PermanentError } from '../../release/contract.ts';
import type { Journal } from '../../release/journal.ts';
import { SIBLING_LOCK_MS } from '../../release/locks.ts';
import type { OpenCluster } from '../front.ts';
import { type DeployRouter, interceptedStream, notingRefusal, serveOwn } from '../shared/deploy-routes.ts';
import { swarmObject } from '../shared/swarm/objects.ts';
import type { Engine } from './bases.ts';
import { Collector } from './collector.ts';
import { DeferredRemovals } from './deferred-removals.ts';
import { UPDATED } from './replies.ts';
import { type Call, recognise, SERVICE_WRITES } from './routes.ts';
import { serviceWrite } from './side-reads.ts';
import { StandIns } from './stand-ins.ts';

/** `install` puts a router in front of the usual routes, in place of any earlier one. */
export function openSwarm(engine: Engine, api: HttpApi, install: (router: DeployRouter) => void): OpenCluster {
  const { sidecar, client } = engine;
  let journal: Journal | undefined;
  let router: DeployRouter = (_request, usual) => usual;
  const submit: SwarmFront['submit'] = async (write) => {
    if (!write.unchanged || !journal) return serveOwn(api, sidecar, write.request);
    const outgoing = { cluster: SWARM, request: write, isSkipped: true };
    const skip = async (): Promise<HttpReply> =>
      (await sidecar.guard.intercept(outgoing, async () => classify(UPDATED))).reply;
    return writeService(cluster, journal, write, new AbortController().signal, skip).catch((error: HttpError) =>
      api.error(error, write.request),
    );
  };
  const cluster: SwarmCluster = new SwarmCluster(client, { submit, sendUndo: undoSender(engine) });
  return {
    cluster,
    join(joined) {
      journal = joined;
      install((router = deployRouter(engine, cluster, joined)));
    },
    collect(stack, isDryRun) {
      const collector = new Collector(engine, cluster, stack);
      const standIns = isDryRun ? new StandIns(engine) : undefined;
      install(
        (request, usual) => collector.route(request) ?? standIns?.route(request, usual) ?? router(request, usual),
      );
      return async () => {
        if (standIns) return standIns.complete(await collector.plan());
        install(router);
        return collector.plan();
      };
    },
  };
}

function undoSender({ sidecar, bases }: Engine): SendUndo {
  return async ({ id = '', query, body }, { context, signal }, send) => {
    const object = swarmObject('service', id || nameOf(isObject(body) ? body : {}));
    const observer = sidecar.writes.begin({ front: 'docker', object, version: query?.version, verb: 'undo' }, context);
    observer.describeWith(() => bases.names.find('service', id) ?? namedIn(body));
    const sendOnce = async (): Promise<Sent<HttpReply>> => classify(await send({ context: observer.context, signal }));
    const write = { object, policy: 'strict', observer, hangUp: signal, isUndo: true, send: sendOnce } as const;
    return (await sidecar.guard.write(write)).reply;
  };
}

function deployRouter(engine: Engine, swarm: SwarmCluster, journal: Journal): DeployRouter {
  const { guard } = engine.sidecar;
  const removals = new DeferredRemovals(swarm, journal);
  return (request, usual) => {
    const call = recognise(request);
    const { role, template } = call;
    const buffered = (handle: BufferRoute['handle']): Route => ({ mode: 'buffer', template, handle });
    const relay = ({ request: whole, context }: Exchange): Promise<HttpReply> =>
      engine.client.fetch(whole, { context, template });
    // A stream or a hijack attaches to what an earlier request has made.
    if (role.is === 'stream' || role.is === 'hijack') return usual;
    const send = usual.mode === 'buffer' ? usual.handle : relay;
    if (removals.concerns(request, call))
      return buffered((exchange) => journal.hold(removals.handle(exchange.request, call, () => send(exchange))));
    if (['GET', 'HEAD', 'OPTIONS'].includes(request.method)) {
      const dismissal = journal.dismissals.get(awaitedByCli(request, call) ?? '');
      return dismissal ? buffered(() => Promise.reject(new HttpError(409, dismissal))) : usual;
    }
    if (usual.mode !== 'buffer') return interceptedStream(guard, 'swarm', template);
    if (!SERVICE_WRITES.includes(`${request.method} ${template}`)) return usual;
    return buffered((exchange) => {
      const write = serviceWrite(call, exchange.request, exchange.context);
      return journal.hold(writeService(swarm, journal, write, exchange.hangUp, () => send(exchange)));
    });
  };
}

/** Waits for a one-shot that the write would stop, sends the write, and notes a refusal. */
function writeService(
  swarm: SwarmCluster,
  journal: Journal,
  write: ServiceWrite,
  hangUp: AbortSignal,
  send: () => Promise<HttpReply>,
): Promise<HttpReply> {
  const { request, ref } = write;
  const body = request.body && parseUnambiguous(request.body);
  const noteOutcome = journal.expectOutcome();
  let name = nameOf(body ?? {}) || ref;
  const isInTheWay = async (signal?: AbortSignal): Promise<boolean> => {
    if (hangUp.aborted) throw new PermanentError('the caller has hung up');
    const found = await swarm.inspect(write, signal);
    name = found.name ?? name;
    return found.stopsOneShot;
  };
  const sendWhenFree = async (): Promise<HttpReply> => {
    if (journal.options.store && hasBadLabel(body))
      throw new HttpError(400, `the label ${WAIT_LABEL} must be healthy, complete or none; the write was not sent`);
    if (journal.options.undoes) await journal.lockIn(swarm.locks, SIBLING_LOCK_MS);
    if (ref && (await isInTheWay().catch(cannotRecord)))
      await journal.awaitOneShot({ kind: 'service', name }, isInTheWay);
    return send();
  };
  const wordsOf = (reply: HttpReply): string | undefined => (reply.status < 300 ? undefined : errorMessage(reply));
  return notingRefusal(sendWhenFree(), wordsOf, (words) => {
    if (request.method === 'DELETE') return;
    const refused = {
      kind: 'service',
      name: name || 'with no name',
      reason: masked(words ?? '', field(body, 'TaskTemplate')),
    };
    noteOutcome(`service ${name.toLowerCase()}`, words === undefined ? undefined : refused);
  });
}

/** The id of the service whose rollout the docker CLI waits for. Only that wait asks for the `_up-to-date` tasks. */
function awaitedByCli({ method, headers }: HttpRequest, { template, target }: Call): string | undefined {
  if (`${method} ${template}` !== 'GET /tasks' || !header(headers, 'user-agent')?.startsWith('Docker-Client/'))
    return undefined;
  const filters = parseUnambiguous(Buffer.from(queryValue(target, 'filters') ?? ''));
  return field(filters, '_up-to-date') ? Object.keys(field(filters, 'service') ?? {})[0] : undefined;
}
