// The guard's queues, its deadline and its ledger.
import { expect, test } from 'vitest';
import { waitFor } from '../../lab/index.ts';
import type { Start } from '../../lab/guarded-cluster/single.ts';
import type { ClientDriver, Seen } from '../../lab/client-drivers/client-driver.ts';
import { BUSY, capped, expectError, expectOthersCarryOn, expectRefusal, NO_REPLY, TIMED_OUT } from './refusal.ts';

export function guard(start: Start, { front, verdict }: ClientDriver) {
  test('a full queue, on a stuck object that blocks no other', async () => {
    const single = await capped(start, ['--max-queue', '3']);
    const object = await single.create();
    const call = (await single.read(object)).write({ b: 'waiting' });
    const letGo = await single.hold(object);
    const answers = [];
    const waiting = Array.from({ length: 5 }, async () =>
      answers.push(await single.send(call, { 'specgate-policy': 'spec' })),
    );
    await waitFor('two refusals', () => answers.length >= 2);
    await expectOthersCarryOn(single);
    expect(answers).toHaveLength(2);
    for (const answer of answers) expectRefusal(single, answer, BUSY, '--max-queue');

    expect(verdict(await letGo())).toBe('applied');
    await Promise.all(waiting);
    expect(answers.slice(2).map(verdict)).toEqual(['conflict', 'conflict', 'conflict']);
  });

  test('a long wait', async () => {
    const single = await capped(start, ['--max-wait', '200ms']);
    const object = await single.create();
    const letGo = await single.hold(object);
    expectRefusal(single, await single.write(object, { b: 'waiting' }), TIMED_OUT, '--max-wait');
    expect(verdict(await letGo())).toBe('applied');
    expect((await single.read(object)).spec).toEqual({ a: 'held' });
  });

  test("a side read that has no room leaves the upstream's own answer", async () => {
    const single = await capped(start, ['--max-buffered', '640KiB', '--max-body', '64KiB', '--follow', 'off']);
    const outcomeAfter = async (rival: string) => {
      const seen = await single.read(await single.create());
      await single.direct(seen.write({ a: rival }), 60_000);
      const answer = await single.send(seen.write({ b: 'stale' }), { 'specgate-policy': 'spec' });
      return [verdict(answer), (answer.trailers ?? answer.headers)['specgate-outcome']];
    };
    expect(await outcomeAfter('x'.repeat(400_000))).toEqual(['conflict', 'unknown-base']);
    expect(await outcomeAfter('x'.repeat(100_000))).toEqual(['conflict', 'conflict']);
  });

  // Nomad checks an index and writes in two steps, so a later write could overtake the one that it has not answered.
  if (front === 'nomad') {
    test('a write that gets no reply keeps its turn past its deadline', async () => {
      const single = await capped(start, ['--write-timeout', '1s', '--max-wait', '3s']);
      const object = await single.create();
      const letGo = await single.hold(object);
      expect(verdict(await single.write(object, { b: 'next' }))).toBe('unsent');
      expectError(single, await letGo(), NO_REPLY, 'may or may not have been applied');
      await waitFor('the next write', async () => verdict(await single.write(object, { b: 'next' })) === 'applied');
    });
  } else {
    test('a write that gets no reply gives up its turn at its deadline', async () => {
      const single = await capped(start, ['--write-timeout', '1s']);
      const object = await single.create();
      const letGo = await single.hold(object);
      // On a loaded machine the next write may miss so short a deadline too.
      await waitFor('the next write', async () => verdict(await single.write(object, { b: 'next' })) === 'applied');
      expectError(single, await letGo(), NO_REPLY, 'may or may not have been applied');
    });
  }

  // etcd keeps its own history.
  if (front === 'etcd') return;

  test('a full ledger forgets its oldest base', async () => {
    const single = await capped(start, ['--follow', 'off']);
    const object = await single.create();
    const readOfEmpty = async () => {
      await single.write(object, { a: 'large' });
      await single.write(object, {});
      const seen = await single.read(object);
      await single.write(object, { a: 'large' });
      return seen;
    };
    const outcome = async (seen: Seen) => {
      await single.write(object, {});
      const answer = await single.send(seen.write({ b: 'stale' }));
      return [verdict(answer), (answer.trailers ?? answer.headers)['specgate-outcome']];
    };
    const oldest = await readOfEmpty();
    // A write's record looks at its base a moment after the reply, which would make the oldest one recent again.
    await waitFor('the records', () => single.sidecar.logs('write').length === 3);
    // Clients' reads have half of the default 24 MiB.
    for (let i = 0; i < 22; i++) await single.write(object, { a: String(i).padEnd(600_000, 'x') });

    expect(await outcome(oldest)).toEqual(['conflict', 'unknown-base']);
    expect(await outcome(await readOfEmpty())).toEqual(['applied', 'rebased']);
    await expectOthersCarryOn(single);
  });
}
