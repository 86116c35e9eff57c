import { expect, test } from 'vitest';
import { api, startScriptedUpstream } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { expectExit, idle, useStacks, withFlags } from './stacks.ts';

suite('a planned deploy behind a gateway that allows no removal of a service', ['swarm', 'docker'], () => {
  const lab = useStacks();

  test('keeps the release, and does not exit 0 while the pruned service runs', async () => {
    const gateway = await startScriptedUpstream(async ({ method, url, body, headers }, response) => {
      if (url.includes('/events') || (method === 'DELETE' && url.includes('/services/')))
        return response.writeHead(403).end('{"message":"not allowed"}');
      const reply = await api(lab.swarm.host).send(method, url, body || undefined, headers);
      response.writeHead(reply.status, reply.headers).end(reply.text);
    });
    const stack = lab.stack();
    await stack.seed({ old: idle('1'), web: idle('1') });
    const env = { DOCKER_HOST: gateway.host };
    const run = await lab.run(['--atomic'], withFlags(stack.command({ web: idle('2') }), '--prune'), { env });
    expect(expectExit(run, 6).stderr).toContain(`not removed: service ${stack.name}_old`);
    expect([await stack.stored(), await stack.statuses()]).toEqual([{ old: '1', web: '2' }, ['deployed']]);
  });
});
