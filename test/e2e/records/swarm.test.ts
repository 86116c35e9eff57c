// The records of writes on both Swarm fronts, and of what only the follower sees.
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { label, newService, REFUSAL, readDraft } from '../../lab/docker-writes.ts';
import { command, startCommand } from '../../lab/commands.ts';
import { expectOneScreen, explainer, timeless } from '../../lab/explain.ts';
import { type HistoryListener, historyListener } from '../../lab/history.ts';
import {
  api,
  control,
  controlServiceSpec,
  createAuthority,
  createService,
  type DockerSidecar,
  docker,
  edit,
  freePort,
  IMAGE,
  program,
  runningTasks,
  type Swarm,
  serviceSpec,
  specgate,
  startDockerSidecar,
  startSidecar,
  startSwarm,
  startTap,
  tempDir,
  touch,
  unique,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

const as = (actor: string) => ({ 'Specgate-Actor': actor });
const brief = (records) => records.map(({ verb, changed }) => [verb, ...(changed ?? [])].join(' '));

suite('records on Swarm', ['swarm', 'docker-29', 'openssl'], () => {
  let swarm: Swarm;
  let history: HistoryListener;
  let sidecar: DockerSidecar;
  let grpc: ReturnType<typeof control>;
  let crasher: any;
  beforeAll(async () => {
    [swarm, history] = [await startSwarm(), await historyListener()];
    const url = `unix://${join(tempDir(), 'control.sock')}`;
    const second = ['--swarmkit-listen', url, '--swarmkit-upstream', `unix://${swarm.controlSocket}`];
    sidecar = await startDockerSidecar(swarm.host, [...history.args, ...second, '--log-level', 'debug']);
    await sidecar.until('both followers', () => sidecar.logs('following').length === 2);
    grpc = control(url);

    // It takes 20 s to crash, so it starts while the other tests run.
    const spec = serviceSpec(unique('crashes'), { replicas: 1 });
    spec.TaskTemplate.ContainerSpec.Command = ['sh', '-c', 'echo lost $((6*7)); sleep 20; exit 1'];
    spec.TaskTemplate.RestartPolicy = { Delay: 1e8 };
    crasher = await createService(swarm.api, spec);
  });

  test("each of the CLI's commands has its verb and its own paths, and a sparse file's defaults are none", async () => {
    const cli = (...args: string[]) =>
      docker(sidecar.host, 'docker-29').must(args, { env: { DOCKER_CUSTOM_HEADERS: 'Specgate-Actor=ci job 412' } });
    const file = join(tempDir(), 'stack.yml');
    const deploy = (environment: object, networks = ['front']) => {
      const web = { image: IMAGE, environment, networks, ports: ['8080:80'], deploy: { replicas: 0 } };
      writeFileSync(file, JSON.stringify({ version: '3.8', services: { web }, networks: { front: {}, back: {} } }));
      return cli('stack', 'deploy', '--detach', '--resolve-image', 'never', '-c', file, 'shop');
    };
    await deploy({ A: '1', B: '1' });
    await deploy({ A: '1', B: '1' });
    await deploy({ A: '2', B: '1' });
    await deploy({ A: '2', B: '1' }, ['back']);
    await cli('service', 'scale', '--detach', 'shop_web=1');
    await cli('service', 'rollback', '--detach', 'shop_web');
    await cli('service', 'update', '--detach', '--force', 'shop_web');
    await cli('service', 'rm', 'shop_web');

    const records = await history.records({ name: 'shop_web' }, 8);
    expect(brief(records)).toEqual([
      'create',
      'update',
      'update TaskTemplate.ContainerSpec.Env.A',
      'update TaskTemplate.Networks',
      'scale Mode.Replicated.Replicas',
      'rollback Mode.Replicated.Replicas',
      'restart TaskTemplate.ForceUpdate',
      'remove',
    ]);
    const caller = { userAgent: expect.stringContaining('Docker-Client/29') };
    const common = { id: records[0].id, stack: 'shop', actor: 'ci job 412', caller, status: 'applied', paths: [] };
    expect(records).toMatchObject(records.map(() => common));
    const logged = await sidecar.until('the last line', () =>
      sidecar.logs('write').find(({ seq }) => seq === records[7].seq),
    );
    expect(logged).toMatchObject({ ...common, verb: 'remove', name: 'shop_web' });
  });

  test("a write's changed paths cost no upstream call", async () => {
    const [own, tap] = [await historyListener(), await startTap(swarm.host)];
    const { api: through } = await startDockerSidecar(tap.host, [...own.args, '--follow', 'off']);
    const write = await readDraft(through, await newService(swarm.api), label('team'));
    await write.send(through);
    expect(brief(await own.records({}))).toEqual(['update Labels.team']);
    // The sidecar's own probes of the daemon ask for no service.
    const calls = tap.requests.filter(({ url }) => url.includes('/services'));
    expect(calls.map(({ method }) => method)).toEqual(['GET', 'POST']);
  });

  test('a refused create and a removal of nothing are recorded with their names', async () => {
    const { Spec } = await createService(swarm.api);
    expect((await sidecar.api.post('/services/create', Spec)).status).toBe(409);
    expect((await sidecar.api.send('DELETE', '/configs/no-such')).status).toBe(404);
    await history.records({ name: Spec.Name, verb: 'create', status: 'invalid' });
    await history.records({ name: 'no-such', kind: 'config', verb: 'remove', status: 'invalid' });
  });

  test('without --history, a conflict names who changed its fields', async () => {
    const { api } = await startDockerSidecar(swarm.host, ['--policy', 'merge', '--actor', ' the  manager\n']);
    const path = await newService(swarm.api);
    const mine = await readDraft(api, path, label('team', 'mine'));
    await (await readDraft(api, path, label('team', 'theirs'))).send(api, '', as('Zoë\t412'));
    await (await readDraft(api, path, label('unrelated'))).send(api);
    const note = (field: string) => `${REFUSAL} (specgate: changed since it was read: Labels.${field})`;
    const refusal = async (write) => (await write.send(api)).json.message.replace(/\d+ s ago/g, 'N s ago');
    expect(await refusal(mine)).toBe(`${note('team')} (by Zoë 412, N s ago)`);

    const next = await readDraft(api, path, label('unrelated', 'mine'));
    await (await readDraft(api, path, label('unrelated', 'theirs'))).send(api);
    expect(await refusal(next)).toBe(`${note('unrelated')} (by the  manager, N s ago)`);

    const last = await readDraft(api, path, label('team', 'mine'));
    await (await readDraft(api, path, label('other'))).send(api, '', as('bystander'));
    await edit(swarm.api, path, label('team', 'direct'));
    expect(await refusal(last)).toBe(note('team'));
  });

  test('a change that bypasses the sidecar is recorded once, and one that passes through it is not taken for such', async () => {
    const name = unique('direct');
    const path = `/services/${(await createService(swarm.api, serviceSpec(name))).ID}`;
    await history.records({ name });
    for (let i = 0; i < 5; i++) await edit(sidecar.api, path, label(`own${i}`));
    await touch(swarm.api, path);
    await history.records({ name }, 6);
    const before = await swarm.api.read(path);
    // The followers must have seen the sidecar's last write, or they would take both changes for that one.
    const marker = await createService(swarm.api);
    await history.records({ id: marker.ID });
    await edit(swarm.api, path, label('team'));
    await history.records({ name }, 7);
    await swarm.api.ok('DELETE', path);
    const outside = await history.records({ name, outcome: 'outside' }, 3);
    expect(brief(outside)).toEqual(['create', expect.stringMatching(/^update (annotations.l|L)abels.team$/), 'remove']);
    expect(outside[1]).toMatchObject({ id: before.ID, caller: {} });
    expect(outside[1].actor).toBeUndefined();
  });

  test("a failed rollout is a bar, and Swarm's own rollback a record", async () => {
    const name = unique('fails');
    const UpdateConfig = { Parallelism: 1, Monitor: 5e9, FailureAction: 'rollback' };
    const spec = serviceSpec(name, { replicas: 1, UpdateConfig, RollbackConfig: { Monitor: 1e8 } });
    const { ID } = await createService(sidecar.api, spec);
    await runningTasks(swarm.api, ID);
    await edit(
      sidecar.api,
      `/services/${ID}`,
      ({ TaskTemplate }) => (TaskTemplate.ContainerSpec.Command = ['missing']),
    );
    const { startedAt, endedAt } = await history.rollout(name, 'rolled back');
    expect(Date.parse(endedAt)).toBeGreaterThan(Date.parse(startedAt));
    expect(brief(await history.records({ name }, 3))).toEqual([
      'create',
      'update TaskTemplate.ContainerSpec.Command',
      expect.stringMatching(/^auto-rollback .*\.command$/i),
    ]);

    const explain = explainer(['--docker-upstream', swarm.host]);
    const [alone, helped] = await Promise.all([explain.text(name), explain.json(name, '--admin-listen', history.url)]);
    expect(timeless(alone)).toMatch(
      /PROBLEM the edit at T \(TaskTemplate.ContainerSpec.Command\) did not roll out, and was rolled back by Swarm at T: .*missing/,
    );
    expect(alone).not.toContain('docker service rollback');
    expect(helped.objects[0].rollout.state).toBe('rolled back');
    expect(helped.objects[0].timeline.map(({ kind }) => kind)).toEqual(['create', 'edit', 'rollback', 'status only']);
    const times = alone.match(/(?<=^ {2})\d\S+/gm);
    expect(times).toEqual(times.toSorted());

    // After a scale, Swarm's status no longer tells of the failure.
    await docker(swarm.host).must(['service', 'scale', '--detach', `${name}=2`]);
    expect((await swarm.api.read(`/services/${name}`)).UpdateStatus).toBeUndefined();
    expect(timeless(await explain.text(name))).toMatch(
      /PROBLEM the edit at T \(TaskTemplate.ContainerSpec.Command\) did not roll out: its first task failed.*missing/,
    );
  });

  test('`explain` tells of a paused rollout, and offers no second rollback, which would bring it back', async () => {
    const explain = explainer(['--docker-upstream', swarm.host]);
    const name = unique('pauses');
    const { ID } = await createService(swarm.api, serviceSpec(name, { replicas: 1 }));
    await runningTasks(swarm.api, ID);
    await edit(swarm.api, `/services/${ID}`, (spec) => (spec.TaskTemplate.ContainerSpec.Command = ['missing']));
    await history.rollout(name, 'paused');
    const paused = timeless(await explain.text(name));
    expect(paused).toMatch(/: failing now\n PROBLEM failing after the edit at T \(.*Command\): .*missing/);
    expect(paused).toContain(`Next \`docker service rollback ${name}\` restores the previous spec`);

    await docker(swarm.host).must(['service', 'rollback', '--detach', name]);
    expect((await explain.json(name)).objects[0].rollback.command).toBeUndefined();
    expect(await explain.text(name)).not.toContain('docker service rollback');
  });

  test('`explain` tells of an undone release on one screen, and offers only a revision that ran', async () => {
    const explain = explainer(['--docker-upstream', swarm.host]);
    const [file, broken] = [join(tempDir(), 'stack.json'), join(tempDir(), 'broken')];
    const deploy = async (actor: string, script: string, monitor = '1s') => {
      const service = (line: string, update_config = { monitor: '1s' }) => ({
        image: IMAGE,
        command: ['sh', '-c', line],
        stop_grace_period: '1ms',
        deploy: { update_config, restart_policy: { delay: '200ms' } },
      });
      const services = Object.fromEntries(['api', 'db', 'mail', 'queue'].map((name) => [name, service('sleep 86400')]));
      const web = { ...service(script, { monitor }), volumes: [`${join(broken, '..')}:/flags`] };
      writeFileSync(file, JSON.stringify({ version: '3.8', services: { ...services, web } }));
      const stack = [program('docker-29'), 'stack', 'deploy', '--detach', '--resolve-image=never', '-c', file, 'pay'];
      const flags = ['--atomic', '--lock', 'payments', '--actor', actor];
      return (await command(['run', ...flags, '--', ...stack], { DOCKER_HOST: swarm.host })).code;
    };
    expect(await deploy('bob', 'sleep 86400')).toBe(0);
    // A busy daemon can take over a second to report that a task has ended.
    expect(await deploy('alice', 'echo no such $$((6*7)); exit 7', '30s')).toBe(3);

    const [stack, lock, web, quiet] = await Promise.all([
      explain.text('pay', '--logs', '10'),
      explain.json('payments'),
      explain.text('pay/web', '--logs', '10'),
      explain.text('pay'),
    ]);
    expectOneScreen(stack);
    for (const text of [stack, web]) {
      expect(timeless(text)).toMatch(
        /^\w+ \w+: revision 2 of "payments" failed and was undone\n Failed service pay_web: .*exit \(7\).* \| no such 42\n By alice at T/,
      );
      expect(timeless(text)).toContain('Runs now revision 1, deployed by bob at T');
      expect(text).not.toMatch(/service rollback|specgate rollback|PROBLEM|Terraform/);
    }
    expect(stack.match(/^ {2}pay_\w+ +healthy: 1 of 1 running$/gm)).toHaveLength(5);
    expect(quiet).not.toContain('no such 42');
    expect(lock).toMatchObject({
      kind: 'release',
      release: { revision: 2, status: 'undone', actor: 'alice', live: 1 },
    });
    expect(lock.objects.map(({ rollback }) => rollback.command)).toEqual(Array(5).fill(undefined));

    expect(await deploy('carol', 'until test -e /flags/broken; do sleep 0.2; done; exit 9')).toBe(0);
    writeFileSync(broken, '');
    const failing = await waitFor('the service to fail', async () => {
      const text = timeless(await explain.text('pay'));
      return text.includes('exit (9)') && text;
    });
    expect(failing).toMatch(/^stack pay: failing now: pay_web\n/);
    expect(failing).toContain('Next `specgate rollback payments 1` restores what bob deployed');
    await swarm.api.ok('DELETE', '/services/pay_web');
  }, 120_000);

  test('`explain` offers no revision that was rolled back, and none for an edit by hand', async () => {
    const [explain, name] = [explainer(['--docker-upstream', swarm.host]), unique('held')];
    const must = async (...args: string[]) =>
      expect(await command(args, { DOCKER_HOST: swarm.host })).toMatchObject({ code: 0 });
    const release = (...args: string[]) =>
      must('run', '--atomic', '--lock', `${name} lock`, '--', program('docker-29'), 'service', ...args);
    const idle = ['--detach', '--no-resolve-image', '--replicas=0', '--constraint=node.labels.absent==1'];
    await release('create', ...idle, '--name', name, IMAGE);
    await release('update', '--detach', '--label-add=a=b', name);
    const nextAfter = async (change: (spec: any) => unknown) => {
      await edit(swarm.api, `/services/${name}`, change);
      return waitFor('advice', async () => (await explain.json(name)).next[0]);
    };
    const scale = (count: number) => (spec) => (spec.Mode.Replicated.Replicas = count);
    expect(await nextAfter(scale(1))).toContain(`specgate rollback '${name} lock' 1`);

    await edit(swarm.api, `/services/${name}`, scale(0));
    await must('rollback', `${name} lock`, '1', '--docker-upstream', swarm.host);
    expect(await nextAfter(scale(1))).toMatch(/^no earlier version is known to work/);
    expect(await nextAfter(label('byHand'))).toMatch(/^it was changed outside a release; .* revision 3 again/);
  });

  test('`explain` offers no rollback to a spec that was replaced before it had passed its health check', async () => {
    const spec = serviceSpec(unique('stuck'), { replicas: 1, UpdateConfig: { Monitor: 1e8 } });
    spec.TaskTemplate.ContainerSpec.Healthcheck = { Test: ['CMD-SHELL', 'exit 1'], Interval: 1e9, StartPeriod: 600e9 };
    const { ID } = await createService(swarm.api, spec);
    const hasTask = async (state: string) =>
      (await swarm.api.read('/tasks')).some((task) => task.ServiceID === ID && task.Status.State === state);
    await waitFor('a task that is starting', () => hasTask('starting'));
    const containers = `/containers/json?filters=${encodeURIComponent(JSON.stringify({ name: [spec.Name] }))}`;
    await waitFor('its container', async () => (await swarm.api.read(containers)).length > 0);
    await edit(swarm.api, `/services/${ID}`, (next) => (next.TaskTemplate.ContainerSpec.Command = ['missing']));
    await waitFor('the next one to fail', async () => (await hasTask('shutdown')) && hasTask('failed'));
    const { next } = await explainer(['--docker-upstream', swarm.host]).json(spec.Name);
    expect(next).toEqual([expect.stringMatching(/^no earlier version is known to work/)]);
    await swarm.api.ok('DELETE', `/services/${ID}`);
  });

  test('`explain` offers no revision that holds what a failed release left, or to which a rollback has failed', async () => {
    const [explain, name] = [explainer(['--docker-upstream', swarm.host]), unique('left')];
    const env = { DOCKER_HOST: swarm.host, PATH: `${dirname(program('docker-29'))}:${process.env.PATH}` };
    const run = ['run', '--docker-upstream', swarm.host, '--atomic', '--lock', name, '--', 'sh', '-ec'];
    const release = async (script: string) => {
      const { code, stderr } = await command([...run, script], env);
      expect(code, stderr).toBe(0);
    };
    const create = (service: string) =>
      `docker service create -d --no-resolve-image --replicas=0 --constraint=node.labels.absent==1 --name ${service} ${IMAGE}`;
    const mark = (service: string, value: string) => `docker service update -d --label-add=a=${value} ${service}`;
    const scaleTo = (count: number) =>
      edit(swarm.api, `/services/${name}`, (spec) => (spec.Mode.Replicated.Replicas = count));
    const advice = async () => {
      await scaleTo(1);
      const next = await waitFor('advice', async () =>
        (await explain.json(name)).next.find((line) => !/undo/.test(line)),
      );
      await scaleTo(0);
      return next;
    };
    await release(`${create(name)}; ${create(`${name}-b`)}`);
    // A rival's edit of the same field keeps the undo from taking it back.
    const failing = startCommand([...run, `${mark(name, 'bad')}; echo sent; read -r _; exit 1`], env);
    await failing.until('its write', () => failing.stdout.includes('sent'));
    await edit(swarm.api, `/services/${name}`, (spec) => (spec.Labels.a = 'rival'));
    failing.child.stdin.end('\n');
    expect(await failing.exited).toBe(4);
    expect((await command(['releases', name, '--docker-upstream', swarm.host])).stdout).toContain(
      'Revision 1 is the last that was deployed, and the cluster now differs from it:',
    );
    await release(mark(`${name}-b`, 'other'));
    await release(mark(name, 'good'));
    expect(await advice()).toContain(`specgate rollback ${name} 1`);

    expect((await command(['rollback', name, '1', '--verify', 'false', '--docker-upstream', swarm.host])).code).toBe(3);
    expect(await advice()).toMatch(/^no earlier version is known to work/);
  });

  test('`explain` fits five failing services on one screen', async () => {
    const Labels = { 'com.docker.stack.namespace': 'all' };
    for (const name of ['api', 'db', 'mail', 'queue', 'web']) {
      const spec = serviceSpec(`all_${name}`, { Labels, replicas: 1 });
      spec.TaskTemplate.Placement = { Constraints: ['node.labels.absent==1'] };
      await createService(swarm.api, spec);
    }
    const text = await waitFor('all to fail', async () => {
      const text = await explainer(['--docker-upstream', swarm.host]).text('all');
      return text.match(/a spec that fails/g)?.length === 5 && text;
    });
    expectOneScreen(text);
    expect(text).toContain('PROBLEM    all_mail, all_queue, all_web: see `specgate explain all_mail`');
  });

  test('`explain` notices a service that crashes every 20 s, while its task runs', async () => {
    const { ID, Spec: spec } = crasher;
    const states = async () =>
      (await swarm.api.read('/tasks')).filter((task) => task.ServiceID === ID).map(({ Status }) => Status.State);
    await waitFor('a second run', async () => /failed.*running/.test((await states()).sort().join()), 60_000);
    expect(timeless(await explainer(['--docker-upstream', swarm.host]).text(spec.Name, '--logs', '1'))).toMatch(
      /: failing now\n PROBLEM failing after the create at T: .*exit \(1\).* \| lost 42\n/,
    );
    await swarm.api.ok('DELETE', `/services/${ID}`);
  }, 120_000);

  test("`explain` masks a command that a task's error quotes", async () => {
    const spec = { ...serviceSpec(unique('masked')), Mode: { Replicated: { Replicas: 1 } } };
    spec.TaskTemplate.ContainerSpec.Command = ['migrate --password correct-horse'];
    spec.TaskTemplate.RestartPolicy = { Condition: 'none' };
    const { ID } = await createService(swarm.api, spec);
    await waitFor('an error that quotes the command', async () =>
      (await swarm.api.read('/tasks')).some(
        (task) => task.ServiceID === ID && task.Status.Err?.includes('correct-horse'),
      ),
    );
    const explained = await explainer(['--docker-upstream', swarm.host]).text(spec.Name);
    expect(explained).toContain('***');
    expect(explained).not.toContain('correct-horse');
  });

  test('`explain` tells from a sidecar who removed a service or a whole stack', async () => {
    const explain = explainer(['--docker-upstream', swarm.host, '--admin-listen', history.url]);
    const Labels = { 'com.docker.stack.namespace': 'gone' };
    const [one, two] = await Promise.all(
      ['gone_one', 'gone_two'].map((name) => createService(api(sidecar.host, as('ci')), serviceSpec(name, { Labels }))),
    );
    await api(sidecar.host, as('alice')).ok('DELETE', `/services/${one.ID}`);
    await history.records({ name: 'gone_one', verb: 'remove' });
    const [service, stack] = await Promise.all([explain.text('gone_one'), explain.text('gone')]);
    expect(timeless(service)).toBe('service gone_one: removed\n\n T create ci\n T remove alice\n');
    expect(timeless(stack)).toMatch(
      /^stack gone: no problem found\n\n gone_two healthy.*\n gone_one removed by alice at T\n$/,
    );

    await api(sidecar.host, as('bob')).ok('DELETE', `/services/${two.ID}`);
    await history.records({ name: 'gone_two', verb: 'remove' });
    expect(timeless(await explain.text('stack/gone'))).toBe(
      'stack gone: removed\n\n gone_one removed by alice at T\n gone_two removed by bob at T\n',
    );
  });

  test('`explain` needs no sidecar to tell the last change, and offers no rollback to a spec that never ran', async () => {
    const explain = explainer(['--docker-upstream', swarm.host]);
    const Labels = { 'com.docker.stack.namespace': 'kinds' };
    const changes = {
      edit: (spec) => (spec.TaskTemplate.ContainerSpec.Image = 'app:2'),
      restart: (spec) => (spec.TaskTemplate.ForceUpdate = 1),
      rollback: label('team'),
      scale: (spec) => (spec.Mode.Replicated.Replicas = 2),
      status: () => {},
    };
    for (const [name, change] of Object.entries(changes)) {
      const spec = serviceSpec(`kinds_${name}`, { Labels });
      spec.TaskTemplate.Placement = { Constraints: ['node.labels.absent==1'] };
      await edit(swarm.api, `/services/${(await createService(swarm.api, spec)).ID}`, change);
    }
    await docker(swarm.host).must(['service', 'rollback', '--detach', 'kinds_rollback']);
    const tasks = `/tasks?filters=${encodeURIComponent('{"service":["kinds_scale"]}')}`;
    await sidecar.until('a task that has no node', async () => (await swarm.api.read(tasks))[0]?.Status.Err);

    const [{ format, objects }, scaled] = await Promise.all([explain.json(' Kinds\n'), explain.text('kinds_scale')]);
    expect(format).toBe(1);
    expect(objects.map(({ timeline }) => [timeline[1].kind, ...timeline[1].changed].join(' '))).toEqual([
      'edit TaskTemplate.ContainerSpec.Image',
      'restart TaskTemplate.ForceUpdate',
      'rollback Labels.team',
      'scale Mode.Replicated.Replicas',
      'status only',
    ]);
    expect(objects[0].timeline[1].values).toMatchObject([{ from: IMAGE, to: 'app:2' }]);
    expect(objects.filter(({ rollback }) => rollback.command)).toEqual([]);
    expect(timeless(scaled)).toMatch(
      /PROBLEM failing after the scale .*Replicas 0 -> 2\): 0 of 2 running; no suitable node/,
    );
  });

  test('`explain` gives candidates for an unknown or ambiguous name, and goes on without its sidecar', async () => {
    const explain = explainer(['--docker-upstream', swarm.host]);
    await createService(swarm.api, serviceSpec('twin', { Labels: { 'com.docker.stack.namespace': 'twin' } }));
    await createService(swarm.api, serviceSpec('odd', { Labels: { 'com.docker.stack.namespace': 'twin\x1b[2J' } }));
    const nobody = `http://127.0.0.1:${await freePort()}`;
    const [unknown, ambiguous, chosen] = await Promise.all([
      explain.run('twi'),
      explain.run('twin'),
      explain.text('service/twin', '--admin-listen', nobody),
    ]);
    expect(unknown).toMatchObject({ code: 1, stdout: '' });
    expect(unknown.stderr.match(/(?<=^ {2}).*/gm)).toEqual(['stack/twin [2J', 'stack/twin', 'service/twin']);
    expect(ambiguous).toMatchObject({ code: 2, stderr: expect.stringContaining('type stack/twin or service/twin') });
    expect(chosen).toMatch(/^service twin: no problem found[^]*Note: no authors .* ECONNREFUSED/);
  });

  test("SwarmKit's writes have the same records, and a conflict's trailer names the rival", async () => {
    const spec = controlServiceSpec();
    const read = await grpc.createService(spec);
    const team = (value: string) => (each) => (each.annotations.labels.team = value);
    await grpc.write('Service', read, team('theirs'), { 'specgate-actor': 'operator' });
    const { details, trailers } = await grpc.write('Service', read, team('mine'));
    expect([details, String(trailers['specgate-rivals'])]).toEqual([
      'update out of sequence',
      expect.stringMatching(/^by operator, \d+ s ago$/),
    ]);
    const records = await history.records({ name: spec.annotations.name }, 3);
    expect(brief(records)).toEqual(['create', 'update annotations.labels.team', 'update annotations.labels.team']);
    expect(records[2].rivals).toMatchObject([{ seq: records[1].seq, by: 'operator' }]);
  });

  test('a client certificate is known, beside what its holder claims', async () => {
    const { ca, ...authority } = await createAuthority();
    const [server, client] = [await authority.issue('/CN=sidecar'), await authority.issue('/O=ops/CN=deployer')];
    const url = `tcp://127.0.0.1:${await freePort()}`;
    const tls = ['--docker-listen-cert', server.cert, '--docker-listen-key', server.key, '--docker-listen-ca', ca];
    const { logs, until } = await startSidecar(['--docker-listen', url, '--docker-upstream', swarm.host, ...tls]);
    const pem = { ca: readFileSync(ca), cert: readFileSync(client.cert), key: readFileSync(client.key) };
    await createService(api(url, as('root'), pem));
    expect(await until('the line', () => logs('write')[0])).toMatchObject({
      actor: 'root',
      caller: { certificate: 'O=ops, CN=deployer', address: '127.0.0.1' },
    });
  });

  test('a create under `run --atomic` is recorded too, and so is its undo', async () => {
    const name = unique('waited');
    const words = [
      program('docker-29'),
      'service',
      'create',
      '--detach',
      '--no-resolve-image',
      '--replicas=0',
      '--name',
      name,
      IMAGE,
    ];
    const { stderr } = await specgate(
      ['run', '--atomic', '--lock', name, '--log-level', 'info', '--', 'sh', '-c', '"$@"; exit 1', 'sh', ...words],
      {
        env: { DOCKER_HOST: swarm.host },
      },
    );
    for (const verb of ['create', 'undo']) expect(stderr).toContain(`"verb":"${verb}","name":"${name}"`);
    expect(timeless(await explainer(['--docker-upstream', swarm.host]).text(`service/${name}`))).toMatch(
      /^service \S+: revision 1 .*failed and was undone\n Failed the command ended with 1\n[^]*Runs now no revision/,
    );
  });

  test.each([
    [[], 'team/shop job 412'],
    [['--actor', 'release bot'], 'release bot'],
  ])('`run` with %j claims %s', async (flags, actor) => {
    const { Spec } = await createService(swarm.api);
    const env = { DOCKER_HOST: swarm.host, GITHUB_RUN_ID: '', CI_JOB_ID: '412', CI_PROJECT_PATH: 'team/shop' };
    const words = [program('docker-29'), 'service', 'update', '--detach', '--label-add', 'a=b', Spec.Name];
    const { stderr } = await specgate(['run', ...flags, '--log-level', 'info', '--', ...words], { env });
    expect(JSON.parse(stderr)).toMatchObject({ msg: 'write', actor, name: Spec.Name, changed: ['Labels.a'] });
  });
});
