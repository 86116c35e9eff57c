// Slow senders, many connections, and many requests on one.
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { defer, dial, rawGrpc } from '../../lab/index.ts';
import type { Start } from '../../lab/guarded-cluster/single.ts';
import type { ClientDriver } from '../../lab/client-drivers/client-driver.ts';
import { grpcSession, transport } from '../../lab/client-drivers/transport.ts';
import { BUSY, capped, expectOthersCarryOn, expectRefusal } from './refusal.ts';

export function connections(start: Start, { protocol }: ClientDriver) {
  const isHttp = protocol === 'http';

  test('slow senders', async () => {
    const single = await capped(start, ['--read-timeout', '2s']);
    const { method, path, body } = (await single.read(await single.create())).write({ a: 'slow' });
    const silent = await dial(single.listen);
    const slow: any = await (isHttp ? dial(single.listen) : rawGrpc(single.listen, { tls: protocol === 'grpcs' }));
    const call = isHttp ? undefined : slow.open(path);
    if (isHttp) slow.write(`${method} ${path} HTTP/1.1\r\nHost: lab\r\nContent-Length: ${body.length}\r\n\r\n{`);
    else call.stream.write(body.subarray(0, 8));
    await expectOthersCarryOn(single);
    if (isHttp) expect(await slow.until('--read-timeout')).toMatch(/^HTTP\/1.1 408/);
    else expect(await call.result).toMatchObject({ code: 4, details: expect.stringContaining('--read-timeout') });
    await silent.all();
  });

  test('as many connections as the default allows, each in the middle of a write', async () => {
    const single = await capped(start, ['--read-timeout', '5m']);
    const object = await single.create();
    const { method, path, body } = (await single.read(object)).write({ a: 'slow' });
    const greetings = [];
    // That read has taken the first connection, and keeps it.
    for (let open = 1; open < 4096; open++) {
      if (isHttp) {
        const wire = await dial(single.listen);
        wire.write(`${method} ${path} HTTP/1.1\r\nHost: lab\r\nContent-Length: ${body.length}\r\n\r\n{`);
      } else {
        const session = grpcSession(single.listen, false);
        defer(() => session.destroy());
        const stream = session.request({ ':method': method, ':path': path, 'content-type': 'application/grpc' });
        stream.on('error', () => {}).write(body.subarray(0, 8));
        greetings.push(once(session, 'remoteSettings'));
      }
    }
    await Promise.all(greetings);
    const answer = await transport(protocol, single.listen)(single.driver.read(object), 60_000);
    expectRefusal(single, answer, BUSY, '--max-connections');
    await expectOthersCarryOn(single);
  });

  if (!isHttp) return;

  test('requests sent ahead on one connection go upstream one at a time, in order', async () => {
    const single = await capped(start, ['--follow', 'off']);
    const object = await single.create();
    const write = (await single.read(object)).write({ a: 'first' });
    const read = single.driver.read(object);
    const text = ({ method, path, body = '' as any }, more = '') =>
      `${method} ${path} HTTP/1.1\r\nHost: lab\r\n${more}Content-Length: ${body.length}\r\n\r\n${body}`;
    const { tap } = single.member.front(single.driver);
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
}
