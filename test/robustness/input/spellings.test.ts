// Generated and damaged writes, sent while their object's turn is held. Each also goes straight to the upstream, which
// shows whether it is a write at all. SPELLINGS and SEED in the environment make a longer or another run.
import { expect, test } from 'vitest';
import { onEveryFront } from '../stands/single.ts';
import { seeded } from '../traffic/random.ts';
import { spellGrpc } from './grpc.ts';
import { sendHttp, spellHttp } from './http.ts';

const CASES = Number(process.env.SPELLINGS ?? 200);
const SEED = process.env.SEED ?? '1';

onEveryFront('generated writes', (start, { front, protocol }) => {
  test('none crashes or hangs the sidecar, or escapes its turn', { timeout: 60_000 + CASES * 500 }, async () => {
    const { create, hold, read, send, write, direct, listen, upstream, member, dialect } = await start([
      '--max-wait',
      '1ms',
    ]);
    const object = await create();
    await hold(object);
    const answered = (error: Error) => expect(error.message).not.toContain('in time');
    const escaped = [];
    let writes = 0;

    for (let i = 0, seen = await read(object, direct); i < CASES; i++) {
      const [plain, random] = [seen.write({ a: `case-${i}` }), seeded(`${SEED} ${i}`)];
      const text = protocol === 'http' ? spellHttp(front, plain, object, random) : undefined;
      const call = protocol === 'http' ? undefined : spellGrpc(plain, random);
      const movedVersion = async () => seen.version !== (seen = await read(object, direct)).version;

      await (text ? sendHttp(listen, text) : send(call).catch(answered));
      // On etcd only one shape of Txn takes a turn, and a damaged one may have another.
      if ((await movedVersion()) && (front !== 'etcd' || call.intact))
        escaped.push(text ?? { ...call, body: call.body.toString('hex') });
      await (text ? sendHttp(upstream, text) : direct(call, 30_000).catch(answered));
      if (await movedVersion()) writes++;
      // A write may have left the object in a state that later ones cannot start from.
      if (dialect.verdict(await direct(seen.write({}), 30_000)) === 'applied') seen = await read(object, direct);
    }

    expect(escaped).toEqual([]);
    expect(writes).toBeGreaterThan(CASES / 10);
    expect(member.errors()).toEqual([]);
    expect(dialect.verdict(await write(await create(), { a: 'after' }))).toBe('applied');
  });
});
