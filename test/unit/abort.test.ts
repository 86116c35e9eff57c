import { getEventListeners, once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { anyOf, withTimeout } from '../../src/abort.ts';
import { collectGarbage } from '../lab/heap.ts';

const reasonOf = async (signal: AbortSignal) => {
  if (!signal.aborted) await once(signal, 'abort');
  return signal.reason;
};

test.each([
  ['anyOf', (stop: AbortSignal) => reasonOf(anyOf([stop, AbortSignal.timeout(200)]).signal)],
  ['withTimeout', (stop: AbortSignal) => withTimeout(200, [stop], reasonOf)],
])('the timeout of %s fires although garbage is collected meanwhile', async (_name, wait) => {
  const collecting = setInterval(collectGarbage, 50);
  onTestFinished(() => clearInterval(collecting));
  expect(await wait(new AbortController().signal)).toMatchObject({ name: 'TimeoutError' });
});

test("withTimeout passes on its signal's reason, also one that came first", async () => {
  const stop = new AbortController();
  const waiting = withTimeout(60_000, [stop.signal], reasonOf);
  stop.abort('stopping');
  expect([await waiting, await withTimeout(60_000, [stop.signal], reasonOf)]).toEqual(['stopping', 'stopping']);
});

test('withTimeout leaves no listener on its signal when the work fails', async () => {
  const { signal } = new AbortController();
  await expect(withTimeout(60_000, [signal], () => Promise.reject(new Error('refused')))).rejects.toThrow('refused');
  expect(getEventListeners(signal, 'abort')).toEqual([]);
});
