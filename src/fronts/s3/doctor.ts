// What `doctor` asks an S3 API: whether it takes the keys, and whether it can lock without this front.
import { randomUUID } from 'node:crypto';
import type { HttpClient } from '../../relay/http/client.ts';
import { type HttpReply, header } from '../../relay/http/message.ts';
import { variable } from '../clients.ts';
import type { Finding } from '../front.ts';
import type { Key, KeySource } from './keys.ts';
import { elementText } from './replies.ts';
import { Session } from './session.ts';
import { Signer } from './signature.ts';

interface Login {
  readonly key: Key;
  readonly session: Session;
  readonly reply: HttpReply;
}

export async function diagnose(
  client: HttpClient,
  keys: readonly Key[],
  source: KeySource,
  signal: AbortSignal,
): Promise<Finding[]> {
  const chosen = source.file === undefined ? usualKey(keys, source.env) : keys;
  if (chosen.length === 0) {
    const text = 'neither the environment nor the current profile holds a key';
    return [{ level: 'fail', text, fix: 'set AWS_PROFILE to the profile that the backend uses' }];
  }
  const logins = await Promise.all(chosen.map((key) => logIn(client, key, source.env, signal)));
  const accepted = logins.find(({ reply }) => isAccepted(reply));
  return [...logins.map(describeLogin), ...(accepted ? [await diagnoseLocking(accepted.session, signal)] : [])];
}

/** Other profiles may be for other providers, which this upstream should not hear of. */
function usualKey(keys: readonly Key[], env: NodeJS.ProcessEnv): readonly Key[] {
  const current = variable(env, 'AWS_PROFILE') ?? 'default';
  return keys.filter(({ profile }) => profile === undefined || profile === current).slice(0, 1);
}

async function logIn(client: HttpClient, key: Key, env: NodeJS.ProcessEnv, signal: AbortSignal): Promise<Login> {
  const token = key.sessionToken === undefined ? [] : ['x-amz-security-token', key.sessionToken];
  const inRegion = async (region: string): Promise<Login> => {
    const session = new Session(client, Signer.forOwner(key, region), token);
    return { key, session, reply: await session.sideCall({ method: 'GET', target: '/', headers: [] }, { signal }) };
  };
  const first = await inRegion(variable(env, 'AWS_REGION') ?? key.region ?? 'us-east-1');
  // The region is usually in the backend block, which doctor does not see. A refusal names the right one.
  const region = elementText(first.reply, 'Region');
  return region !== undefined && /^[\w.-]+$/.test(region) ? inRegion(region) : first;
}

/** A key that may use one bucket alone is refused the list of buckets, but only after its signature has passed. */
function isAccepted(reply: HttpReply): boolean {
  if (reply.status === 200) return reply.body.includes('ListAllMyBucketsResult');
  return elementText(reply, 'Code') === 'AccessDenied';
}

function describeLogin({ key, reply }: Login): Finding {
  const name = key.profile === undefined ? 'the key in AWS_ACCESS_KEY_ID' : `the key of profile ${key.profile}`;
  if (isAccepted(reply)) {
    if (reply.status === 200) return { level: 'ok', text: `${name} is accepted` };
    return {
      level: 'warn',
      text: `${name} may not list buckets`,
      fix: "check that it may write to the state's bucket",
    };
  }
  const code = elementText(reply, 'Code');
  if (code !== undefined) {
    return {
      level: 'fail',
      text: `${name} is refused (${code})`,
      fix: "check the key, its secret and this machine's clock",
    };
  }
  const text = `it answered ${reply.status}, and not as an S3 API does`;
  return { level: 'fail', text, fix: "give --s3-upstream the S3 endpoint, and check that Swift's pipeline has s3api" };
}

/** The bucket does not exist, so nothing is stored. Swift refuses the condition before it looks for the bucket. */
async function diagnoseLocking(session: Session, signal: AbortSignal): Promise<Finding> {
  const target = `/specgate-doctor-${randomUUID()}/probe`;
  const reply = await session.sideCall({ method: 'PUT', target, headers: ['If-None-Match', '*'] }, { signal });
  if (reply.status === 501) {
    return { level: 'ok', text: 'it refuses conditional writes (501), so use_lockfile needs this front' };
  }
  if (header(reply.headers, 'x-trans-id') !== undefined) {
    return { level: 'ok', text: 'it is a Swift, where two conditional writes can both win, so locks need this front' };
  }
  const text = 'it takes conditional writes and does not answer as Swift does, so it may need no front';
  return { level: 'warn', text, fix: 'if its conditional writes are atomic, use it directly' };
}
