// The size of one body and of all at once, and their depth and width.
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { grpcFrame, waitFor } from '../../lab/index.ts';
import type { Start } from '../../lab/guarded-cluster/single.ts';
import type { ClientDriver } from '../../lab/client-drivers/client-driver.ts';
import { grpcStatus } from '../../lab/client-drivers/transport.ts';
import { BUSY, capped, expectOthersCarryOn, expectRefusal, TOO_LARGE } from './refusal.ts';

const MIB = 2 ** 20;

export function bodies(start: Start, { front, protocol, verdict }: ClientDriver) {
  const isHttp = protocol === 'http';

  test('large bodies, with the default limits', async () => {
    const single = await capped(start);
    const { create, read, send, hold } = single;
    const object = await create();
    const seen = await read(object);
    expectRefusal(single, await send(seen.write({ a: 'x'.repeat(33 * MIB) })), TOO_LARGE, '--max-body');

    const small = seen.write({});
    const bomb = Buffer.concat(Array(1024).fill(gzipSync(Buffer.alloc(MIB))));
    if (isHttp) {
      // Neither daemon unpacks a request, so the sidecar does not either.
      const zipped = { ...small, body: bomb, headers: { ...small.headers, 'content-encoding': 'gzip' } };
      const answer = await send(zipped);
      expect([answer.status, verdict(answer)]).toEqual([400, expect.not.stringMatching(/applied|conflict/)]);
    } else {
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
    // Otherwise they would go upstream when the turn is let go.
    await single.member.killSidecar();
  });

  if (!isHttp) {
    test('deep and wide messages', async () => {
      const single = await capped(start, ['--policy', 'merge']);
      const call = (await single.read(await single.create())).write({ a: 'mine' });
      const plus = (junk: Buffer) => ({ ...call, body: grpcFrame(Buffer.concat([call.body.subarray(5), junk])) });
      // Groups inside groups, and empty entries of field 3: the spec's parts, or the failure branch.
      const deep = plus(Buffer.from('9b06'.repeat(1e5) + '9c06'.repeat(1e5), 'hex'));
      const wide = plus(Buffer.alloc(30 * MIB, '1a00', 'hex'));
      if (front === 'swarmkit') {
        expectRefusal(single, await single.send(deep), TOO_LARGE, '--max-depth');
        expectRefusal(single, await single.send(wide), TOO_LARGE, 'fields');
      } else {
        // Neither is a scoped Txn, so both are etcd's to judge.
        expect((await single.send(deep)).trailers).not.toHaveProperty('specgate-outcome');
        expect(grpcStatus(await single.send(wide))).toEqual(grpcStatus(await single.direct(wide, 60_000)));
      }
      await expectOthersCarryOn(single);
    });
    return;
  }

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
  });
}
