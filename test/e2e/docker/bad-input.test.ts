// Writes that are malformed or too large.
import { expect, test } from 'vitest';
import { dial, startDockerSidecar, touch } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { expectRescued, label, NO_FOLLOW, newService, outcome, readDraft, useSwarm } from '../../lab/docker-writes.ts';

const MIB = 2 ** 20;

suite('bad input', ['swarm'], () => {
  const lab = useSwarm(NO_FOLLOW);

  test.each<[string, (write: { url: string; spec: any }) => [string, unknown]]>([
    ['cut-off JSON', ({ url }) => [url, '{"Name":']],
    ['an empty body', ({ url }) => [url, '']],
    ['bytes that are not text', ({ url }) => [url, Buffer.from([0xff, 0xfe, 0, 0x80])]],
    ['null', ({ url }) => [url, 'null']],
    ['a list', ({ url }) => [url, '[]']],
    ['a field of the wrong type', ({ url, spec }) => [url, { ...spec, Labels: 7 }]],
    ['a rename', ({ url, spec }) => [url, { ...spec, Name: 'other' }]],
    ['no version', ({ url, spec }) => [url.split('?')[0], spec]],
    ['a negative version', ({ url, spec }) => [url.replace('=', '=-'), spec]],
    ['a version that is no number', ({ url, spec }) => [`${url}x`, spec]],
    ['a version past 64 bits', ({ url, spec }) => [url + '9'.repeat(20), spec]],
    ['a service that does not exist', ({ spec }) => ['/services/absent/update?version=1', spec]],
    ['a broken escape in the path', ({ spec }) => ['/services/%zz/update?version=1', spec]],
    ['an API version that is too new', ({ url, spec }) => [`/v9.99${url}`, spec]],
  ])("%s gets the upstream's own answer", async (_what, make) => {
    const path = await newService(lab.direct);
    const [url, body] = make(await readDraft(lab.through, path));
    const before = await touch(lab.direct, path);
    const { status, text } = await lab.direct.post(url, body);
    expect(status).toBeGreaterThanOrEqual(400);
    expect(await lab.through.post(url, body)).toMatchObject({ status, text });
    expect(await lab.direct.read(path)).toEqual(before);
  });

  test('a body of 1 MiB is not too large', async () => {
    const path = await newService(lab.direct);
    const write = await readDraft(lab.through, path, label('big', 'x'.repeat(MIB / 2)));
    await touch(lab.direct, path);
    await expectRescued(lab, (api) => api.post(write.url, JSON.stringify(write.spec).padEnd(MIB)));
  });

  test('a body declared past 32 MiB gets a 413 before it is sent', async () => {
    const client = await dial(lab.sidecar.host);
    client.write(
      `POST /services/web/update?version=1 HTTP/1.1\r\nHost: docker\r\nContent-Length: ${32 * MIB + 1}\r\n\r\n`,
    );
    expect(await client.until('}\n')).toMatch(/^HTTP\/1.1 413 [^]*\{"message":".*--max-body/);
  });

  test('a chunked body gets a 413 as it passes --max-body, and the limit itself is allowed', async () => {
    const sidecar = await startDockerSidecar(lab.swarm.host, ['--max-body', '1MiB']);
    const { url, spec } = await readDraft(sidecar.api, await newService(lab.direct));
    const client = await dial(sidecar.host);
    client.write(`POST ${url} HTTP/1.1\r\nHost: docker\r\nTransfer-Encoding: chunked\r\n\r\n`);
    client.write(`${(2 * MIB).toString(16)}\r\n${JSON.stringify(spec).padEnd(MIB + 1)}`);
    expect(await client.until('}\n')).toMatch(/^HTTP\/1.1 413 /);
    expect(outcome(await sidecar.api.post(url, JSON.stringify(spec).padEnd(MIB)))).toBe('200 forwarded');
  });
});
