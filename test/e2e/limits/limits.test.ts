// Each limit on each front, against the real upstream and under a memory cap. A pair is an HTTP status and a gRPC code.
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { dial, grpcFrame, rawGrpc, usage, waitFor } from '../../lab/index.ts';
import { onEveryFront } from '../../robustness/stands/single.ts';
import { transport } from '../../robustness/traffic/transport.ts';
import { CAP_MIB, capped, expectOthersCarryOn, expectRefusal } from './refusal.ts';

const MIB = 2 ** 20;
const [TOO_LARGE, BUSY, TIMED_OUT] = [
  [413, 8],
  [503, 8],
  [503, 14],
];

onEveryFront('limits', (start, { protocol, verdict }) => {
  const isHttp = protocol === 'http';

  test('large bodies, with the default limits', async () => {
    const single = await capped(start);
    const { create, read, send, hold, sidecar } = single;
    const object = await create();
    const seen = await read(object);
    expectRefusal(single, await send(seen.write({ a: 'x'.repeat(33 * MIB) })), TOO_LARGE, '--max-body');

    const small = seen.write({});
    if (!isHttp) {
      const bomb = Buffer.concat(Array(1024).fill(gzipSync(Buffer.alloc(MIB))));
      const answer = await send({ ...small, body: grpcFrame(bomb, 1) }, { 'grpc-encoding': 'gzip' });
      expectRefusal(single, answer, TOO_LARGE, '--max-body');
    }

    // More than the cap in all. Those that fit stay in memory, behind the write that holds the turn.
    await hold(object);
    const large = seen.write({ a: 'x'.repeat(30 * MIB) });
    const refused = [];
    for (let i = 0; i < 20; i++)
      send(large).then(
        (answer) => refused.push(answer),
        () => {},
      );
    await waitFor('all but three to be refused', () => refused.length >= 17, 80_000);
    for (const answer of refused) expectRefusal(single, answer, BUSY, '--max-buffered');
    await expectOthersCarryOn(single);
    expect(usage(sidecar.pid).peakMiB).toBeLessThan(CAP_MIB);
    // Otherwise they would go upstream when the turn is let go.
    await single.member.killSidecar();
  });

  test('a full queue and a long wait, on a stuck object that blocks no other', async () => {
    const single = await capped(start, ['--max-queue', '3', '--max-wait', '1s']);
    const object = await single.create();
    const call = (await single.read(object)).write({ b: 'waiting' });
    const letGo = await single.hold(object);
    const answers = [];
    const waiting = Array.from({ length: 5 }, async () => answers.push(await single.send(call)));
    await expectOthersCarryOn(single);
    await Promise.all(waiting);

    for (const answer of answers.slice(0, 2)) expectRefusal(single, answer, BUSY, '--max-queue');
    for (const answer of answers.slice(2)) expectRefusal(single, answer, TIMED_OUT, '--max-wait');
    expect(verdict(await letGo())).toBe('applied');
    expect((await single.read(object)).spec).toEqual({ a: 'held' });
  });

  test('a write that gets no reply gives up its turn at its deadline', async () => {
    const single = await capped(start, ['--write-timeout', '1s']);
    const object = await single.create();
    await single.hold(object);
    expect(verdict(await single.write(object, { b: 'next' }))).toBe('applied');
  });

  test('slow senders, and then too many connections', async () => {
    const single = await capped(start, ['--read-timeout', '1s', '--max-connections', '20']);
    const object = await single.create();
    const { method, path, body } = (await single.read(object)).write({ a: 'slow' });
    const connect = async () => (isHttp ? dial(single.listen) : rawGrpc(single.listen, { tls: protocol === 'grpcs' }));

    const silent = await dial(single.listen);
    const slow: any = await connect();
    const call = isHttp ? undefined : slow.open(path);
    if (isHttp) slow.write(`${method} ${path} HTTP/1.1\r\nHost: lab\r\nContent-Length: ${body.length}\r\n\r\n{`);
    else call.stream.write(body.subarray(0, 8));
    await expectOthersCarryOn(single);
    if (isHttp) expect(await slow.until('--read-timeout')).toMatch(/^HTTP\/1.1 408/);
    else expect(await call.result).toMatchObject({ code: 4, details: expect.stringContaining('--read-timeout') });
    await silent.all();

    // A connection that has made a request may stay idle for as long as it likes.
    const request = single.dialect.read(object);
    const answers = [];
    for (let i = 0; i < 25; i++) answers.push(await transport(protocol, single.listen)(request, 30_000));
    expectRefusal(single, answers.at(-1), BUSY, '--max-connections');
    await expectOthersCarryOn(single);
  });

  if (!isHttp) return;

  test('deep and wide bodies', async () => {
    const single = await capped(start, ['--policy', 'merge']);
    const object = await single.create();
    const call = (await single.read(object)).write({ a: 'mine' });
    // The write is stale, so that a merge has to decode it.
    await single.write(object, { b: 'rival' });
    const withJunk = (junk: string) => ({
      ...call,
      body: Buffer.from(`{"Junk":${junk},${call.body.toString().slice(1)}`),
    });

    expectRefusal(single, await single.send(withJunk('['.repeat(1e5) + ']'.repeat(1e5))), [400], '--max-depth');
    expectRefusal(single, await single.send(withJunk(`[${'{},'.repeat(10 * MIB)}0]`)), TOO_LARGE, '250000 values');
    const widest = JSON.stringify(Array.from({ length: 124_000 }, (_, i) => ({ [`k${i}`]: 'x'.repeat(230) })));
    expect(verdict(await single.send(withJunk(widest)))).toBe('applied');
    await expectOthersCarryOn(single);
    expect(usage(single.sidecar.pid).peakMiB).toBeLessThan(CAP_MIB);
  });

  test('requests sent ahead on one connection go upstream one at a time, in order', async () => {
    const single = await capped(start, ['--follow', 'off']);
    const object = await single.create();
    const write = (await single.read(object)).write({ a: 'first' });
    const read = single.dialect.read(object);
    const text = ({ method, path, body = '' as any }, more = '') =>
      `${method} ${path} HTTP/1.1\r\nHost: lab\r\n${more}Content-Length: ${body.length}\r\n\r\n${body}`;
    const { tap } = single.member.front(single.dialect);
    let most = 0;
    tap.hooks.before = () => (most = Math.max(most, tap.inFlight));

    const wire = await dial(single.listen);
    wire.write(text(write) + text(read).repeat(99) + text(read, 'Connection: close\r\n'));
    expect((await wire.all()).match(/"a":"first"/g)).toHaveLength(100);
    expect(most).toBe(1);

    await single.hold(object);
    const flood = await dial(single.listen);
    flood.write(text(write) + text(read).repeat(300));
    expect(await flood.all()).toBe('');
    await expectOthersCarryOn(single);
  });
});
