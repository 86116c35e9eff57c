// The S3 front: checks each caller's signature, keeps the lock rules, and signs again for Swift's S3 API.
import { HttpClient } from '../../relay/http/client.ts';
import type { HttpRequest } from '../../relay/http/message.ts';
import { HttpRelay } from '../../relay/http/relay.ts';
import type { Route, StreamRoute } from '../../relay/http/route.ts';
import { HttpSpans } from '../../telemetry/http.ts';
import type { Front, FrontContext } from '../front.ts';
import { StateLocks } from '../shared/state-lock/locks.ts';
import { noLockWarning } from '../shared/state-lock/unused.ts';
import { diagnose } from './doctor.ts';
import { changeLock, stream, type Verified } from './handlers.ts';
import { type KeySource, loadKeys } from './keys.ts';
import { errorReply } from './replies.ts';
import { recognise, type S3Call } from './routes.ts';
import { Session } from './session.ts';
import { Signer } from './signature.ts';

/** Otherwise Terraform looks up BUCKET.127.0.0.1, and its own error does not say what to change. */
const PATH_STYLE = 'Terraform also needs use_path_style = true';

export interface S3Options {
  readonly keys: KeySource;
  readonly domains: readonly string[];
}

export async function createS3Front(context: FrontContext, options: S3Options): Promise<Front> {
  const { upstream, telemetry, limits, budget } = context;
  const currentKeys = await loadKeys(options.keys);
  const spans = new HttpSpans(telemetry, 's3');
  // Host is signed, so the client must leave it as the signer wrote it.
  const client = new HttpClient({ ...upstream, ownHost: false }, spans);
  const locks = new StateLocks('s3', context);
  /** The roles of the requests that have arrived. */
  const traffic = new Set<S3Call['role']>();

  function route(request: HttpRequest): Route {
    const call = recognise(request, options.domains);
    const { role, template } = call;
    traffic.add(role);
    if (role === 'lock-write' || role === 'lock-delete') {
      return {
        mode: 'buffer',
        template,
        handle: async (exchange) => changeLock(await verify(request, call), exchange),
      };
    }
    const handle: StreamRoute['handle'] = async (exchange) => stream(await verify(request, call), exchange);
    return { mode: 'stream', template, idleMs: limits.writeTimeoutMs, handle };
  }

  async function verify(request: HttpRequest, call: S3Call): Promise<Verified> {
    const signer = await Signer.verify(request, await currentKeys());
    const session = new Session(client, signer, request.headers);
    return { call, session, client, accessKeyId: signer.accessKeyId, locks, replyTimeoutMs: limits.writeTimeoutMs };
  }

  const relay = new HttpRelay({ api: { route, error: errorReply }, client, observer: spans, limits, budget });
  return {
    alpn: ['http/1.1'],
    accept: (socket, admitted) => relay.accept(socket, admitted),
    async probe(signal) {
      const headers = ['Host', new URL(upstream.endpoint.url).host];
      const { status } = await client.fetch({ method: 'GET', target: '/', headers }, { signal });
      // The request is not signed, so a refusal is an answer.
      if (status >= 500) throw new Error(`the upstream at ${upstream.endpoint.url} answered ${status}`);
    },
    diagnose: async (signal) => diagnose(client, await currentKeys(), options.keys, signal),
    drain: () => relay.drain(),
    uploadsFinished: () => locks.uploadsFinished(),
    warningAfterRun: (program, args) => warningAfterRun(traffic, program, args),
  };
}

function warningAfterRun(
  traffic: ReadonlySet<S3Call['role']>,
  program: string,
  args: readonly string[],
): string | undefined {
  if (traffic.has('lock-write') || traffic.has('lock-delete')) return undefined;
  const bypassed = noLockWarning('s3', 'endpoints', program, args);
  if (traffic.size === 0 && bypassed !== undefined) return `${bypassed}. ${PATH_STYLE}`;
  if (traffic.size === 0 && args.includes('init') && !args.includes('-backend=false')) {
    return `no request reached the s3 front. The backend block must not set endpoints. ${PATH_STYLE}`;
  }
  // A command that read no object has failed early, and says why itself.
  if (bypassed === undefined || !traffic.has('object-read')) return undefined;
  return 'the command used the s3 front and took no state lock. Check that the backend block has use_lockfile = true';
}
