// Generated and damaged writes. SPELLINGS and SEED in the environment make a longer or another run.
import { expect, test } from 'vitest';
import { onEveryFront } from '../../lab/guarded-cluster/single.ts';
import { seeded } from '../../lab/random.ts';
import { spellGrpc } from './grpc.ts';
import { sendHttp, spellHttp, spellJson } from './http.ts';

const CASES = Number(process.env.SPELLINGS ?? 200);
const SEED = process.env.SEED ?? '1';
const timeout = 60_000 + CASES * 1000;

/** A reset is an answer too. Only silence is not. */
function answered(error: Error): undefined {
  expect(error.message).not.toContain('in time');
}

onEveryFront('generated writes', (start, { front, protocol }) => {
  // They are sent while the turn is held. Each also goes straight to the upstream, which shows if it is a write at all.
  test('none crashes or hangs the sidecar, or escapes its turn', { timeout }, async () => {
    const { create, hold, read, send, write, direct, listen, upstream, member, driver } = await start([
      '--max-wait',
      '1ms',
    ]);
    const object = await create();
    await hold(object);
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
      if (driver.verdict(await direct(seen.write({}), 30_000)) === 'applied') seen = await read(object, direct);
    }

    expect(escaped).toEqual([]);
    expect(writes).toBeGreaterThan(CASES / 10);
    expect(member.errors()).toEqual([]);
    expect(driver.verdict(await write(await create(), { a: 'after' }))).toBe('applied');
  });

  // A stale write is decoded whole, which one that waits for its turn is not.
  test("none that is stale undoes a rival's edit", { timeout }, async () => {
    const { create, read, send, direct, member, driver } = await start(['--policy', 'merge']);
    const object = await create();
    const outcomes: Record<string, number> = {};
    for (let i = 0; i < CASES / 2; i++) {
      const [seen, random, rival] = [await read(object), seeded(`${SEED} stale ${i}`), `rival-${i}`];
      expect(driver.verdict(await direct(seen.write({ ...seen.spec, rival }), 30_000))).toBe('applied');
      const plain = seen.write({ ...seen.spec, a: `case-${i}` });
      const call = protocol === 'http' ? { ...plain, body: spellJson(plain.body, random) } : spellGrpc(plain, random);

      const answer = await send(call).catch(answered);
      const outcome = (answer?.trailers ?? answer?.headers)?.['specgate-outcome'];
      outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
      if (outcome !== 'merged' && outcome !== 'rebased') continue;
      expect((await read(object, direct)).spec, call.body.toString('latin1')).toMatchObject({ rival });
    }
    expect(outcomes[driver.oneValue ? 'conflict' : 'merged']).toBeGreaterThan(CASES / 20);
    expect(member.errors()).toEqual([]);
  });
});
