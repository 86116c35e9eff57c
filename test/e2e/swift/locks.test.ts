// Each fault of Swift's locks, first directly and then through the sidecar.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import {
  defer,
  dial,
  SWIFT,
  SWIFT_USERS,
  type Swift,
  startCollector,
  startSwift,
  swiftClient,
  swiftLogin,
  usage,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { beginPut, LOCK, newRun, type Run, runOf, STATE, startSwiftSidecar, startSwiftTap, TAKE } from './helpers.ts';

const CLAIM = `specgate-claims/${LOCK}.claim`;
const times = <T>(count: number, each: () => Promise<T>) => Promise.all(Array.from({ length: count }, each));

suite('state locks on Swift', ['namespace', ...SWIFT], () => {
  let swift: Swift;
  let one: Awaited<ReturnType<typeof startSwiftSidecar>>;
  let two: typeof one;
  beforeAll(async () => {
    swift = await startSwift();
    [one, two] = await times(2, () => startSwiftSidecar(swift.authUrl));
  });

  const stored = (container: string, name = LOCK) => swift.direct.newest(`/${container}/${name}`);
  const holding = async (url: string, container: string) => {
    const run = await newRun(url, container);
    expect((await run.take()).status).toBe(201);
    return run;
  };
  /** Plays a scene at Swift itself and at a sidecar, each in a container of its own. */
  async function bothWays<T>(scene: (url: string, container: string) => Promise<T>, options = {}) {
    const play = async (url: string) => scene(url, await swift.newContainer(options));
    const [direct, through] = await Promise.all([play(swift.url), play(one.url)]);
    return { direct, through };
  }
  async function expectOneWinner(urls: string[]) {
    const container = await swift.newContainer();
    const runs = await Promise.all(urls.map((url) => newRun(url, container)));
    const statuses = (await Promise.all(runs.map((run) => run.take()))).map(({ status }) => status);
    expect(statuses.toSorted((a, b) => a - b)).toEqual([201, ...urls.slice(1).map(() => 412)]);
    expect((await stored(container)).json.ID).toBe(runs[statuses.indexOf(201)].id);
  }

  test('directly, two racers whose bodies are late both win', async () => {
    const container = await swift.newContainer();
    const puts = [];
    for (const { body } of [runOf(swift.direct, container), runOf(swift.direct, container)]) {
      puts.push({ body, ...(await beginPut(swift.direct, `/${container}/${LOCK}`, body.length, TAKE)) });
    }
    const statuses = [];
    for (const { body, outgoing, reply } of puts) {
      outgoing.end(body);
      statuses.push((await reply).statusCode);
    }
    expect(statuses).toEqual([201, 201]);
  });

  test('races across two sidecars have one winner', async () => {
    await times(6, () => expectOneWinner([one.url, two.url, one.url, two.url]));
  });

  test('so do races with an object server down', async () => {
    defer(() => swift.startObjectServer(2));
    await swift.stopObjectServer(2);
    await times(6, () => expectOneWinner([one.url, two.url]));
  });

  test('so do races in which one sidecar’s bodies arrive late', async () => {
    // A second is within the claim's limit. The lock's own body then comes later than a rival needs to take the lock.
    const tap = await startSwiftTap(swift.url, ({ method, url }) => {
      if (method === 'PUT') return sleep(url.endsWith('.claim') ? 1000 : 3000);
    });
    const slow = await startSwiftSidecar(tap.authUrl);
    const afterClaim = async () => {
      const container = await swift.newContainer();
      const [first, second] = [await newRun(slow.url, container), await newRun(two.url, container)];
      const taking = first.take();
      await waitFor('the lock’s head', () => tap.requests.includes(`PUT /v1/AUTH_test/${container}/${LOCK}`), 80_000);
      expect([(await second.take()).status, (await taking).status]).toEqual([412, 201]);
    };
    await Promise.all([times(4, () => expectOneWinner([slow.url, two.url])), afterClaim()]);
  });

  test('a released lock stays released in a versioned container', async () => {
    const releasedAfter = (meanwhile: (holder: Run, rival: Run) => Promise<void>) =>
      bothWays(
        async (url, container) => {
          const holder = await holding(url, container);
          await meanwhile(holder, await newRun(url, container));
          expect((await holder.release()).status).toBe(204);
          return (await stored(container)).status;
        },
        { versioned: true },
      );
    const [afterRival, afterRenewals] = await Promise.all([
      releasedAfter(async (_holder, rival) => expect((await rival.take()).status).toBe(412)),
      releasedAfter(async (holder) => {
        for (let i = 0; i < 3; i++) expect((await holder.renew()).status).toBe(201);
      }),
    ]);
    expect(afterRival).toEqual({ direct: 200, through: 404 });
    expect(afterRenewals).toEqual({ direct: 200, through: 404 });
  });

  test('a lock can be taken after a replica missed its release', async () => {
    const container = await swift.newContainer();
    const holder = await holding(swift.url, container);
    await swift.stopObjectServer(1);
    await holder.release().finally(() => swift.startObjectServer(1));

    const direct = await newRun(swift.url, container);
    expect([(await direct.take()).status, (await direct.read()).status]).toEqual([412, 404]);
    const through = await holding(one.url, container);
    expect((await stored(container)).json.ID).toBe(through.id);
  });

  test('a run that is refused can read why, even if the lock is released at that moment', async () => {
    const reads = await bothWays(async (url, container) => {
      const holder = await holding(swift.url, container);
      const rival = await newRun(url, container);
      expect((await rival.take()).status).toBe(412);
      await holder.release();
      return [(await rival.read()).json?.ID === holder.id, (await rival.read()).status];
    });
    expect(reads).toEqual({ direct: [false, 404], through: [true, 404] });
  });

  test('a former holder cannot renew, write the state or delete the new holder’s lock', async () => {
    const outcomes = await bothWays(async (url, container) => {
      const former = await holding(url, container);
      expect((await former.write('first')).status).toBe(201);
      await swift.direct.ok('DELETE', `/${container}/${LOCK}`);
      const whileFree = [(await former.write('late')).status, (await former.renew()).status];
      await swift.direct.send('DELETE', `/${container}/${LOCK}`);
      // The same user, and so the same token.
      const next = await holding(url, container);
      await next.write('second');
      const whileTaken = [await former.renew(), await former.write('late'), await former.release()];
      return {
        statuses: [...whileFree, ...whileTaken.map(({ status }) => status)],
        state: (await stored(container, STATE)).text,
        stillHeld: (await stored(container)).json?.ID === next.id,
      };
    });
    expect(outcomes.direct).toEqual({ statuses: [201, 201, 201, 201, 204], state: 'late', stillHeld: false });
    expect(outcomes.through).toEqual({ statuses: [409, 409, 409, 409, 409], state: 'second', stillHeld: true });
  });

  test('a write that a lagging proxy drops is not acknowledged', async () => {
    const lagging = await swift.startProxy({ lagSeconds: 120 });
    const sidecar = await startSwiftSidecar(`${lagging}/auth/v1.0`);
    const writeState = async (url: string) => {
      const container = await swift.newContainer();
      await swift.direct.ok('PUT', `/${container}/${STATE}`, 'old');
      const { status } = await (await holding(url, container)).write('new');
      return [status, (await stored(container, STATE)).text];
    };
    const takeLock = async (url: string) => {
      const container = await swift.newContainer();
      await (await holding(swift.url, container)).release();
      const { status } = await (await newRun(url, container)).take();
      return [status, (await stored(container)).status];
    };
    expect(await Promise.all([lagging, sidecar.url].flatMap((url) => [writeState(url), takeLock(url)]))).toEqual([
      [202, 'old'],
      [202, 404],
      [503, 'old'],
      [503, 404],
    ]);
  });

  test('claims leave nothing in an archive, with either kind of versioning', async () => {
    const archived = await swift.newContainer({ versioned: true });
    const versioned = await swift.newContainer();
    await swift.direct.ok('POST', `/${versioned}`, undefined, { 'X-Versions-Enabled': 'true' });
    const race = async (container: string) => {
      const runs = [await newRun(one.url, container), await newRun(two.url, container)];
      await Promise.all(runs.map((run) => run.take()));
    };
    await Promise.all([race(archived), race(versioned)]);
    expect(await swift.direct.ok('GET', `/${archived}-archive?format=json`)).toEqual([]);
    const versions = await swift.direct.ok('GET', `/${versioned}?versions&format=json&prefix=specgate`);
    expect(versions).toMatchObject([{ name: CLAIM, bytes: 0 }]);
  });

  test('if the lock cannot be read, the caller gets a 503 and nothing is written', async () => {
    const container = await swift.newContainer();
    const fault = { on: false };
    const tap = await startSwiftTap(swift.url, ({ method }, response) => {
      if (fault.on && method === 'GET') response.writeHead(500).end();
    });
    const sidecar = await startSwiftSidecar(tap.authUrl);
    const [holder, rival] = [await holding(sidecar.url, container), await newRun(sidecar.url, container)];
    fault.on = true;
    tap.requests.length = 0;
    for (const reply of [await rival.take(), await holder.renew(), await holder.write('x'), await holder.release()]) {
      expect(reply).toMatchObject({ status: 503, headers: { 'content-type': 'text/html; charset=UTF-8' } });
      expect(reply.text).toBe(
        '<html><h1>Service Unavailable</h1><p>specgate: cannot check the state lock: the upstream answered 500; the write was not sent</p></html>',
      );
    }
    expect(tap.requests.filter((line) => !line.startsWith('GET'))).toEqual([]);
  });

  test('bad input gets Swift’s own answer', async () => {
    const answers = await bothWays(async (url, container) => {
      const client = await swiftLogin(url);
      const reader = await swiftLogin(url, SWIFT_USERS.reader);
      const replies = [
        await runOf(swiftClient(client.storageUrl, 'expired'), container).take(),
        await runOf(reader, container).take(),
        await runOf(client, 'no-such-container').take(),
      ];
      for (const [i, body] of ['{"ID":', '', 'null', '{"ID":7}', 'x'.repeat(100_000)].entries()) {
        const path = `/${container}/${i}.lock`;
        replies.push(await client.send('PUT', path, body, TAKE), await client.send('PUT', path, body, TAKE));
        replies.push(await client.send('PUT', path, body), await client.newest(path));
        // A real lock cannot replace it either.
        replies.push({ ...(await client.send('PUT', path, '{"ID":"a"}', TAKE)), text: '' });
        replies.push(await client.send('DELETE', path), await client.send('DELETE', path));
      }
      return replies.map(({ status, text }) => [status, text]);
    });
    expect(answers.through).toEqual(answers.direct);
    expect(answers.direct.slice(0, 10).map(([status]) => status)).toEqual([
      401, 403, 404, 201, 412, 201, 200, 412, 204, 404,
    ]);
  });

  test('every spelling of a lock’s name is guarded, also at a storage URL that was typed by hand', async () => {
    const container = await swift.newContainer();
    const name = `/${container}/env-%C3%A9%20%25/a.lock`;
    await swift.direct.ok('PUT', name, '{"ID":"holder"}');
    const through = await swiftLogin(one.url);
    const byHand = swiftClient(`${one.url}/v1/AUTH_test`, through.token);
    for (const client of [through, byHand]) {
      for (const path of [name, `/${container}%2Fenv-%c3%a9%20%25%2Fa%2Elock`]) {
        expect((await client.send('PUT', path, '{"ID":"rival"}')).status).toBe(409);
        expect((await client.send('PUT', path, '{"ID":"holder"}')).status).toBe(201);
      }
    }
  });

  test('HEAD passes, although Swift sends stray bytes after some of its replies', async () => {
    const answers = await bothWays(async (url, container) => {
      const { storageUrl, token } = await swiftLogin(url);
      const caller = await dial(url);
      const paths = ['', `/${container}`, `/${container}/absent`, '/absent', `/${container}`];
      const heads = paths.map((path, i) => {
        const last = i === paths.length - 1 ? 'Connection: close\r\n' : '';
        return `HEAD ${new URL(storageUrl).pathname}${path} HTTP/1.1\r\nHost: a\r\nX-Auth-Token: ${token}\r\n${last}\r\n`;
      });
      caller.write(heads.join(''));
      const received = await caller.all();
      return { statuses: received.match(/(?<=^HTTP\/1\.1 )\d+/gm), stray: received.includes('\r\n\r\n0\r\n') };
    });
    const statuses = ['204', '204', '404', '404', '204'];
    expect(answers).toEqual({ direct: { statuses, stray: true }, through: { statuses, stray: false } });
  });

  test('a large object passes untouched, whatever its name', async () => {
    const answers = await bothWays(async (url, container) => {
      const client = await swiftLogin(url);
      const segments = ['a', 'b'].map((letter) => ({ path: `/${container}/part-${letter}`, letter }));
      for (const { path, letter } of segments) await client.ok('PUT', path, letter.repeat(2 ** 20));
      const manifest = segments.map(({ path }) => ({ path }));
      await client.ok('PUT', `/${container}/big.lock?multipart-manifest=put`, manifest);
      const { status, headers, text } = await client.newest(`/${container}/big.lock`);
      const range = await client.send('GET', `/${container}/big.lock`, undefined, { Range: 'bytes=1048575-1048576' });
      return [status, headers.etag, headers['x-static-large-object'], text.length, range.status, range.text];
    });
    expect(answers.through).toEqual(answers.direct);
    expect(answers.direct.slice(2)).toEqual(['True', 2 ** 21, 206, 'ab']);
  });

  test('a 200 MB state streams in bounded memory, holds up no renewal, and outlasts a shutdown', async () => {
    const container = await swift.newContainer();
    const sidecar = await startSwiftSidecar(swift.authUrl);
    const run = await holding(sidecar.url, container);
    const before = usage(sidecar.pid).peakMiB;
    const megabyte = Buffer.alloc(1e6, 'state');
    const md5 = createHash('md5');
    const { outgoing, reply } = await beginPut(run.client, `/${container}/${STATE}`, 200e6);
    for (let sent = 1; sent < 200; sent++) {
      md5.update(megabyte);
      if (!outgoing.write(megabyte)) await once(outgoing, 'drain');
    }
    expect((await run.renew()).status).toBe(201);
    expect(usage(sidecar.pid).peakMiB - before).toBeLessThan(64);

    sidecar.child.kill('SIGTERM');
    await sidecar.until('the shutdown to begin', () => sidecar.logs('stopping')[0]);
    // Any other request is cut off after 7 s.
    await sleep(7500);
    outgoing.end(megabyte);
    expect((await reply).statusCode).toBe(201);
    expect(await sidecar.exited).toBe(0);
    const head = await swift.direct.send('HEAD', `/${container}/${STATE}`, undefined, { 'X-Newest': 'true' });
    expect(head.headers.etag).toBe(md5.update(megabyte).digest('hex'));
  }, 180_000);

  test('spans show the claim, the wait and the holder, and no credential', async () => {
    const collector = await startCollector();
    const sidecar = await startSwiftSidecar(swift.authUrl, [], { env: collector.env });
    const container = await swift.newContainer();
    const runs = await times(2, () => newRun(sidecar.url, container));
    const winner = runs[(await Promise.all(runs.map((run) => run.take()))).findIndex(({ status }) => status === 201)];
    const writes = () => collector.spans.filter(({ name }) => name === 'specgate.write');
    await waitFor('both writes', () => writes().length === 2);

    const views = writes().map((write) => {
      const child = (name: string) => collector.children(write).find((span) => span.name === name);
      return { ...write.attributes, ...child('specgate.claim').attributes, waits: child('specgate.wait').links.length };
    });
    const holder = { 'specgate.lock.id': winner.id, 'specgate.lock.holder': 'ci@runner' };
    expect(views).toMatchObject([
      { ...holder, 'specgate.outcome': 'forwarded', 'specgate.claim.result': 'won', waits: 0 },
      { ...holder, 'specgate.outcome': 'conflict', 'specgate.claim.result': 'held', waits: 1 },
    ]);
    const told = sidecar.stderr + Buffer.concat(collector.requests.map(({ body }) => body)).toString('latin1');
    expect(told).not.toContain(winner.client.token);
    expect(told).not.toContain(SWIFT_USERS.tester.key);
  });
});
