// A write that outlasts a passing refusal by queueing again.
import { expect, test } from 'vitest';
import { Guard } from '../../../src/guard/guard.ts';
import { manualClock, settled } from './clock.ts';

function world() {
  const limits = { maxQueue: 10, maxWaitMs: 1000, writeTimeoutMs: 500, maxAttempts: 2 };
  const guard = new Guard(limits, manualClock().timer);
  const heard = [];
  const observer = new Proxy({}, { get: (_, event) => () => heard.push(event) });
  const base = { object: { cluster: 'c', kind: 'k', id: 'x' }, policy: 'spec', hangUp: new AbortController().signal };
  const write = (send, again?) => guard.write({ ...base, observer, send, again } as any);
  return { guard, heard, write };
}
const later = () => settled().then(() => true);

test('lets the write behind it go while it pauses', async () => {
  const { write, heard } = world();
  let cured = false;
  const refused = write(async () => ({ status: cured ? 'applied' : 'invalid' }), later);
  const cure = write(async () => ({ status: 'applied', reply: (cured = true) }));
  expect(await Promise.all([refused, cure])).toMatchObject([{ status: 'applied' }, { status: 'applied' }]);
  expect(heard.filter((event) => event === 'finished')).toHaveLength(2);
});

test('is not sent again after a reply that proves nothing', async () => {
  let sends = 0;
  const result = await world().write(async () => ({ status: 'failed', reply: ++sends }), later);
  expect(result).toMatchObject({ status: 'failed', reply: 1 });
});

test("ends with the upstream's last refusal if it gets no further turn", async () => {
  const { guard, write } = world();
  let sends = 0;
  const send = async () => {
    if (++sends === 3) guard.close();
    return { status: 'invalid', reply: sends };
  };
  expect(await write(send, later)).toMatchObject({ status: 'invalid', reply: 3 });
});

test('does not pass off a send with no reply as the refusal before it', async () => {
  let sends = 0;
  const send = async () => (++sends === 1 ? { status: 'invalid' } : Promise.reject(new Error('reset')));
  await expect(world().write(send, later)).rejects.toThrow('reset');
});
