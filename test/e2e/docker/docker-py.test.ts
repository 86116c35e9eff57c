// docker-py reads a service again before it updates it, but sends the version that it saw first.
import { realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { NO_FOLLOW, newService, useSwarm } from '../../lab/docker-writes.ts';
import { must, program, startDockerSidecar } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

/** `s` is the service as the client under test read it. `rival` writes directly, and `before_write` takes a hook. */
const PRELUDE = `
import docker, json, sys
host, direct_host, id = sys.argv[1:]
client, direct = (docker.DockerClient(url, version='1.41') for url in (host, direct_host))
s = client.services.get(id)
def rival(**changes):
    now = direct.api.inspect_service(id)
    url = direct.api._url('/services/{0}/update', id)
    direct.api._post_json(url, {**now['Spec'], **changes}, params={'version': now['Version']['Index']}).raise_for_status()
before_write = []
post = client.api._post_json
def post_after_hook(*args, **options):
    if before_write: before_write.pop()()
    return post(*args, **options)
client.api._post_json = post_after_hook
def attempt(write):
    try:
        write()
        print('written')
    except docker.errors.APIError as error:
        print('refused' if 'out of sequence' in str(error) else error)
`;

suite('docker-py', ['swarm', 'docker-py'], () => {
  const lab = useSwarm();

  async function play(host: string, script: string) {
    const path = await newService(lab.direct, { replicas: 1 });
    const env = { PYTHONPATH: dirname(dirname(realpathSync(program('docker-py')))) };
    const args = ['-c', PRELUDE + script, host, lab.swarm.host, path.split('/').at(-1)];
    const said = await must('python3', args, { env });
    const { Spec } = await lab.direct.read(path);
    await lab.direct.ok('DELETE', path);
    return { said: said.trim(), replicas: Spec.Mode.Replicated.Replicas, labels: Spec.Labels };
  }

  describe.each([
    ['spec', []],
    ['merge', NO_FOLLOW],
  ])('under %s %j', (policy, flags) => {
    let through;
    beforeAll(async () => {
      through = (await startDockerSidecar(lab.swarm.host, ['--policy', policy, ...flags])).host;
    });

    test.each([
      ['a scale back to the count that it first saw', 's.scale(0)\nattempt(lambda: s.scale(1))', { replicas: 0 }],
      [
        'a write that would bring back a label that a rival added and removed',
        `rival(Labels={'canary': 'yes'})\nbefore_write.append(lambda: rival(Labels={}))\nattempt(lambda: s.scale(2))`,
        { labels: {} },
      ],
      [
        'that scale on a service that it found in a list',
        's = client.services.list(filters={"id": id})[0]\ns.scale(0)\nattempt(lambda: s.scale(1))',
        { replicas: 0 },
      ],
    ])('%s is refused, as it is directly', async (_what, script, stored) => {
      for (const host of [lab.swarm.host, through]) {
        const { said, ...rest } = await play(host, script);
        expect(said).toBe('refused');
        expect(rest).toEqual({ ...rest, ...stored });
      }
    });

    test('a write after the version alone moved, before and after it read again, is rescued', async () => {
      const script = 'rival()\nbefore_write.append(rival)\nattempt(lambda: s.scale(2))';
      expect(await play(lab.swarm.host, script)).toMatchObject({ said: 'refused', replicas: 1 });
      expect(await play(through, script)).toMatchObject({ said: 'written', replicas: 2 });
    });

    test("a write after a rival's edit that it then read is merged, or else refused", async () => {
      const result = await play(through, `rival(Labels={'team': 'a'})\nattempt(lambda: s.scale(2))`);
      const expected = policy === 'merge' ? { said: 'written', replicas: 2 } : { said: 'refused', replicas: 1 };
      expect(result).toEqual({ ...expected, labels: { team: 'a' } });
    });
  });
});
