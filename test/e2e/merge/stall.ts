// A relay before the real daemon that can hold one write, so that a test decides what queues up behind it.
import { buffer } from 'node:stream/consumers';
import { Readable } from 'node:stream';
import { api, freePort, waitFor } from '../../lab/index.ts';
import { gate } from './race.ts';

export async function stallable(daemon: string) {
  let stall: Promise<void> | undefined;
  const writes = [];
  const host = await gate(daemon, async (incoming) => {
    const body = await buffer(incoming);
    writes.push(JSON.parse(body.toString()));
    await stall;
    return Readable.from([body]);
  });
  const admin = `http://127.0.0.1:${await freePort()}`;
  const depth = async () => Number(/^specgate_queue_depth\S* (\d+)/m.exec((await api(admin).get('/metrics')).text)[1]);

  async function behind(first: () => Promise<any>, rest: (() => Promise<any>)[]) {
    let release: () => void;
    stall = new Promise((resolve) => (release = resolve));
    writes.length = 0;
    const replies = [first()];
    await waitFor('the first write', () => writes.length === 1);
    for (const write of rest) {
      replies.push(write());
      await waitFor('the write to queue', async () => (await depth()) === replies.length - 1);
    }
    release();
    return (await Promise.all(replies)).slice(1);
  }
  return { host, admin, writes, behind };
}
