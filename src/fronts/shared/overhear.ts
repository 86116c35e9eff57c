// Shows a front a request that the guard does not see, and its reply, so that it can record them. Neither is altered.
import { gunzipSync } from 'node:zlib';
import type { Context } from '@opentelemetry/api';
import { HttpError, header, NoReply, type ReplyHead } from '../../relay/http/message.ts';
import type { Exchange, PassRoute, Route, StreamExchange, WatchRoute } from '../../relay/http/route.ts';
import { MAX_DESCRIBED_BYTES } from '../../telemetry/description.ts';

/** A body is absent if it streamed past unseen, or was too large to keep. */
export interface Overheard {
  readonly requestBody?: Buffer;
  readonly reply: (ReplyHead & { readonly body?: Buffer }) | 'unsent' | 'lost';
}

/** Called as a request begins. The function that it returns is called once, at the end. */
export type Overhear = (context: Context) => (heard: Overheard) => void;

export function overheard(route: Route, begin: Overhear): Route {
  if (route.mode === 'pass') return watched(route, begin);
  if (route.mode === 'buffer')
    return {
      ...route,
      handle: (exchange: Exchange) => handled(begin(exchange.context), route.handle(exchange), exchange.request.body),
    };
  if (route.mode === 'stream')
    return { ...route, handle: (exchange: StreamExchange) => handled(begin(exchange.context), route.handle(exchange)) };
  return route;
}

/** The body of an overheard reply, unzipped. Empty if there is none to read. */
export function plainBody({ reply }: Overheard): Buffer {
  if (typeof reply === 'string' || !reply.body) return Buffer.alloc(0);
  if (header(reply.headers, 'content-encoding') !== 'gzip') return reply.body;
  try {
    return gunzipSync(reply.body, { maxOutputLength: MAX_DESCRIBED_BYTES });
  } catch {
    return Buffer.alloc(0);
  }
}

async function handled<Reply extends ReplyHead>(
  end: ReturnType<Overhear>,
  handling: Promise<Reply>,
  body?: Buffer,
): Promise<Reply> {
  const requestBody = body && body.length <= MAX_DESCRIBED_BYTES ? body : undefined;
  const reply = await handling.catch((error: unknown) => {
    end({ requestBody, reply: error instanceof HttpError && !(error instanceof NoReply) ? 'unsent' : 'lost' });
    throw error;
  });
  end({ requestBody, reply });
  return reply;
}

function watched(route: PassRoute, begin: Overhear): WatchRoute {
  const [requestBody, replyBody] = [new KeptBody(), new KeptBody()];
  let head: ReplyHead | undefined;
  return {
    ...route,
    mode: 'watch',
    onSend(incoming, response, context) {
      const end = begin(context);
      incoming.on('data', (chunk: Buffer) => requestBody.push(chunk));
      response.once('close', () =>
        end({ requestBody: requestBody.whole(), reply: head ? { ...head, body: replyBody.whole() } : 'lost' }),
      );
    },
    watch({ statusCode: status = 502, rawHeaders: headers }) {
      head = { status, headers };
      return (chunk) => replyBody.push(chunk);
    },
    keptBytes: () => requestBody.keptBytes + replyBody.keptBytes,
  };
}

/** These bodies stream at any size, so each is kept only while it is small. */
const MAX_KEPT_BYTES = 128 * 1024;

class KeptBody {
  #chunks: Buffer[] = [];
  #bytes = 0;

  get keptBytes(): number {
    return this.#bytes <= MAX_KEPT_BYTES ? this.#bytes : 0;
  }

  push(chunk: Buffer): void {
    this.#bytes += chunk.length;
    if (this.#bytes <= MAX_KEPT_BYTES) this.#chunks.push(chunk);
    else this.#chunks = [];
  }

  whole(): Buffer | undefined {
    return this.#bytes <= MAX_KEPT_BYTES ? Buffer.concat(this.#chunks) : undefined;
  }
}
