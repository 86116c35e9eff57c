// One versioned Engine write: finds out which object it means, and takes it through the guard.
import { stringifyJson } from '../../guard/json.ts';
import type { Write } from '../../guard/write.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import type { HttpReply } from '../../relay/http/message.ts';
import type { Exchange } from '../../relay/http/route.ts';
import { isTrue, queryValue, withQueryValue } from '../../relay/http/target.ts';
import type { SwarmContext } from '../shared/swarm/flags.ts';
import { checkNesting, guardedReply, requestPolicy, writeHeaders } from '../http-write.ts';
import { swarmObject } from '../swarm.ts';
import type { Kind } from './kinds.ts';
import type { Memory } from './memory.ts';
import { precondition } from './precondition.ts';
import { Reader } from './reader.ts';
import { classify, explain } from './replies.ts';
import type { Call } from './routes.ts';
import { PLAIN } from './views.ts';

const ROTATIONS = ['rotateWorkerToken', 'rotateManagerToken', 'rotateManagerUnlockKey'];

export interface Engine {
  readonly front: SwarmContext;
  readonly client: HttpClient;
  readonly memory: Memory;
}

export async function update(
  { front, client, memory }: Engine,
  call: Call,
  kind: Kind,
  exchange: Exchange,
): Promise<HttpReply> {
  const { request, hangUp } = exchange;
  checkNesting(request.body, front.limits.maxDepth);
  const asked = requestPolicy(request.headers, front.policy);
  // A rotation leaves no mark on the spec, so only the version can show that another came first.
  const rotates = kind.name === 'cluster' && ROTATIONS.some((name) => isTrue(queryValue(call.target, name)));
  const policy = rotates ? 'strict' : asked;
  const version = readVersion(call);
  const reader = new Reader(client, memory, call, request.headers);

  // If the name cannot be resolved, the daemon is the one to say why.
  const resolve = async (): Promise<string> => {
    const deadline = AbortSignal.timeout(front.limits.writeTimeoutMs);
    return (await reader.current(kind, PLAIN, exchange.context, deadline).catch(() => undefined))?.id ?? call.ref;
  };
  const id = (version && memory.idOf(kind, call.ref, version)) || (await resolve());

  const object = swarmObject(kind.name, id);
  const record = front.writes.begin({ front: 'docker', object, policy, version }, exchange.context);
  const { context } = record;
  const write: Write<HttpReply> = {
    object,
    policy,
    hangUp,
    observer: record,
    precondition:
      version === undefined
        ? undefined
        : precondition({ call, request, kind, id, version, reader, context }, memory, front),
    async send(signal, rewrite) {
      const target = rewrite ? withQueryValue(call.target, 'version', rewrite.version) : request.target;
      const body = rewrite?.spec === undefined ? request.body : Buffer.from(stringifyJson(rewrite.spec));
      const message = { method: request.method, target, headers: writeHeaders(request.headers), body };
      return classify(
        await client.fetch(message, { context, template: call.template, resendCount: record.resendCount, signal }),
      );
    },
  };
  return guardedReply(front.guard, write, explain);
}

/** Daemons differ on what a semicolon in a query means. Such a write takes its turn, and is sent only as it came. */
function readVersion({ target }: Call): string | undefined {
  const text = target.rawQuery.includes(';') ? undefined : queryValue(target, 'version');
  return text !== undefined && /^0*\d{1,20}$/.test(text) ? text.replace(/^0+(?=\d)/, '') : undefined;
}
