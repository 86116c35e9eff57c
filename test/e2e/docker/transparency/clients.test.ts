// Other clients of the real daemon: dockerode, and ones that speak HTTP in less usual ways.
import { once } from 'node:events';
import Docker from 'dockerode';
import { describe, expect, test } from 'vitest';
import { dial, edit, IMAGE, serviceSpec, touch, unique } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { label, newService, REFUSAL, readDraft, useSwarm } from '../../../lab/docker-writes.ts';
import { CHUNKED, chunk, head, LAST_CHUNK } from './raw.ts';

/** Its streams are duplex, and only their readable side ends. */
async function text(stream) {
  let all = '';
  await once(
    stream.on('data', (bytes) => (all += bytes)),
    'end',
  );
  return all;
}

suite('through the sidecar', ['swarm'], () => {
  const lab = useSwarm();
  const dockerode = (socketPath = lab.sidecar.socket) => new Docker({ socketPath });

  async function running(...Cmd: string[]) {
    const options = { Image: IMAGE, Cmd, OpenStdin: true, StdinOnce: true, HostConfig: { NetworkMode: 'none' } };
    const container = await dockerode().createContainer(options);
    await container.start();
    return container;
  }

  describe('dockerode', () => {
    test('edits a network alias past a moved version, and sees a real conflict in the usual words', async () => {
      const network = await dockerode().createNetwork({ Name: unique('net'), Driver: 'overlay' });
      const spec = serviceSpec(unique('aliased'));
      spec.TaskTemplate.Networks = [{ Target: network.id }];
      const { id } = await dockerode().createService(spec);
      async function prepare(alias: string) {
        const { Spec, Version } = await dockerode().getService(id).inspect();
        Spec.TaskTemplate.Networks[0].Aliases = [alias];
        return (socket: string) =>
          dockerode(socket)
            .getService(id)
            .update({ ...Spec, version: Version.Index });
      }

      const first = await prepare('one');
      await touch(lab.direct, `/services/${id}`);
      await expect(first(lab.swarm.socket)).rejects.toThrow(REFUSAL);
      await first(lab.sidecar.socket);
      const second = await prepare('two');
      const { Spec } = await edit(lab.direct, `/services/${id}`, label('rival'));
      await expect(second(lab.sidecar.socket)).rejects.toMatchObject({
        statusCode: 500,
        message: expect.stringContaining(REFUSAL),
      });
      expect(Spec.TaskTemplate.Networks[0].Aliases).toEqual(['one']);
    });

    test('pipes input into an exec', async () => {
      const exec = await (await running('cat')).exec({ Cmd: ['wc', '-c'], AttachStdin: true, AttachStdout: true });
      const stream = await exec.start({ hijack: true, stdin: true });
      stream.end('twelve bytes');
      expect(await text(stream)).toMatch(/12\n$/);
    });

    test('pipes input into an exec without asking for an upgrade', async () => {
      const exec = await (await running('cat')).exec({ Cmd: ['head', '-n1'], AttachStdin: true, AttachStdout: true });
      const stream = await exec.start({ stdin: true });
      stream.write('a line\n');
      expect(await text(stream)).toContain('a line\n');
    });

    test.each([true, false])('attaches with hijack: %s', async (hijack) => {
      const container = await running('grep', '-m1', '-o', 'needle');
      const stream = await container.attach({ stream: true, stdin: true, stdout: true, hijack });
      stream.write('hay needle hay\n');
      expect(await text(stream)).toMatch(/needle\n$/);
      expect(await container.wait()).toMatchObject({ StatusCode: 0 });
    });
  });

  test('an attach with no Upgrade header carries input and its end', async () => {
    const { id } = await running('wc', '-c');
    const client = await dial(lab.sidecar.host);
    client.write(head(`POST /containers/${id}/attach?stream=1&stdin=1&stdout=1 HTTP/1.1`, 'Host: docker'));
    await client.until('200 OK');
    client.end('twelve bytes');
    expect(await client.all()).toMatch(/12\n$/);
  });

  describe('a write is guarded all the same when it', () => {
    const counted = (body: string) => `Content-Length: ${body.length}\r\n\r\n${body}`;

    test.each([
      [
        'offers h2c',
        (body) => `Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: \r\n${counted(body)}`,
      ],
      ['is chunked', (body) => head(CHUNKED) + chunk(body.slice(0, 5)) + chunk(body.slice(5)) + LAST_CHUNK],
      ['expects a 100', (body) => `Expect: 100-continue\r\n${counted(body)}`],
    ])('%s', async (_how, rest) => {
      const path = await newService(lab.direct);
      const { url, spec } = await readDraft(lab.through, path);
      await touch(lab.direct, path);
      async function send(host: string) {
        const client = await dial(host);
        client.write(`POST ${url} HTTP/1.1\r\nHost: docker\r\n${rest(JSON.stringify(spec))}`);
        return client.until('}\n');
      }
      expect(await send(lab.swarm.host)).toContain(REFUSAL);
      expect(await send(lab.sidecar.host)).toContain('Specgate-Outcome: rebased');
    });
  });
});
