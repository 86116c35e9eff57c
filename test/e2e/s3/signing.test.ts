// The s3 front as a signer: whom it signs for, which bytes, and what real Swift then makes of the request.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { gzipSync } from 'node:zlib';
import { beforeAll, expect, test } from 'vitest';
import {
  createAuthority,
  dial,
  endpoint,
  freePort,
  specgate,
  startSidecar,
  tempDir,
  usage,
  waitFor,
} from '../../lab/index.ts';
import { credentialsFile, errorCode, type S3Client, s3Client, sha256, startS3Sidecar } from '../../lab/s3.ts';
import { suite } from '../../lab/suite.ts';
import { SWIFT, SWIFT_USERS, type Swift, startSwift } from '../../lab/swift.ts';
import { s3Env } from '../../lab/terraform.ts';
import { type Recorder, startRecorder } from './recorder.ts';

const CHECKSUMS = {
  sha256: (data: Buffer) => createHash('sha256').update(data).digest('base64'),
  sha1: (data: Buffer) => createHash('sha1').update(data).digest('base64'),
  // A gzip stream ends with the CRC-32 of its data, least byte first, and then the length.
  crc32: (data: Buffer) => Buffer.from(gzipSync(data).subarray(-8, -4)).reverse().toString('base64'),
  crc32c: (data: Buffer) => crc(data, 32, 0x82f63b78n),
  crc64nvme: (data: Buffer) => crc(data, 64, 0x9a6c9329ac4bc9b5n),
};

/** A reflected CRC, worked out bit by bit so that the front's library is not its own judge. */
function crc(data: Buffer, bits: number, polynomial: bigint) {
  const ones = 2n ** BigInt(bits) - 1n;
  let value = ones;
  for (const byte of data) {
    value ^= BigInt(byte);
    for (let bit = 0; bit < 8; bit++) value = value & 1n ? (value >> 1n) ^ polynomial : value >> 1n;
  }
  return Buffer.from((value ^ ones).toString(16).padStart(bits / 4, '0'), 'hex').toString('base64');
}

function awsChunked(data: Buffer, algorithm = 'crc32', checksum = CHECKSUMS[algorithm](data)) {
  const parts = [];
  for (let at = 0; at < data.length; at += 65_536) {
    const chunk = data.subarray(at, at + 65_536);
    parts.push(`${chunk.length.toString(16)}\r\n`, chunk, '\r\n');
  }
  parts.push(`0\r\nx-amz-checksum-${algorithm}:${checksum}\r\n\r\n`);
  const headers = {
    'content-encoding': 'aws-chunked',
    'x-amz-content-sha256': 'STREAMING-UNSIGNED-PAYLOAD-TRAILER',
    'x-amz-decoded-content-length': String(data.length),
    'x-amz-trailer': `x-amz-checksum-${algorithm}`,
  };
  return { body: Buffer.concat(parts.map((part) => Buffer.from(part))), headers };
}

