// What the HTTP fronts have in common while `run` guards a deploy.
import type { Guard } from '../../guard/guard.ts';
import { HttpError, type HttpReply, type HttpRequest } from '../../relay/http/message.ts';
import type { BufferRoute, HttpApi, Route, StreamRoute } from '../../relay/http/route.ts';
import type { FrontContext } from '../front.ts';
import { refuseUnsent } from './http-write.ts';

/** A build, a pull or the creation of a volume may be silent for any length of time. No timer takes more than this. */
const NO_IDLE_LIMIT_MS = 2 ** 31 - 1;

/** Sends a write that takes no turn and leaves no record. It too needs the deploy's lock. */
export async function intercepted<Reply>(guard: Guard, cluster: string, send: () => Promise<Reply>): Promise<Reply> {
  const sent = await guard
    .intercept({ cluster }, async () => ({ status: 'applied', reply: await send() }))
    .catch(refuseUnsent);
  return sent.reply;
}

export function interceptedStream(guard: Guard, cluster: string, template: string | undefined): StreamRoute {
  const handle: StreamRoute['handle'] = (exchange) =>
    intercepted(guard, cluster, () => exchange.send({ context: exchange.context }));
  return { mode: 'stream', template, idleMs: NO_IDLE_LIMIT_MS, handle };
}

/** Tells `note` the words with which the caller is refused, the cluster's or ours. It gets none after a success. */
export async function notingRefusal(
  handling: Promise<HttpReply>,
  wordsOf: (reply: HttpReply) => string | undefined,
  note: (words: string | undefined) => void,
): Promise<HttpReply> {
  const reply = await handling.catch((error: Error) => {
    note(error.message);
    return refuseUnsent(error);
  });
  note(wordsOf(reply));
  return reply;
}

/** Gives a request's route, from the one that it would take without a deploy. */
export type DeployRouter = (request: HttpRequest, usual: Route) => Route;

/** Serves a request of specgate's own, such as a planned write, as if a client had sent it. */
export async function serveOwn(
  api: HttpApi,
  { budget, telemetry }: FrontContext,
  request: HttpRequest,
): Promise<HttpReply> {
  const route = api.route(request) as BufferRoute;
  const reservation = budget.reserve();
  const whole = { ...request, body: request.body ?? Buffer.alloc(0) };
  try {
    return await route.handle({
      request: whole,
      context: telemetry.parent,
      hangUp: new AbortController().signal,
      reservation,
    });
  } catch (error) {
    if (!(error instanceof HttpError)) throw error;
    return api.error(error, request);
  } finally {
    reservation.release();
  }
}
