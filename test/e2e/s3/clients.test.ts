// Real OpenTofu and Terraform with `use_lockfile = true`, against real Swift, as their users would run them.
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { createAuthority, specgate, startCollector, tempDir } from '../../lab/index.ts';
import { type S3Client, s3Client, startS3Sidecar } from '../../lab/s3.ts';
import { suite } from '../../lab/suite.ts';
import { SWIFT, SWIFT_USERS, type Swift, startSwift } from '../../lab/swift.ts';
import { s3Backend, s3Env, type TerraformCli, terraformProject } from '../../lab/terraform.ts';
import { startRecorder } from './recorder.ts';

/** Each test mostly waits for claims, so the two CLIs go side by side. */
async function withBoth(body: (cli: TerraformCli) => Promise<unknown>) {
  const runs = (['opentofu', 'terraform-1'] as const).map(body);
  await Promise.allSettled(runs);
  await Promise.all(runs);
}

suite('the s3 backend', [...SWIFT, 'opentofu', 'terraform-1', 'openssl'], () => {
  let swift: Swift;
  let direct: S3Client;
  let guarded: { under: string[] };
  beforeAll(async () => {
    swift = await startSwift();
    direct = s3Client(swift.url);
    guarded = { under: ['--s3-upstream', swift.url] };
  });

  async function checkout(cli: TerraformCli, backend: string) {
    const project = await terraformProject(cli, backend, s3Env(swift.url));
    await project.must(['init']);
    return project;
  }
  const stateIn = async (bucket: string) => (await direct.newest(`/${bucket}/terraform.tfstate`)).json;
  const lockIn = (bucket: string) => direct.newest(`/${bucket}/terraform.tfstate.tflock`);

  test(
    'cannot lock directly; under two `run`s one apply waits for the other, and both succeed',
    () =>
      withBoth(async (cli) => {
        const bucket = await swift.newContainer();
        const [first, second] = await Promise.all([1, 2].map(() => checkout(cli, s3Backend(bucket))));
        const alone = await first.apply('direct');
        expect([alone.code, alone.stderr]).toEqual([1, expect.stringMatching(/StatusCode:\s+501/)]);

        const holder = first.heldApply('first', [], guarded);
        await holder.inside();
        const { ID } = (await lockIn(bucket)).json;
        expect(await second.apply('second', [], guarded)).toMatchObject({
          code: 1,
          stderr: expect.stringContaining(ID),
        });

        const waiter = second.heldApply('second', ['-lock-timeout=3m'], {
          under: [...guarded.under, '--log-level', 'info'],
        });
        await waiter.process.until('a refusal', () => waiter.process.stderr.includes('"outcome":"conflict"'), 80_000);
        expect(waiter.isInside()).toBe(false);
        expect(await holder.finish()).toMatchObject({ code: 0, stderr: '' });
        const before = await stateIn(bucket);
        expect((await waiter.finish()).code).toBe(0);
        const after = await stateIn(bucket);
        expect([before, after].map(({ outputs }) => outputs.value.value)).toEqual(['first', 'second']);
        expect([after.lineage, after.serial]).toEqual([before.lineage, before.serial + 1]);
        expect((await lockIn(bucket)).status).toBe(404);
      }),
    240_000,
  );

  test(
    'after force-unlock, the run that lost its lock cannot write the state',
    () =>
      withBoth(async (cli) => {
        const bucket = await swift.newContainer();
        const backend = s3Backend(bucket, 'skip_s3_checksum = true');
        const [former, successor] = await Promise.all([1, 2].map(() => checkout(cli, backend)));
        const stuck = former.heldApply('former', [], guarded);
        await stuck.inside();
        await successor.must(['force-unlock', '-force', (await lockIn(bucket)).json.ID], guarded);
        expect((await successor.apply('successor', [], guarded)).code).toBe(0);

        expect(await stuck.finish()).toMatchObject({
          code: 1,
          stderr: expect.stringMatching(/lost\s+its\s+state\s+lock/),
        });
        expect((await stateIn(bucket)).outputs.value.value).toBe('successor');
        expect(existsSync(join(former.folder, 'errored.tfstate'))).toBe(true);
      }),
    240_000,
  );

  test('workspaces work with a profile, and no key reaches a log or a span', async () => {
    const collector = await startCollector();
    const { user, key } = SWIFT_USERS.tester;
    await withBoth(async (cli) => {
      const backend = s3Backend(await swift.newContainer(), 'profile = "swift"');
      const project = await terraformProject(cli, backend, collector.env);
      mkdirSync(join(project.folder, '.aws'));
      const profile = `[swift]\naws_access_key_id = ${user}\naws_secret_access_key = ${key}\n`;
      writeFileSync(join(project.folder, '.aws/credentials'), profile);
      const options = { under: [...guarded.under, '--log-level', 'debug'] };
      await project.must(['init'], options);
      const created = await project.run(['workspace', 'new', 'blue'], options);
      expect(created).toMatchObject({ code: 0, stderr: expect.stringContaining('"front":"s3"') });
      expect((await project.must(['workspace', 'list'], options)).split(/[\s*]+/)).toEqual(['default', 'blue']);
      for (const secret of [user, key, 'Signature=']) expect(created.stderr).not.toContain(secret);
    });
    expect(collector.spans.map(({ name }) => name)).toEqual(
      expect.arrayContaining(['specgate.claim', 'PUT /{bucket}/{key}']),
    );
    const exported = Buffer.concat(collector.requests.map(({ body }) => body));
    for (const secret of [user, key, 'Signature=']) expect(exported.includes(secret)).toBe(false);
  }, 240_000);

  test('with no use_path_style, OpenTofu works under `run`, and Terraform at a listener that has a name', async () => {
    const sidecar = await startS3Sidecar(swift.url, ['--s3-domain', 's3.invalid']);
    // The proxy variable stands in for a wildcard DNS record: every name leads to the sidecar, and none is looked up.
    const byName = { env: { AWS_ENDPOINT_URL_S3: 'http://s3.invalid', HTTP_PROXY: sidecar.url } };
    await withBoth(async (cli) => {
      const bucket = await swift.newContainer();
      const project = await terraformProject(
        cli,
        s3Backend(bucket).replace('use_path_style = true', ''),
        s3Env(swift.url),
      );
      const options = cli === 'opentofu' ? guarded : byName;
      await project.must(['init'], options);
      expect(await project.apply('hosted', [], options)).toMatchObject({ code: 0, stderr: '' });
      expect((await stateIn(bucket)).outputs.value.value).toBe('hosted');
    });
  }, 240_000);

  test('a large state goes up through `serve`, in aws-chunked framing over TLS, and comes back whole', async () => {
    const authority = await createAuthority();
    const { cert, key } = await authority.issue('/CN=sidecar');
    const recorder = await startRecorder(swift.url);
    const sidecar = await startS3Sidecar(recorder.url, ['--s3-listen-cert', cert, '--s3-listen-key', key]);
    const value = randomBytes(3_000_000).toString('hex');
    await withBoth(async (cli) => {
      const bucket = await swift.newContainer();
      const project = await terraformProject(cli, s3Backend(bucket), {
        ...s3Env(sidecar.url),
        AWS_CA_BUNDLE: authority.ca,
      });
      const state = {
        version: 4,
        serial: 1,
        lineage: 'large',
        outputs: { value: { value, type: 'string' } },
        resources: [],
      };
      writeFileSync(join(project.folder, 'large.json'), JSON.stringify(state));
      await project.must(['init']);
      await project.must(['state', 'push', 'large.json']);
      expect(JSON.parse(await project.must(['state', 'pull'])).outputs.value.value === value).toBe(true);
      const written = sidecar
        .logs('write')
        .filter((line) => JSON.stringify(line).includes(`${bucket}/terraform.tfstate"`));
      expect(written.map(({ status }) => status)).toEqual(['applied']);
    });
    expect(recorder.heads.some((head) => /^POST \S+uploadId=/.test(head))).toBe(true);
    // The front puts this in place of the header that announces aws-chunked.
    expect(recorder.heads.some((head) => head.includes('x-amz-content-sha256: UNSIGNED-PAYLOAD'))).toBe(true);
  }, 240_000);

  test('`run` says when no lock passed through: the block names its own endpoint, or lacks use_lockfile', async () => {
    const own = s3Backend(await swift.newContainer(), `endpoints = { s3 = "${swift.url}" }`);
    const unlocked = s3Backend(await swift.newContainer()).replace('use_lockfile = true', '');
    const [bypassing, unguarded] = await Promise.all(
      [own, unlocked].map(async (backend) => (await checkout('opentofu', backend)).apply('x', [], guarded)),
    );
    expect(bypassing.stderr).toMatch(/^specgate: no state lock passed through the s3 front.*sets endpoints/m);
    // A command that fails as Terraform does with no use_path_style: before any request has arrived.
    const silent = await specgate(['run', ...guarded.under, '--', 'false'], {
      env: { ...s3Env(swift.url), HOME: tempDir() },
    });
    expect(silent.stderr).toContain('use_path_style = true');
    expect(unguarded).toMatchObject({ code: 0, stderr: expect.stringMatching(/^specgate: .*use_lockfile = true/) });
  });
});
