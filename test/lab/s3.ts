// An S3 client, and a sidecar with the s3 front. The signer shares no code with the product's: Swift checks both.
import { createHash, createHmac } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort, tempDir } from './basics.ts';
import { api } from './http.ts';
import { type SidecarOptions, startSidecar } from './sidecar.ts';
import { SWIFT_USERS } from './swift.ts';

export type S3Client = ReturnType<typeof s3Client>;

export const sha256 = (data: string | Buffer) => createHash('sha256').update(data).digest('hex');
const hmac = (key: string | Buffer, text: string) => createHmac('sha256', key).update(text).digest();

export const errorCode = ({ text }: { text: string }) => /<Code>(\w+)</.exec(text)?.[1];

/** `target` is already escaped as S3 signs it. Every header is signed, and `given` overrides the usual ones. */
export function s3Client(url: string, { user, key } = SWIFT_USERS.tester, tls?: object) {
  function sign(method: string, target: string, body: string | Buffer = '', given: Record<string, string> = {}) {
    const headers: Record<string, string> = {
      host: new URL(url).host,
      'x-amz-date': new Date().toISOString().replace(/[-:]|\.\d+/g, ''),
      'x-amz-content-sha256': sha256(body),
      ...given,
    };
    const [path, query] = target.split('?');
    const pairs = query?.split('&').map((pair) => (pair.includes('=') ? pair : `${pair}=`)) ?? [];
    const names = Object.keys(headers).sort();
    const lines = names.map((name) => `${name}:${headers[name]}\n`).join('');
    const canonical = [method, path, pairs.sort().join('&'), lines, names.join(';'), headers['x-amz-content-sha256']];
    const scope = [headers['x-amz-date'].slice(0, 8), 'us-east-1', 's3', 'aws4_request'];
    const digest = sha256(Buffer.from(canonical.join('\n'), 'latin1'));
    const toSign = ['AWS4-HMAC-SHA256', headers['x-amz-date'], scope.join('/'), digest].join('\n');
    const signature = hmac(scope.reduce<string | Buffer>(hmac, `AWS4${key}`), toSign).toString('hex');
    const parts = `Credential=${user}/${scope.join('/')}, SignedHeaders=${names.join(';')}, Signature=${signature}`;
    return { ...headers, authorization: `AWS4-HMAC-SHA256 ${parts}` } as Record<string, string>;
  }
  const { send: raw } = api(url, {}, tls);
  const send = (method: string, target: string, body?: string | Buffer, headers?: Record<string, string>) =>
    raw(method, target, body, sign(method, target, body, headers));
  return {
    url,
    sign,
    /** Sends the headers as they are given. */
    raw,
    send,
    newest: (target: string) => send('GET', target, undefined, { 'x-newest': 'true' }),
    /** As the s3 backend asks for a lock. */
    lock: (target: string, ID: string) =>
      send('PUT', target, JSON.stringify({ ID, Operation: 'OperationTypeApply', Who: `${ID}@lab` }), {
        'if-none-match': '*',
      }),
  };
}

/** A file with a profile for each of these users. */
export function credentialsFile(users: Record<string, { user: string; key: string }> = SWIFT_USERS) {
  const file = join(tempDir(), 'credentials');
  const profiles = Object.entries(users).map(
    ([name, { user, key }]) => `[${name}]\naws_access_key_id = ${user}\naws_secret_access_key = ${key}\n`,
  );
  writeFileSync(file, profiles.join('\n'));
  return file;
}

/** `serve` with the s3 front, which holds the keys of the lab's users. */
export async function startS3Sidecar(upstream: string, args: string[] = [], options: SidecarOptions = {}) {
  const url = `${args.includes('--s3-listen-cert') ? 'https' : 'http'}://127.0.0.1:${await freePort()}`;
  const flags = ['--s3-listen', url, '--s3-upstream', upstream, '--s3-credentials-file', credentialsFile()];
  return Object.assign(await startSidecar([...flags, ...args], options), { url, s3: s3Client(url) });
}
