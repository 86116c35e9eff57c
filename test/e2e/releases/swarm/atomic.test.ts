// `run --atomic` on Swarm: a deploy that fails leaves the previous release running.
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect } from 'vitest';
import {
  type Collector,
  type Control,
  control,
  edit,
  IMAGE,
  program,
  startCollector,
  startScriptedUpstream,
  waitFor,
} from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { CRASH, CRASH_ERROR, crashing, ended, type Stack, service, shell, useStacks } from './stacks.ts';

suite('run --atomic on Swarm', ['swarm', 'docker', 'docker-29'], () => {
  const lab = useStacks();
  const { scenario } = lab;
  const atomic = (stack: Stack, ...commands: (string | string[])[]) =>
    ['run', '--atomic', '--lock', stack.name, '--'].concat(shell(...commands));
  /** What becomes of the next request whose method, path and body match. */
  const faults = new Map<RegExp, 'lose the reply' | 'refuse' | (() => Promise<unknown>)>();
  let faulty: string;
  let collector: Collector;
  let grpc: Control;

  beforeAll(async () => {
    collector = await startCollector();
    grpc = control(`unix://${lab.swarm.controlSocket}`);
    const gateway = await startScriptedUpstream(async ({ method, url, body, headers }, response) => {
      const [pattern, fault] = [...faults].find(([each]) => each.test(`${method} ${url} ${body}`)) ?? [];
      faults.delete(pattern);
      if (fault === 'refuse' || url.startsWith('/events')) return response.writeHead(502).end('{"message":"not now"}');
      if (typeof fault === 'function') await fault();
      const reply = await lab.swarm.api.send(method, url, body || undefined, headers);
      return fault === 'lose the reply'
        ? response.destroy()
        : response.writeHead(reply.status, reply.headers).end(reply.text);
    });
    faulty = gateway.host;
  });

  scenario('puts every service back when the last one crashes, in one trace', async (stack) => {
    const previous = { a: service('1'), b: service('1'), same: service('1'), z: service('1') };
    await stack.seed(previous);
    const before = await stack.services();
    const command = stack.command({
      ...previous,
      a: service('2'),
      b: service('2'),
      new: service('2'),
      z: crashing('2'),
    });
    const { code, stderr } = await lab.run(['--atomic'], command, { env: collector.env });

    expect(await stack.running(), stderr).toEqual({ a: ['1'], b: ['1'], same: ['1'], z: ['1'] });
    const specs = (services: any[]) => Object.fromEntries(services.map(({ ID, Spec }) => [ID, Spec]));
    expect(specs(await stack.services())).toEqual(specs(before));
    expect(stderr.replaceAll(stack.name, 'shop').split('\n').slice(-7)).toEqual([
      'specgate: the deploy failed: a rollout failed. It was undone',
      expect.stringMatching(
        /^specgate: {3}failed: service shop_z: paused: .*exit \(7\), \d times \(task \w+ on manager\)$/,
      ),
      expect.stringMatching(/^specgate: {5}see: docker service logs \w{12}$/),
      'specgate:   put back: shop_a, shop_b, shop_z',
      'specgate:   removed, as the command had created it: shop_new',
      'specgate:   this was revision 1 of "shop"; no earlier release is stored',
      '',
    ]);
    expect(code).toBe(3);

    const [root, ...otherRoots] = collector.spans.filter(({ parentSpanId }) => !parentSpanId);
    expect({ name: root.name, otherRoots }).toEqual({ name: 'specgate.run', otherRoots: [] });
    const ids = new Set(collector.spans.map(({ spanId }) => spanId));
    expect(collector.spans.filter((span) => span !== root && !ids.has(span.parentSpanId))).toEqual([]);
    const under = (parent, name: string) => collector.children(parent).filter((span) => span.name === name);
    const [undo] = under(root, 'specgate.undo');
    const counts = (parent, ...names: string[]) => names.map((name) => under(parent, name).length);
    expect(counts(root, 'specgate.lock', 'POST /services/{id}/update', 'specgate.rollout')).toEqual([1, 4, 5]);
    expect(counts(undo, 'specgate.write', 'specgate.rollout')).toEqual([4, 3]);
  });

  scenario('does not write a service that Swarm has rolled back', async (stack) => {
    await stack.seed({ a: service('1'), z: service('1') });
    const command = stack.command({ a: service('2'), z: crashing('2', { failure_action: 'rollback' }) }, 'docker-29');
    const { code, stderr } = await lab.run(['--atomic'], command);
    expect(await stack.running(), stderr).toEqual({ a: ['1'], z: ['1'] });
    expect(stderr).toContain(`rolled back by the cluster: ${stack.name}_z\n`);
    expect(code).toBe(3);
    // Any write would have left a previous spec.
    expect((await stack.inspect('z')).PreviousSpec).toBeUndefined();
  });

  scenario('undoes rollouts that are under way, or are failing at that moment', async (stack) => {
    await stack.seed({ a: service('1'), b: service('1'), c: service('1'), held: service('1') });
    const failing = crashing('2', { failure_action: 'rollback' });
    const held = service('2', { deploy: { placement: { constraints: ['node.labels.disk==ssd'] } } });
    const { code, stderr } = await lab.run(
      ['--atomic'],
      stack.command({ a: failing, b: failing, c: crashing('2'), held }),
    );
    expect(await stack.running(), stderr).toEqual({ a: ['1'], b: ['1'], c: ['1'], held: ['1'] });
    expect(code, stderr).toBe(3);
  });

  scenario('undoes a script that is stopped halfway, through all its writes to one service', async (stack) => {
    await stack.seed({ a: service('1'), b: service('1') });
    const { Spec } = await stack.inspect('a');
    const again = `docker service update -d --force --replicas 2 ${stack.name}_a`;
    const rest = stack.command({ b: service('2') });
    const run = lab.start(atomic(stack, stack.command({ a: service('2') }), again, 'echo halfway', 'read _', rest), {
      input: undefined,
    });
    await run.until('halfway', () => run.stdout.includes('halfway'), 80_000);
    await waitFor('the new release to run', async () => (await stack.running()).a.includes('2'), 80_000);
    run.child.kill('SIGTERM');

    const { code, stderr } = await ended(run);
    expect(await stack.running(), stderr).toEqual({ a: ['1'], b: ['1'] });
    expect((await stack.inspect('a')).Spec).toEqual(Spec);
    expect(stderr).toContain('the deploy failed: it was stopped by SIGTERM. It was undone');
    expect(code).toBe(143);
  });

  scenario("keeps another's later edit, and leaves a service whose edit collides", async (stack) => {
    await stack.seed({ a: service('1'), b: service('1') });
    const command = stack.command({ a: service('2'), b: service('2'), new: service('2', { deploy: { replicas: 0 } }) });
    const run = lab.start(atomic(stack, command, 'echo written', 'read _'), { input: undefined });
    await run.until('the writes', () => run.stdout.includes('written'), 80_000);
    const rival = (part: string, change) => edit(lab.swarm.api, `/services/${stack.name}_${part}`, change);
    await rival('a', (spec) => Object.assign(spec, { Mode: { Replicated: { Replicas: 2 } } }));
    await rival('b', (spec) => (spec.TaskTemplate.ContainerSpec.Env = ['RELEASE=hotfix']));
    await rival('new', (spec) => (spec.Labels.team = 'theirs'));
    run.child.stdin.end();

    const { code, stderr } = await ended(run);
    expect((await stack.running()).a, stderr).toEqual(['1', '1']);
    expect(await stack.stored()).toEqual({ a: '1', b: 'hotfix', new: '2' });
    expect(stderr).toContain('_b: another writer has since changed TaskTemplate.ContainerSpec.Env.RELEASE');
    expect(stderr).toContain('_new: another writer has changed it since the command created it');
    expect(stderr).not.toContain('hotfix');
    expect(code).toBe(4);
  });

  scenario('prunes nothing when the deploy fails, and is not pruned itself', async (stack) => {
    await stack.seed({ a: service('1'), old: service('1') });
    const { code, stderr } = await lab.run(['--atomic'], [...stack.command({ a: crashing('2') }), '--prune']);
    expect(await stack.running(), stderr).toEqual({ a: ['1'], old: ['1'] });
    expect(code).toBe(3);
    const removal = await lab.specgate(atomic(stack, `docker stack rm ${stack.name}`));
    expect(removal).toMatchObject({ code: 0, stderr: expect.stringContaining(`removed: ${stack.name}_a`) });
  });

  scenario('undoes writes whose replies were lost, also when the reply to the undo is', async (stack) => {
    await stack.seed({ a: service('1') });
    const { ID } = await stack.inspect('a');
    faults.set(new RegExp(`^POST \\S+/services/create.*${stack.name}_new`), 'lose the reply');
    faults.set(new RegExp(`^POST /v\\S+/${ID}/update`), 'lose the reply');
    faults.set(new RegExp(`^POST /services/${ID}/update`), 'lose the reply');
    const script = atomic(stack, 'set +e', stack.command({ new: service('2') }), stack.command({ a: service('2') }));
    const { code, stderr } = await lab.specgate(script, { env: { DOCKER_HOST: faulty } });
    expect(stderr.match(/may or may not have been applied/g), stderr).toHaveLength(3);
    expect(await stack.running()).toEqual({ a: ['1'] });
    expect(stderr).toContain('It was undone');
    expect(code).toBe(1);
  });

  scenario('undoes a write that lands after its command was killed', async (stack) => {
    await stack.seed({ a: service('1') });
    const { ID } = await stack.inspect('a');
    faults.set(new RegExp(`^POST /v\\S+/${ID}/update`), async () => {
      const pid = Number(await run.until('its id', () => /^\d+/.exec(run.stdout)?.[0]));
      process.kill(pid, 'SIGKILL');
      await waitFor('the command to be gone', () => !existsSync(`/proc/${pid}`));
    });
    const script = atomic(stack, 'echo $$', ['exec', ...stack.command({ a: service('2') })]);
    const run = lab.start(script, { env: { DOCKER_HOST: faulty } });
    const { code, stderr } = await ended(run);
    expect(await stack.running(), stderr).toEqual({ a: ['1'] });
    expect(stderr).toContain(`put back: ${stack.name}_a`);
    expect(code).toBe(137);
  });

  scenario('waits for a service whose update was acknowledged unsent, and has nothing to undo', async (stack) => {
    await stack.seed({ a: service('1') });
    const { ID } = await stack.inspect('a');
    const command = stack.command({ a: crashing('2') });
    faults.set(new RegExp(`^POST /v\\S+/${ID}/update`), () => lab.docker(...command.slice(1)));
    const { code, stderr } = await lab.run(['--atomic', '--policy=merge'], command, { env: { DOCKER_HOST: faulty } });
    expect(stderr).toContain(`failed: service ${stack.name}_a: paused: ${CRASH_ERROR}`);
    expect(stderr).toContain('There was nothing to put back');
    expect({ code, stored: await stack.stored() }).toEqual({ code: 3, stored: { a: '2' } });
  });

  scenario(
    "does not take another's edit for its own, when that follows a write that changed nothing",
    async (stack) => {
      const idle = { a: service('1', { deploy: { replicas: 0 } }) };
      await stack.seed(idle);
      const { ID } = await stack.inspect('a');
      const rival = () => edit(lab.swarm.api, `/services/${ID}`, (spec) => (spec.Labels.team = 'theirs'));
      faults.set(new RegExp(`^POST /v\\S+/${ID}/update`), async () =>
        faults.set(new RegExp(`^GET /services\\S*${ID}`), rival),
      );
      const result = await lab.specgate(atomic(stack, stack.command(idle), 'exit 9'), { env: { DOCKER_HOST: faulty } });
      expect(result).toMatchObject({ code: 9, stderr: expect.stringContaining('There was nothing to put back') });
      expect((await stack.inspect('a')).Spec.Labels.team).toBe('theirs');
    },
  );

  scenario('recognises a lock whose grant was lost on the way back', async (stack) => {
    faults.set(new RegExp(`^POST /configs/create.*"${stack.name}"`), 'lose the reply');
    const result = await lab.specgate(atomic(stack, 'docker service ls > /dev/null', 'echo started'), {
      env: { DOCKER_HOST: faulty },
    });
    expect(result).toMatchObject({
      code: 0,
      stdout: 'started\n',
      stderr: expect.stringContaining('lost the connection'),
    });
    expect(result.stderr).not.toContain('held by');
  });

  scenario('runs no job again, whether it was changed or not', async (stack) => {
    const job = (tag: string, command = ['true']) => ({
      ...service(tag, { command }),
      deploy: { mode: 'replicated-job', restart_policy: { condition: 'none' } },
    });
    const deploy = (parts) => lab.run(['--atomic'], stack.command(parts, 'docker-29'));
    expect(await deploy({ migrate: job('1'), same: job('1') })).toMatchObject({ code: 0 });
    const { code, stderr } = await deploy({ migrate: job('2', CRASH), same: job('1') });
    expect({ code, stored: await stack.stored() }, stderr).toEqual({ code: 3, stored: { migrate: '2', same: '1' } });
    const runs = async (part: string) => (await stack.inspect(part)).JobStatus.JobIteration.Index + 1;
    expect([await runs('migrate'), await runs('same')]).toEqual([2, 2]);
  });

  scenario('with --keep and --skip-unchanged, undoes only what was stored', async (stack) => {
    await stack.seed({ a: service('1', { deploy: { replicas: 2 } }), same: service('1') });
    const { Version } = await stack.inspect('same');
    const flags = ['--atomic', '--keep=replicas', '--skip-unchanged'];
    const { code, stderr } = await lab.run(flags, stack.command({ a: crashing('2'), same: service('1') }));
    expect({ code, running: await stack.running() }, stderr).toEqual({
      code: 3,
      running: { a: ['1', '1'], same: ['1'] },
    });
    expect(stderr).toContain(`put back: ${stack.name}_a\n`);
    expect((await stack.inspect('same')).Version).toEqual(Version);
  });

  scenario('does not send a write that it cannot record', async (stack) => {
    await stack.seed({ a: service('1', { deploy: { replicas: 0 } }) });
    faults.set(new RegExp(`^GET /tasks\\S*${stack.name}%22`), 'refuse');
    const { code, stderr } = await lab.specgate(atomic(stack, stack.command({ a: service('2') })), {
      env: { DOCKER_HOST: faulty },
    });
    expect(stderr).toMatch(/cannot record what the write would replace .*not now.*the write was not sent/);
    expect({ code, stored: await stack.stored() }).toEqual({ code: 1, stored: { a: '1' } });
  });

  scenario('brings registry credentials back, and shows none to another registry', async (stack) => {
    const config = join(lab.dir, 'config.json');
    const login = (user: string) => {
      const auth = Buffer.from(`${user}:secret`).toString('base64');
      writeFileSync(config, JSON.stringify({ auths: { 'old.test': { auth }, 'new.test': { auth } } }));
    };
    const from = (registry: string, release: string) => {
      const part = service(release, { image: `${registry}/app:${release}`, deploy: { replicas: 0 } });
      const [cli, ...args] = stack.command({ a: part });
      return [cli, '--config', lab.dir, ...args, '--with-registry-auth'];
    };
    const credentials = async () => {
      const { container } = (await grpc.get('Service', (await stack.inspect('a')).ID)).spec.task;
      const { username, serveraddress } = JSON.parse(
        Buffer.from(container.pull_options.registry_auth, 'base64').toString(),
      );
      return [container.image, username, serveraddress];
    };
    login('first');
    await lab.docker(...from('old.test', '1').slice(1));
    login('second');

    expect(await lab.specgate(atomic(stack, from('new.test', '2'), 'exit 9'))).toMatchObject({ code: 9 });
    expect(await credentials()).toEqual(['old.test/app:1', 'first', 'old.test']);
    const label = `docker service update -d --label-add a=b ${stack.name}_a`;
    expect(await lab.specgate(atomic(stack, label, from('new.test', '2'), 'exit 9'))).toMatchObject({ code: 9 });
    expect(await credentials()).toEqual(['old.test/app:1', 'first', 'old.test']);
    // After two writes Swarm no longer holds the first credentials.
    const twice = (registry: string) => lab.specgate(atomic(stack, from(registry, '2'), from(registry, '3'), 'exit 9'));
    expect(await twice('old.test')).toMatchObject({ code: 9 });
    expect(await credentials()).toEqual(['old.test/app:1', 'second', 'old.test']);
    expect(await twice('new.test')).toMatchObject({ code: 4, stderr: expect.stringContaining('--with-registry-auth') });
    expect(await credentials()).toEqual(['old.test/app:1', undefined, undefined]);
  });

  scenario('passes on no HTTP/2, in which it would not see a write', async (stack) => {
    const script = `net.connect(process.env.DOCKER_HOST.slice(7)).on('error', () => {})
      .on('data', () => { console.log('answered'); process.exit(); }).write('PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n')`;
    const command = [process.execPath, '-e', script];
    expect(await lab.run([], command)).toMatchObject({ code: 0, stdout: 'answered\n' });
    expect(await lab.run(['--atomic', '--allow-empty', '--lock', stack.name], command)).toMatchObject({
      code: 0,
      stdout: '',
    });
  });

  scenario('lets containers, streams and uploads through as before', async (stack) => {
    const count = [program('docker'), 'run', '--rm', '-i', '--network=none', IMAGE, 'wc', '-c'];
    const copy = `docker save ${IMAGE} | docker load`;
    const result = await lab.specgate(atomic(stack, count, copy), { input: 'x'.repeat(1e5) });
    expect(result).toMatchObject({ code: 0, stdout: `100000\nLoaded image: ${IMAGE}\n` });
  });
});
