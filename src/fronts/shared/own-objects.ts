// Under `run`, a command that tidies up must not remove a deploy's lock, a place in its queue, or a stored release.
import { HttpError, type HttpRequest, header } from '../../relay/http/message.ts';
import type { Exchange, Route, StreamExchange } from '../../relay/http/route.ts';
import { OWN_CALL_HEADER } from '../../release/lock-contract.ts';

const RECORD = /[-/](journal|release)[-/]/;
const REMOVAL_IDLE_MS = 600_000;

export function isRemovalByCommand({ method, headers }: HttpRequest): boolean {
  return method === 'DELETE' && header(headers, OWN_CALL_HEADER) === undefined;
}

/** The route, with a refusal if `findOwn` resolves to the name of an object of specgate's. */
export function refusingOwn(route: Route, findOwn: () => Promise<string | undefined>): Route {
  const check = async (): Promise<void> => {
    const object = await findOwn();
    if (!object) return;
    // Swarm too answers 400 for a config that is in use.
    throw new HttpError(
      400,
      RECORD.test(object)
        ? `${object} holds a stored release, which a later deploy removes; see \`specgate releases\``
        : `${object} is in use by a deploy, and goes by itself; see \`specgate locks\``,
    );
  };
  if (route.mode === 'buffer')
    return { ...route, handle: (exchange: Exchange) => check().then(() => route.handle(exchange)) };
  if (route.mode === 'stream')
    return { ...route, handle: (exchange: StreamExchange) => check().then(() => route.handle(exchange)) };
  return {
    mode: 'stream',
    template: route.template,
    client: route.client,
    idleMs: REMOVAL_IDLE_MS,
    handle: (exchange) => check().then(() => exchange.send({ context: exchange.context })),
  };
}