suite('the s3 front', [...SWIFT, 'openssl'], () => {
  let swift: Swift;
  let recorder: Recorder;
  let sidecar: Awaited<ReturnType<typeof startS3Sidecar>>;
  let direct: S3Client;
  let through: S3Client;
  let bucket: string;
  beforeAll(async () => {
    swift = await startSwift();
    recorder = await startRecorder(swift.url);
    sidecar = await startS3Sidecar(recorder.url, ['--s3-domain', 'S3.Internal.']);
    [direct, through] = [s3Client(swift.url), sidecar.s3];
    bucket = await swift.newContainer();
  });

  test('passes objects, metadata, ranges and listings, whatever the key holds', async () => {
    const target = `/${bucket}/env%3A/a%20b%2Bc/%C3%BC%25//x`;
    const meta = { 'x-amz-meta-note': 'two words', 'cache-control': 'no-cache' };
    expect((await through.send('PUT', target, 'hello', meta)).status).toBe(200);
    expect(await direct.newest(target)).toMatchObject({ text: 'hello', headers: meta });
    expect(await through.send('GET', target, undefined, { range: 'bytes=1-2' })).toMatchObject({
      status: 206,
      text: 'el',
    });
    expect((await through.send('HEAD', target)).headers['content-length']).toBe('5');
    const list = `/${bucket}?list-type=2&prefix=env%3A%2Fa%20b`;
    expect((await through.send('GET', list)).text).toBe((await direct.send('GET', list)).text);
    expect((await through.send('GET', list)).text).toContain('<Key>env:/a b+c/ü%//x</Key>');
    expect((await through.send('DELETE', target)).status).toBe(204);
    expect(errorCode(await through.send('GET', target))).toBe('NoSuchKey');
  });

  test("signs with the caller's own key, and so lends no other's rights", async () => {
    await direct.send('PUT', `/${bucket}/private`, 'x');
    expect(errorCode(await s3Client(sidecar.url, SWIFT_USERS.reader).send('GET', `/${bucket}/private`))).toBe(
      'AccessDenied',
    );
    expect(errorCode(await s3Client(sidecar.url, SWIFT_USERS.other).send('GET', `/${bucket}/private`))).toBe(
      'NoSuchBucket',
    );
  });

  test.each(['localhost:1', 's3.internal'])('takes the bucket from a name before %s', async (domain) => {
    const host = { host: `${bucket}.${domain}` };
    expect((await through.send('PUT', '/folder/hosted', domain, host)).status).toBe(200);
    expect((await direct.newest(`/${bucket}/folder/hosted`)).text).toBe(domain);
    expect((await through.send('GET', '/?prefix=folder', undefined, host)).text).toContain('folder/hosted');
  });

  test('refuses a request that its key did not sign, as S3 does, and asks Swift nothing', async () => {
    const target = `/${bucket}/refused`;
    const wrongSecret = { ...SWIFT_USERS.tester, key: 'mistyped' };
    const ownAnswer = await s3Client(swift.url, wrongSecret).send('PUT', target, 'x');
    expect([ownAnswer.status, errorCode(ownAnswer)]).toEqual([403, 'SignatureDoesNotMatch']);

    const good = through.sign('PUT', target, 'x', { 'content-type': 'text/plain' });
    const asked = recorder.heads.length;
    const replies = {
      'wrong secret': await s3Client(sidecar.url, wrongSecret).send('PUT', target, 'x'),
      'wrong secret, on a lock': await s3Client(sidecar.url, wrongSecret).lock(`${target}.tflock`, 'a'),
      'unknown key': await s3Client(sidecar.url, { user: 'nobody', key: 'x' }).send('PUT', target, 'x'),
      'other key': await through.raw('PUT', `${target}2`, 'x', good),
      'other query': await through.raw('PUT', `${target}?acl`, 'x', good),
      'other method': await through.raw('POST', target, 'x', good),
      'other header': await through.raw('PUT', target, 'x', { ...good, 'content-type': 'text/html' }),
      'other hash': await through.raw('PUT', target, 'y', { ...good, 'x-amz-content-sha256': sha256('y') }),
      'unsigned header': await through.raw('PUT', target, 'x', { ...good, 'x-amz-acl': 'public-read' }),
      'no body': await through.raw('PUT', target, '', good),
      'old date': await through.send('PUT', target, 'x', { 'x-amz-date': '20200101T000000Z' }),
      'no date': await through.raw('PUT', target, 'x', { ...good, 'x-amz-date': 'today' }),
      'cut short': await through.raw('PUT', target, 'x', { ...good, authorization: good.authorization.slice(0, 50) }),
      anonymous: await through.raw('GET', target),
    };
    const answers = Object.entries(replies).map(([name, reply]) => `${name}: ${reply.status} ${errorCode(reply)}`);
    expect(answers).toEqual([
      'wrong secret: 403 SignatureDoesNotMatch',
      'wrong secret, on a lock: 403 SignatureDoesNotMatch',
      'unknown key: 403 InvalidAccessKeyId',
      'other key: 403 SignatureDoesNotMatch',
      'other query: 403 SignatureDoesNotMatch',
      'other method: 403 SignatureDoesNotMatch',
      'other header: 403 SignatureDoesNotMatch',
      'other hash: 403 SignatureDoesNotMatch',
      'unsigned header: 403 AccessDenied',
      'no body: 400 XAmzContentSHA256Mismatch',
      'old date: 403 RequestTimeTooSkewed',
      'no date: 403 AccessDenied',
      'cut short: 400 AuthorizationHeaderMalformed',
      'anonymous: 403 AccessDenied',
    ]);
    expect(recorder.heads.slice(asked)).toEqual([]);
    expect((await through.raw('PUT', target, 'x', good)).status).toBe(200);
    expect(recorder.heads.length).toBeGreaterThan(asked);
  });

  test('stores no body but the one that was signed, where Swift stores any that is sent in chunks', async () => {
    const swapped = (client: S3Client, target: string, framing: object) =>
      client.raw('PUT', target, randomBytes(300_000), { ...client.sign('PUT', target, 'signed'), ...framing });
    const inChunks = { 'transfer-encoding': 'chunked' };
    expect((await swapped(direct, `/${bucket}/swapped-directly`, inChunks)).status).toBe(200);

    for (const framing of [inChunks, {}]) {
      expect(errorCode(await swapped(through, `/${bucket}/swapped`, framing))).toBe('XAmzContentSHA256Mismatch');
      expect((await direct.newest(`/${bucket}/swapped`)).status).toBe(404);
    }
  });

  test.each(Object.keys(CHECKSUMS))('decodes an aws-chunked body with a %s, which Swift refuses', async (algorithm) => {
    const data = Buffer.from(randomBytes(100_000).toString('hex'));
    const { body, headers } = awsChunked(data, algorithm);
    const target = `/${bucket}/chunked-${algorithm}`;
    expect((await direct.send('PUT', target, awsChunked(data.subarray(0, 9)).body, headers)).status).toBe(501);

    expect((await through.send('PUT', target, body, headers)).status).toBe(200);
    const stored = await direct.newest(target);
    expect(sha256(stored.text)).toBe(sha256(data));
    expect(stored.headers['content-encoding']).toBeUndefined();
  });

  test('stores nothing of an aws-chunked body that is damaged', async () => {
    const data = randomBytes(200_000);
    const { body, headers } = awsChunked(data);
    const target = `/${bucket}/damaged`;
    const put = async (bytes: Buffer, more = {}) =>
      errorCode(await through.send('PUT', target, bytes, { ...headers, ...more }));
    for (const algorithm of Object.keys(CHECKSUMS)) {
      const wrong = awsChunked(data, algorithm, CHECKSUMS[algorithm](Buffer.from('other data')));
      expect(await put(wrong.body, wrong.headers), algorithm).toBe('BadDigest');
    }
    expect(await put(body.subarray(0, -40))).toBe('IncompleteBody');
    expect(await put(data)).toBe('IncompleteBody');
    expect(await put(body, { 'x-amz-decoded-content-length': '65536' })).toBe('IncompleteBody');
    expect(await put(body, { 'x-amz-decoded-content-length': '200001' })).toBe('IncompleteBody');
    expect(await put(body, { 'x-amz-content-sha256': 'STREAMING-AWS4-HMAC-SHA256-PAYLOAD' })).toBe('NotImplemented');
    expect((await direct.newest(target)).status).toBe(404);
  });

  test('drops the stray bytes that Swift sends after a 404 to HEAD', async () => {
    const target = `/${bucket}/absent`;
    const head = (client: S3Client, more = '') => {
      const lines = Object.entries(client.sign('HEAD', target)).map(([name, value]) => `${name}: ${value}\r\n`);
      return `HEAD ${target} HTTP/1.1\r\n${lines.join('')}${more}\r\n`;
    };
    const afterHeads = async (client: S3Client, count: number) => {
      const connection = await dial(client.url);
      connection.write(head(client).repeat(count - 1) + head(client, 'Connection: close\r\n'));
      return (await connection.all()).replace(/HTTP\/1.1 404 [^]*?\r\n\r\n/g, '.');
    };
    expect(await afterHeads(direct, 2)).toMatch(/^\.[^.]/);
    expect(await afterHeads(through, 20)).toBe('.'.repeat(20));
  });

  test('streams 200 MB up and down in bounded memory', async () => {
    const block = randomBytes(1_000_000);
    const blocks = Array.from({ length: 200 }, () => block);
    const hash = blocks.reduce((sum, each) => sum.update(each), createHash('sha256')).digest('hex');
    const target = `/${bucket}/large.tfstate`;
    const open = (method: string, given = {}) =>
      request({ ...endpoint(sidecar.url), method, path: target, headers: through.sign(method, target, '', given) });
    const before = usage(sidecar.pid).peakMiB;

    const upload = open('PUT', { 'x-amz-content-sha256': hash, 'content-length': '200000000' });
    const [[stored]] = await Promise.all([once(upload, 'response'), pipeline(blocks, upload)]);
    expect(stored.resume().statusCode).toBe(200);
    const [download] = await once(open('GET').end(), 'response');
    const received = createHash('sha256');
    for await (const chunk of download) received.update(chunk);
    expect(received.digest('hex')).toBe(hash);
    console.log(`peak memory: ${before} MiB before, ${usage(sidecar.pid).peakMiB} MiB after`);
    expect(usage(sidecar.pid).peakMiB - before).toBeLessThan(64);
  }, 180_000);

  test('reaches an https upstream that AWS_ENDPOINT_URL_S3 and AWS_CA_BUNDLE name, and no untrusted one', async () => {
    const authority = await createAuthority();
    const { cert, key } = await authority.issue('/CN=gateway');
    const gateway = await startS3Sidecar(swift.url, ['--s3-listen-cert', cert, '--s3-listen-key', key]);
    const listBuckets = async (env: object) => {
      const url = `http://127.0.0.1:${await freePort()}`;
      await startSidecar(['--s3-listen', url], { env: { HOME: tempDir(), ...s3Env(gateway.url), ...env } });
      return s3Client(url).send('GET', '/');
    };
    const [trusted, untrusted] = await Promise.all([{ AWS_CA_BUNDLE: authority.ca }, {}].map(listBuckets));
    expect(trusted.text).toContain(`<Name>${bucket}</Name>`);
    expect([untrusted.status, errorCode(untrusted)]).toEqual([502, 'InternalError']);
  });

  test('follows a credentials file as keys are added and withdrawn', async () => {
    const file = credentialsFile({ old: SWIFT_USERS.tester });
    const { url, s3 } = await startS3Sidecar(swift.url, ['--s3-credentials-file', file]);
    const other = s3Client(url, SWIFT_USERS.other);
    expect(errorCode(await other.send('GET', '/'))).toBe('InvalidAccessKeyId');
    writeFileSync(
      file,
      '\uFEFF# rotated\r\n[new]\r\nAWS_ACCESS_KEY_ID=other:tester\r\naws_secret_access_key = "testing2" \r\n',
    );
    await waitFor('the new key', async () => (await other.send('GET', '/')).status === 200);
    expect(errorCode(await s3.send('GET', '/'))).toBe('InvalidAccessKeyId');
  });

  const noKeys = () => ({ HOME: tempDir(), AWS_EC2_METADATA_DISABLED: 'true' });

  test('does not start without a key, and says where one goes', async () => {
    const start = (...more: string[]) =>
      specgate(['run', '--s3-upstream', swift.url, ...more, '--', 'true'], { env: noKeys() });
    expect(await start()).toMatchObject({ code: 2, stderr: expect.stringContaining('Set AWS_ACCESS_KEY_ID') });
    const file = join(tempDir(), 'keys');
    expect((await start('--s3-credentials-file', file)).stderr).toContain('no such file');
    writeFileSync(file, 'AWS_SECRET_ACCESS_KEY=hush\n');
    const { code, stderr } = await start('--s3-credentials-file', file);
    expect([code, stderr.includes('[profile]'), stderr.includes('hush')]).toEqual([2, true, false]);
    writeFileSync(file, '[ci]\naws_access_key_id = a\n');
    expect((await start('--s3-credentials-file', file)).stderr).toContain('"ci" has no aws_secret_access_key');
  });

  test('doctor checks each key, and says that this Swift needs the front', async () => {
    const doctor = (env: object, ...more: string[]) =>
      specgate(['doctor', '--s3-upstream', swift.url, ...more], { env: { ...noKeys(), ...env } });
    const usual = await doctor({
      AWS_ACCESS_KEY_ID: 'test:tester',
      AWS_SECRET_ACCESS_KEY: 'testing',
      AWS_REGION: 'gra',
    });
    expect(usual.stdout).toMatch(/ok +the key in AWS_ACCESS_KEY_ID is accepted\n +ok .*501.*needs this front/);
    expect(usual.code).toBe(0);

    const file = credentialsFile({ good: SWIFT_USERS.other, stale: { user: 'test:tester', key: 'withdrawn' } });
    const mixed = await doctor({}, '--s3-credentials-file', file);
    expect(mixed.stdout).toMatch(
      /ok +the key of profile good is accepted\n +fail +the key of profile stale is refused/,
    );
    expect([mixed.code, mixed.stdout.includes('withdrawn')]).toEqual([1, false]);
  });
});
