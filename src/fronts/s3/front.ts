// The S3 front: checks each caller's signature, keeps the lock rules, and signs again for Swift's S3 API.
import { HttpClient } from '../../relay/http/client.ts';
import type { HttpRequest } from '../../relay/http/message.ts';
import { HttpRelay } from '../../relay/http/relay.ts';
import type { Route } from '../../relay/http/route.ts';
import { HttpSpans } from '../../telemetry/http.ts';
import type { Front, FrontContext, FrontLimits } from '../front.ts';
import { StateLocks } from '../shared/state-lock/locks.ts';
import { noLockWarning } from '../shared/state-lock/unused.ts';
import { diagnose } from './doctor.ts';
import { changeLock, stream, type Verified } from './handlers.ts';
import { type KeySource, Keys } from './keys.ts';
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

interface S3Context {
  readonly keys: Keys;
  readonly client: HttpClient;
  readonly locks: StateLocks;
  readonly limits: FrontLimits;
  readonly domains: readonly string[];
  /** The roles of the requests that have arrived. */
  readonly traffic: Set<S3Call['role']>;
}

export async function createS3Front(context: FrontContext, options: S3Options): Promise<Front> {
  const { upstream, telemetry, limits, budget } = context;
  const keys = await Keys.load(options.keys);
  const spans = new HttpSpans(telemetry, 's3');
  // Host is signed, so the client must leave it as the signer wrote it.
  const client = new HttpClient({ ...upstream, ownHost: false }, spans);
  const locks = new StateLocks('s3', context);
  const s3: S3Context = { keys, client, locks, limits, domains: options.domains, traffic: new Set() };
  const api = { route: (request: HttpRequest) => route(s3, request), error: errorReply };
  const relay = new HttpRelay({ api, client, observer: spans, limits, budget });

  return {
    alpn: ['http/1.1'],
    accept: (socket, admitted) => relay.accept(socket, admitted),
    async probe(signal) {
      const headers = ['Host', new URL(upstream.endpoint.url).host];
      const { status } = await client.fetch({ method: 'GET', target: '/', headers }, { signal });
      // The request is not signed, so a refusal is an answer.
      if (status >= 500) throw new Error(`the upstream at ${upstream.endpoint.url} answered ${status}`);
    },
    diagnose: async (signal) => diagnose(client, await keys.all(), options.keys, signal),
    drain: () => relay.drain(),
    uploadsFinished: () => locks.uploadsFinished(),
    warningAfterRun: (program, args) => warningAfterRun(s3, program, args),
  };
}

function route(s3: S3Context, request: HttpRequest): Route {
  const call = recognise(request, s3.domains);
  const { role, template } = call;
  s3.traffic.add(role);
  if (role === 'lock-write' || role === 'lock-delete') {
    return {
      mode: 'buffer',
      template,
      handle: async (exchange) => changeLock(await verify(s3, request, call), exchange),
    };
  }
  const idleMs = s3.limits.writeTimeoutMs;
  return {
    mode: 'stream',
    template,
    idleMs,
    handle: async (exchange) => stream(await verify(s3, request, call), exchange),
  };
}

async function verify(
  { keys, client, locks, limits }: S3Context,
  request: HttpRequest,
  call: S3Call,
): Promise<Verified> {
  const signer = await Signer.verify(request, await keys.all());
  const session = new Session(client, signer, request.headers);
  return { call, session, client, accessKeyId: signer.accessKeyId, locks, replyTimeoutMs: limits.writeTimeoutMs };
}

function warningAfterRun({ traffic }: S3Context, program: string, args: readonly string[]): string | undefined {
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
