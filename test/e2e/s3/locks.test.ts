// The lock rules through the s3 front, on real Swift: each fault directly, and then its absence.
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { defer, type Reply, waitFor } from '../../lab/index.ts';
import { errorCode, type S3Client, s3Client, startS3Sidecar } from '../../lab/s3.ts';
import { suite } from '../../lab/suite.ts';
import { SWIFT, SWIFT_USERS, type Swift, startSwift } from '../../lab/swift.ts';
import { type Recorder, startRecorder } from './recorder.ts';

const lockOf = (state: string) => `${state}.tflock`;
const statuses = (replies: Reply[]) => replies.map(({ status }) => status).sort((a, b) => a - b);
const times = <T>(count: number, make: (i: number) => T) =>
  Promise.all(Array.from({ length: count }, (_, i) => make(i)));

suite('state locks through the s3 front', SWIFT, () => {
  let swift: Swift;
  let direct: S3Client;
  /** Two sidecars that share nothing but Swift. Each has a recorder. */
  let one: S3Client;
  let two: S3Client;
  let recorders: Recorder[];
  let bucket: string;
  let states = 0;
  const newState = (home = bucket) => `/${home}/${++states}.tfstate`;
  beforeAll(async () => {
    swift = await startSwift();
    recorders = await times(2, () => startRecorder(swift.url));
    [{ s3: one }, { s3: two }] = await times(2, (i) => startS3Sidecar(recorders[i].url));
    direct = s3Client(swift.url);
    bucket = await swift.newContainer();
  });

  async function withServerDown<T>(number: number, work: () => Promise<T>) {
    await swift.stopObjectServer(number);
    return work().finally(() => swift.startObjectServer(number));
  }

  async function expectOneWinner(ask = (client: S3Client, lock: string, id: string) => client.lock(lock, id)) {
    const lock = lockOf(newState());
    const replies = await Promise.all([ask(one, lock, 'one'), ask(two, lock, 'two')]);
    expect(statuses(replies)).toEqual([200, 412]);
    expect((await direct.newest(lock)).json.ID).toBe(replies[0].status === 200 ? 'one' : 'two');
  }

  test('a lock gets a 501 directly; through the front it is taken, refused to a rival and released', async () => {
    const lock = lockOf(newState());
    expect(await direct.lock(lock, 'a')).toMatchObject({ status: 501, text: expect.stringContaining('Conditional') });

    expect((await one.lock(lock, 'a')).status).toBe(200);
    const refusal = await two.lock(lock, 'b');
    expect([refusal.status, errorCode(refusal)]).toEqual([412, 'PreconditionFailed']);
    expect((await one.send('DELETE', lock)).status).toBe(204);
    // Terraform now reads the lock that it was refused, and would stop waiting for it at a 404.
    expect((await two.send('GET', lock)).json.ID).toBe('a');
    expect((await two.send('GET', lock)).status).toBe(404);
  });

  test('a body that is no lock gets the answer of Swift itself', async () => {
    const put = (client: S3Client) => client.send('PUT', lockOf(newState()), '{"ID":', { 'if-none-match': '*' });
    expect([errorCode(await put(direct)), errorCode(await put(one))]).toEqual(['NotImplemented', 'NotImplemented']);
  });

  test('a caller who may not write the lock gets the refusal of Swift itself', async () => {
    const reply = await s3Client(one.url, SWIFT_USERS.reader).lock(lockOf(newState()), 'a');
    expect([reply.status, errorCode(reply)]).toEqual([403, 'AccessDenied']);
    expect(errorCode(await one.lock('/no-bucket/a.tflock', 'a'))).toBe('NoSuchBucket');
  });

  test('races across two sidecars have exactly one winner', () => times(8, () => expectOneWinner()));

  test('so they have with an object server down', () => withServerDown(2, () => times(8, () => expectOneWinner())));

  // Swift dates a write by its head. So here the second claim is the newer, but lands after the first could have been
  // read back, and the first sidecar's lock is too late to warn the second. Without the claim's wait, both would win.
  test("so they have when the newer claim's body is late", async () => {
    const claimOf = (head: string) => /^PUT \S*?(\d+\.tfstate)\S*\.claim /.exec(head)?.[1];
    const hasClaimed = (i: number, name: string) => recorders[i].heads.some((head) => claimOf(head) === name);
    const delays = new Map<string, number>();
    defer(() => recorders.forEach((recorder) => (recorder.hooks = {})));
    recorders[0].hooks = {
      beforeBody: (head) => claimOf(head) && waitFor("the rival's claim", () => hasClaimed(1, claimOf(head))),
      // The first PUT of a lock keeps its condition, and is refused.
      beforeHead: (head) => /^PUT \S*\.tflock (?![^]*if-none-match)/i.test(head) && sleep(2000),
    };
    recorders[1].hooks = {
      beforeBody(head) {
        const delayMs = delays.get(claimOf(head));
        return delays.delete(claimOf(head)) && sleep(delayMs);
      },
    };
    const race = (delayMs: number) =>
      expectOneWinner(async (client, lock, id) => {
        const [name] = /\d+\.tfstate/.exec(lock);
        if (client === one) delays.set(name, delayMs);
        else await waitFor('the first claim', () => hasClaimed(0, name));
        return client.lock(lock, id);
      });
    await Promise.all([1000, 1000, 3000, 3000].map(race));
  });

  test('a replica that missed a write or a release misleads a direct read, and no read through the front', async () => {
    const state = newState();
    await direct.send('PUT', state, 'old');
    await direct.send('PUT', lockOf(state), '{"ID":"released"}');
    await withServerDown(1, async () => {
      await direct.send('PUT', state, 'new');
      await direct.send('DELETE', lockOf(state));
    });
    await waitFor('a stale state', async () => (await direct.send('GET', state)).text === 'old');
    await waitFor('a stale lock', async () => (await direct.send('GET', lockOf(state))).status === 200);

    expect(new Set(await times(20, async () => (await one.send('GET', state)).text))).toEqual(new Set(['new']));
    expect(new Set(statuses(await times(20, () => one.send('GET', lockOf(state)))))).toEqual(new Set([404]));
    expect((await one.lock(lockOf(state), 'a')).status).toBe(200);
  });

  test('a released lock comes back in a versioned container, but not through the front', async () => {
    const versioned = await swift.newContainer({ versioned: true });
    const [plain, guarded] = [lockOf(newState(versioned)), lockOf(newState(versioned))];
    for (const _send of [1, 2]) await direct.send('PUT', plain, '{"ID":"a"}');
    await direct.send('DELETE', plain);
    expect((await direct.newest(plain)).status).toBe(200);

    expect((await one.lock(guarded, 'a')).status).toBe(200);
    expect((await one.send('PUT', guarded, '{"ID":"a"}')).status).toBe(200);
    expect((await two.lock(guarded, 'b')).status).toBe(412);
    expect((await one.send('DELETE', guarded)).status).toBe(204);
    expect((await direct.newest(guarded)).status).toBe(404);
  });

  test("claims do not pile up in a bucket with S3's versioning", async () => {
    const versioned = await swift.newContainer();
    const enable = '<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>';
    expect((await one.send('PUT', `/${versioned}?versioning`, enable)).status).toBe(200);
    const lock = lockOf(newState(versioned));
    expect((await one.lock(lock, 'a')).status).toBe(200);
    const { text } = await direct.send('GET', `/${versioned}?prefix=specgate&versions`);
    expect(text.match(/<IsLatest>\w+/g)).toEqual(['<IsLatest>true']);
    expect((await one.send('DELETE', lock)).status).toBe(204);
    expect((await direct.newest(lock)).status).toBe(404);
  });

  test("a former holder can write the state and the lock and delete its successor's, but not through the front", async () => {
    const state = newState();
    const lock = lockOf(state);
    expect((await one.lock(lock, 'former')).status).toBe(200);
    const start = await one.send('POST', `${state}?uploads`);
    const upload = `uploadId=${encodeURIComponent(/<UploadId>(.*?)</.exec(start.text)[1])}`;
    const { etag } = (await one.send('PUT', `${state}?partNumber=1&${upload}`, 'former')).headers;
    const parts = `<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>${etag}</ETag></Part></CompleteMultipartUpload>`;
    await direct.send('PUT', lock, '{"ID":"successor"}');
    await direct.send('PUT', state, 'successor');
    const asFormer = async (client: S3Client) => [
      await client.send('PUT', state, 'former'),
      await client.send('POST', `${state}?${upload}`, parts),
      await client.send('PUT', lock, '{"ID":"former"}'),
      await client.send('DELETE', lock),
    ];

    expect(statuses(await asFormer(one))).toEqual([409, 409, 409, 409]);
    expect([(await direct.newest(state)).text, (await direct.newest(lock)).json.ID]).toEqual([
      'successor',
      'successor',
    ]);
    expect(statuses(await asFormer(direct))).toEqual([200, 200, 200, 204]);
    expect((await direct.newest(state)).text).toBe('former');
  });

  test('a proxy whose clock lags acknowledges a state that it drops; through the front that is a 503', async () => {
    const lagging = await swift.startProxy({ lagSeconds: 120 });
    const { s3: through } = await startS3Sidecar(lagging);
    const state = newState();
    await direct.send('PUT', state, 'old');
    expect((await s3Client(lagging).send('PUT', state, 'new')).status).toBe(200);
    expect((await direct.newest(state)).text).toBe('old');

    expect((await through.lock(lockOf(state), 'a')).status).toBe(200);
    const reply = await through.send('PUT', state, 'new');
    expect([reply.status, errorCode(reply)]).toEqual([503, 'ServiceUnavailable']);
  });

  test('a lock that cannot be read is never granted', async () => {
    const lock = lockOf(newState());
    const reply = await withServerDown(1, () => withServerDown(2, () => one.lock(lock, 'a')));
    expect([reply.status, errorCode(reply)]).toEqual([503, 'ServiceUnavailable']);
    expect((await direct.newest(lock)).status).toBe(404);
  });
});
