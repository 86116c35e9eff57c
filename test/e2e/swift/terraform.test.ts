// Real Terraform 0.13.7, the last on conda-forge with the swift backend, under `specgate run`.
import { existsSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import {
  program,
  SWIFT,
  type Swift,
  specgate,
  startSwift,
  swiftBackend,
  swiftEnv,
  tempDir,
  terraformProject,
  waitFor,
} from '../../lab/index.ts';
import { command } from '../../lab/commands.ts';
import { suite } from '../../lab/suite.ts';
import { LOCK, STATE, startSwiftTap } from './helpers.ts';

suite('Terraform’s swift backend', ['namespace', ...SWIFT, 'terraform-0.13'], () => {
  let swift: Swift;
  let guarded: { under: string[] };
  beforeAll(async () => {
    swift = await startSwift();
    guarded = { under: ['--swift-upstream', swift.authUrl] };
  });

  async function project(container: string, more = '') {
    const terraform = await terraformProject('terraform-0.13', swiftBackend(container, more), swiftEnv(swift.authUrl));
    await terraform.must(['init']);
    return terraform;
  }
  const stored = (container: string, name: string) => swift.direct.newest(`/${container}/${name}`);

  test('two applies under two `run`s both succeed, one after the other', async () => {
    const container = await swift.newContainer({ versioned: true });
    const archive = `archive_container = "${container}-archive"`;
    const projects = await Promise.all([project(container, archive), project(container, archive)]);
    const taps = await Promise.all(projects.map(() => startSwiftTap(swift.url)));
    const applies = projects.map((terraform, i) =>
      terraform.heldApply(`run-${i}`, ['-lock-timeout=150s'], { under: ['--swift-upstream', taps[i].authUrl] }),
    );
    await waitFor('a run to hold the lock', () => applies.some((apply) => apply.isInside()), 80_000);
    const [first, second] = applies[0].isInside() ? [0, 1] : [1, 0];
    // Terraform makes sure of its containers before each attempt at the lock.
    const attempts = () => taps[second].requests.filter((line) => line === `PUT /v1/AUTH_test/${container}`).length;
    const soFar = Math.max(attempts(), 2);
    await waitFor('the other run to be refused and to try again', () => attempts() > soFar, 80_000);
    expect(applies[second].isInside()).toBe(false);

    expect(await applies[first].finish()).toMatchObject({ code: 0, stderr: '' });
    const { serial } = (await stored(container, STATE)).json;
    expect(await applies[second].finish()).toMatchObject({ code: 0, stderr: '' });
    const last = (await stored(container, STATE)).json;
    expect(last.outputs.value.value).toBe(`run-${second}`);
    expect(last.serial).toBeGreaterThan(serial);
    expect((await stored(container, LOCK)).status).toBe(404);
  }, 180_000);

  test('after a force-unlock, the run that lost its lock cannot write the state', async () => {
    async function scene(options: { under?: string[] }) {
      const container = await swift.newContainer();
      const [former, next] = await Promise.all([project(container), project(container)]);
      await former.apply('start');
      const held = former.heldApply('former', [], options);
      await held.inside();
      const { ID } = (await stored(container, LOCK)).json;
      const refused = await next.apply('next', [], options);
      expect(refused.stderr).toMatch(new RegExp(`Error acquiring the state lock[^]*${ID}`));
      await next.must(['force-unlock', '-force', ID], options);
      expect((await next.apply('next', [], options)).code).toBe(0);
      const { code, stderr } = await held.finish();
      const value = (await stored(container, STATE)).json.outputs.value.value;
      return { code, stderr, value, saved: existsSync(join(former.folder, 'errored.tfstate')) };
    }
    const [direct, through] = await Promise.all([scene({}), scene(guarded)]);
    expect(direct).toMatchObject({ value: 'former', saved: false });
    expect(through).toMatchObject({ code: 1, value: 'next', saved: true });
    expect(through.stderr).toContain('this run has lost its state lock');
  }, 180_000);

  test('workspaces have their own locks, and a claim does not show up as one', async () => {
    const container = await swift.newContainer();
    const terraform = await project(container);
    await terraform.must(['workspace', 'new', 'blue'], guarded);
    await swift.direct.ok('PUT', `/${container}/${LOCK}`, '{"ID":"holds-the-default-workspace"}');
    expect(await terraform.apply('blue', [], guarded)).toMatchObject({ code: 0, stderr: '' });
    expect((await stored(container, `env-blue/${STATE}`)).json.outputs.value.value).toBe('blue');

    await terraform.must(['workspace', 'select', 'default']);
    await terraform.must(['workspace', 'delete', '-force', 'blue'], guarded);
    expect((await swift.direct.send('GET', `/${container}`)).text).toContain(`env-blue/${LOCK}.claim`);
    expect(await terraform.run(['workspace', 'list'], guarded)).toEqual({
      code: 0,
      stdout: '* default\n\n',
      stderr: '',
    });
  }, 180_000);

  test('OS_AUTH_URL alone makes `run` guard the lock, also in a script', async () => {
    const container = await swift.newContainer();
    const tap = await startSwiftTap(swift.url);
    const terraform = await terraformProject('terraform-0.13', swiftBackend(container), swiftEnv(tap.authUrl));
    await terraform.must(['init']);
    const wasClaimed = () => tap.requests.splice(0).some((line) => line.endsWith('.claim'));
    expect(wasClaimed()).toBe(false);
    expect(await terraform.apply('plain', [], { under: [] })).toMatchObject({ code: 0, stderr: '' });
    expect(wasClaimed()).toBe(true);

    const bin = tempDir();
    symlinkSync(program('terraform-0.13'), join(bin, 'terraform'));
    const env = {
      ...swiftEnv(tap.authUrl),
      PATH: `${bin}:${process.env.PATH}`,
      HOME: terraform.folder,
      CHECKPOINT_DISABLE: '1',
    };
    const script = `echo "$OS_AUTH_URL"; cd '${terraform.folder}' && terraform apply -auto-approve >/dev/null`;
    expect(await command(['run', 'sh', '-c', script], env)).toEqual({
      code: 0,
      stdout: `${tap.authUrl}\n`,
      stderr: '',
    });
    expect(wasClaimed()).toBe(true);
  }, 120_000);

  test('`run` says so when the backend block sends the lock past it', async () => {
    const terraform = await project(await swift.newContainer(), `auth_url = "${swift.authUrl}"`);
    const { code, stderr } = await terraform.apply('past', [], guarded);
    expect(code).toBe(0);
    expect(stderr).toMatch(/^specgate: no state lock passed through the swift front.*auth_url.*--swift-upstream\n$/);
  });

  test('`run` gives the cause of a 503, which Terraform does not show', async () => {
    const terraform = await project(await swift.newContainer());
    const tap = await startSwiftTap(swift.url, ({ url }, response) => {
      if (url.endsWith('.lock')) response.writeHead(500).end();
    });
    const { code, stderr } = await terraform.apply('none', [], { under: ['--swift-upstream', tap.authUrl] });
    expect(code).toBe(1);
    expect(stderr).toContain('specgate: the swift front answered 503: cannot check the state lock');
  });

  test('`doctor` tries the credentials, and says that this Swift needs the front', async () => {
    const doctor = (env: object) =>
      specgate(['doctor', '--swift-upstream', ` ${swift.authUrl.replace('http', 'HTTP')}/\n`], { env: { ...env } });
    const good = swiftEnv(swift.authUrl);
    const [right, wrong, none] = await Promise.all([good, { ...good, OS_PASSWORD: 'wrong' }, {}].map(doctor));
    expect(right.code, right.stdout).toBe(0);
    expect(right.stdout).toMatch(/ok +the credentials open .*AUTH_test\n +ok +Swift 2\.[\d.]+ needs this front/);
    expect(wrong).toMatchObject({ code: 1, stdout: expect.stringContaining('the login was refused with 401') });
    expect(none).toMatchObject({ code: 0, stdout: expect.stringContaining('no credentials to try') });
  });
});
