// A unary call that a front handles itself: its request, its deadline, its caller's leave, and its sends.
import type { ServerHttp2Stream } from 'node:http2';
import type { Context } from '@opentelemetry/api';
import type { RpcSpans } from '../../telemetry/rpc.ts';
import type { Budget } from '../budget.ts';
import type { BodyLimits } from '../http/body.ts';
import type { Upstream } from '../upstream.ts';
import { notSent, readFrame, readMessage } from './body.ts';
import { frame } from './frames.ts';
import type { Link } from './link.ts';
import {
  firstValue,
  type GrpcCall,
  type GrpcError,
  type GrpcReply,
  Status,
  timeoutMs,
  withoutMetadata,
} from './message.ts';
import type { GrpcExchange, SendOptions } from './route.ts';
import { sendUnary } from './unary.ts';

export interface TakeOverOptions {
  readonly upstream: Upstream;
  readonly link: Link;
  readonly spans: RpcSpans;
  readonly limits: BodyLimits;
  readonly budget: Budget;
}

/** Resolves to the front's reply, or to the caller's own frame if the front declines. */
export async function takeOver(
  { upstream, link, spans, limits, budget }: TakeOverOptions,
  caller: ServerHttp2Stream,
  call: GrpcCall,
  context: Context,
  handle: (exchange: GrpcExchange) => Promise<GrpcReply | undefined>,
): Promise<GrpcReply | Buffer> {
  const hangUp = new AbortController();
  const timeout = timeoutMs(call.metadata);
  const deadlineAt = timeout === undefined ? undefined : performance.now() + timeout;
  const late = (): GrpcError => notSent(Status.DEADLINE_EXCEEDED, "the caller's deadline passed");
  const timer = timeout === undefined ? undefined : setTimeout(() => hangUp.abort(late()), timeout);
  const onClose = (): void => hangUp.abort();
  caller.once('close', onClose);
  const account = budget.open();

  const send = async (original: Buffer, options: SendOptions): Promise<GrpcReply> => {
    const leftMs = deadlineAt === undefined || options.shared ? undefined : Math.ceil(deadlineAt - performance.now());
    if (leftMs !== undefined && leftMs <= 0) throw late();
    if (options.signal?.aborted) throw notSent(Status.DEADLINE_EXCEEDED, 'its turn ran out (--write-timeout)');
    const metadata = withoutMetadata(call.metadata, (name) => name === 'content-length' || name === 'specgate-policy');
    const timed =
      deadlineAt === undefined ? metadata : { ...metadata, 'grpc-timeout': leftMs ? `${leftMs}m` : undefined };
    const span = spans.client(call.method, true, upstream.endpoint, options.context);
    try {
      const framed = options.message ? frame(options.message) : original;
      const reply = await sendUnary(link.open(span.inject(timed), false), framed, options.signal);
      span.end(reply.code);
      return reply;
    } catch (error) {
      span.end((error as GrpcError).code);
      throw error;
    }
  };

  try {
    const framed = await readFrame(caller, limits, account);
    const message = readMessage(framed, firstValue(call.metadata, 'grpc-encoding'), limits, account);
    const exchange = { ...call, message, context, hangUp: hangUp.signal, account };
    return (await handle({ ...exchange, send: (options) => send(framed, options) })) ?? framed;
  } finally {
    clearTimeout(timer);
    caller.off('close', onClose);
    account.close();
  }
}
