// A whole deploy whose command could go round the sidecar: it is guarded all the same, or it does not pass.
import { realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { nowhere } from '../../lab/commands.ts';
import {
  createService,
  IMAGE,
  idleJob,
  jobPath,
  type Nomad,
  program,
  ROOT,
  run,
  SPECGATE,
  type Swarm,
  serviceSpec,
  startNomad,
  startSwarm,
  tempDir,
  terraformProject,
  unique,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { startGateway } from './proxies.ts';
import { installSudo } from './programs.ts';

const NOTHING_REACHED = /no request of the command reached specgate.*--allow-empty/;

/** Runs a shell line in a folder of its own, with the lab's CLIs and `specgate` on PATH. */
function shell(line: string, env: NodeJS.ProcessEnv, files: Record<string, string> = {}) {
  const [bin, cwd] = [tempDir(), tempDir()];
  for (const name of ['docker', 'nomad'] as const) symlinkSync(program(name), join(bin, name));
  writeFileSync(join(bin, 'specgate'), `#!/bin/sh\nexec '${process.execPath}' '${SPECGATE}' "$@"`, { mode: 0o755 });
  installSudo(bin);
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text, { mode: 0o755 });
  // The line gets a /var/run of its own, so that the default socket is the lab's or none.
  const isolate = 'mount -t tmpfs tmpfs /var/run && ln -s "${SOCKET:-none}" /var/run/docker.sock && eval "$0"';
  const whole = { ...nowhere(), PATH: `${bin}:${process.env.PATH}`, BIN: bin, ...env };
  return run('unshare', ['-m', 'sh', '-c', isolate, line], { env: whole, cwd });
}

suite('a deploy to Swarm', ['swarm', 'docker', 'opentofu', 'docker-provider', 'grpcurl'], () => {
  let swarm: Swarm;
  beforeAll(async () => {
    swarm = await startSwarm();
  });

  /** $UPDATE marks a service that has no tasks. */
  async function deploy(line: string, env: NodeJS.ProcessEnv = {}, files = {}) {
    const { ID } = await createService(swarm.api, { ...serviceSpec(), Mode: { Replicated: { Replicas: 0 } } });
    const UPDATE = `service update -d --label-add mark=1 ${ID}`;
    const result = await shell(line, { DOCKER_HOST: undefined, SOCKET: swarm.socket, ID, UPDATE, ...env }, files);
    return { ...result, isMarked: (await swarm.api.read(`/services/${ID}`)).Spec.Labels?.mark === '1' };
  }

  test.for([
    'sudo docker $UPDATE',
    'sudo -n $BIN/docker $UPDATE',
    'docker --context default $UPDATE',
    'docker -H $GATEWAY $UPDATE',
    'unset DOCKER_HOST; docker $UPDATE',
    'specgate run --atomic --lock shop -- sudo docker $UPDATE',
  ])('undoes `%s` in a script that then fails', async (call) => {
    const GATEWAY = `${await startGateway(swarm.socket, '/a')}/a`;
    const result = await deploy(`specgate run --atomic --lock shop -- sh -c '${call} && exit 9'`, {
      GATEWAY,
      NOMAD_ADDR: undefined,
    });
    expect(result, result.stderr).toMatchObject({ code: 9, isMarked: false });
  });

  test.for([
    ['a mistyped stack file', 3, 'services: { web: { imag: app } }'],
    ['a stack of configs alone', 0, 'services: {}\nconfigs: { site: { file: stack.yml } }'],
  ] as const)('with %s in a script that goes on, exits %i', async ([, code, text]) => {
    const script = `docker stack deploy -c stack.yml ${unique('shop')}; docker $UPDATE`;
    const files = { 'stack.yml': `version: "3.8"\n${text}` };
    const result = await deploy(
      `specgate run --atomic --lock shop -- sh -c '${script}'`,
      { NOMAD_ADDR: undefined },
      files,
    );
    expect(result, result.stderr).toMatchObject({ code, isMarked: code === 0 });
  });

  test('takes the lock of `sudo docker stack deploy`, and undoes its broken release', async () => {
    const service = `{ image: "${IMAGE}", command: /missing, network_mode: host, networks: [host] }`;
    const files = {
      'stack.yml': `version: "3.8"\nservices: { a: ${service} }\nnetworks: { host: { external: true } }`,
    };
    const line = 'specgate run --atomic -- sudo docker stack deploy --resolve-image never -c stack.yml broken';
    const result = await deploy(line, {}, files);
    expect(result.code, result.stderr).toBe(3);
    expect((await swarm.api.get('/services/broken_a')).status).toBe(404);
  });

  test.for([
    'sudo -u nobody docker $UPDATE',
    'sudo ./deploy.sh',
    'sudo sh -c "docker $UPDATE"',
    'docker -H a -H b $UPDATE',
  ])('does not start `%s`, as the command or in a script', async (call) => {
    const files = { 'deploy.sh': '#!/bin/sh\ndocker service rm web' };
    expect(await deploy(`specgate run --wait -- ${call}`, {}, files)).toMatchObject({ code: 2, isMarked: false });
    const inScript = await deploy(`specgate run --wait -- sh -c 'docker service ls; ${call}; true'`, {}, files);
    expect(inScript).toMatchObject({ code: 3, isMarked: false, stderr: expect.stringContaining('not guarded') });
  });

  test.for([
    ['noexec', 'mkdir tmp && mount -t tmpfs -o noexec tmpfs tmp && export TMPDIR=$PWD/tmp'],
    ['very long', 'export TMPDIR=$PWD/$(printf %0120d 0) && mkdir $TMPDIR'],
  ])('is guarded with a %s TMPDIR', async ([, prepare]) => {
    const script = 'docker -H unix://$SOCKET $UPDATE && exit 9';
    const line = `${prepare} && specgate run --atomic --lock shop -- sh -c '${script}'`;
    expect(await deploy(line, { NOMAD_ADDR: undefined })).toMatchObject({ code: 9, isMarked: false });
  });

  test.for([
    ['does nothing', 'true'],
    ['only connects', `node -e 'net.connect(process.env.DOCKER_HOST.slice(7)).end()'`],
    ['only asks specgate', '--docker-upstream unix://$SOCKET specgate locks'],
    ['only takes another lock', 'specgate run --lock other -- true'],
  ])('fails if the command %s, unless --allow-empty is given', async ([, call]) => {
    const env = { NOMAD_ADDR: undefined };
    const result = await deploy(`specgate run --atomic --lock shop ${call}`, env);
    expect(result).toMatchObject({ code: 3, stderr: expect.stringMatching(NOTHING_REACHED) });
    expect((await deploy(`specgate run --atomic --lock shop --allow-empty ${call}`, env)).code).toBe(0);
  });

  test('passes if the command looks, and finds nothing to change', async () => {
    expect((await deploy('specgate run --wait -- specgate run -- docker service ls')).code).toBe(0);
  });

  test("fails at a service write through SwarmKit's API, which a lock alone lets through", async () => {
    const rpc = `${program('grpcurl')} -insecure -import-path ${ROOT}/proto -proto swarmkit/control.proto`;
    const spec = { annotations: { name: 'by-rpc' }, task: { container: { image: IMAGE } }, replicated: {} };
    const create = `${rpc} -d '${JSON.stringify({ spec })}' unix://$SWARM_SOCKET docker.swarmkit.v1.Control/CreateService`;
    const files = { 'deploy.sh': `#!/bin/sh\ndocker service ls\n${create}\ntrue` };
    const env = { SWARM_SOCKET: swarm.controlSocket, NOMAD_ADDR: undefined };
    const waited = await deploy('specgate run --wait -- ./deploy.sh', env, files);
    expect(waited).toMatchObject({ code: 3, stderr: expect.stringMatching(/specgate: .*CreateService.* was refused/) });
    expect((await swarm.api.get('/services/by-rpc')).status).toBe(404);
    expect((await deploy('specgate run --lock shop -- ./deploy.sh', env, files)).code).toBe(0);
    expect((await swarm.api.get('/services/by-rpc')).status).toBe(200);
  });

  test("does not pass if a provider's own address sends it round the sidecar", { timeout: 120_000 }, async () => {
    const { folder } = await terraformProject('opentofu', '');
    const provider = JSON.stringify(dirname(realpathSync(program('docker-provider'))));
    const installation = `provider_installation {\n dev_overrides {\n "hashicorp/docker" = ${provider}\n }\n}\n`;
    writeFileSync(join(folder, 'cli.tfrc'), installation, { flag: 'a' });
    async function apply(host: string, line: string) {
      const name = unique('tofu');
      const spec = `task_spec {\n container_spec { image = "${IMAGE}" }\n }\n mode {\n replicated { replicas = 0 }\n }`;
      const text = `provider "docker" { host = ${host} }\nresource "docker_service" "a" {\n name = "${name}"\n ${spec}\n}`;
      writeFileSync(join(folder, 'services.tf'), text);
      const prepare = `ln -s ${program('opentofu')} $BIN/tofu && cd ${folder} && rm -f terraform.tfstate`;
      const env = { TF_CLI_CONFIG_FILE: join(folder, 'cli.tfrc'), HOME: folder, APPLY: 'tofu apply -auto-approve' };
      const { code, stderr } = await deploy(`${prepare} && specgate run --wait -- ${line}`, env);
      const exists = (await swarm.api.get(`/services/${name}`)).status === 200;
      return { code, exists, isNamed: stderr.includes('its block sets host') };
    }
    const literal = JSON.stringify(swarm.host);
    expect(await apply(literal, '$APPLY')).toEqual({ code: 2, exists: false, isNamed: true });
    const script = (host: string) => `sh -c 'docker service ls; $APPLY -var value=${host}; docker service ls'`;
    expect(await apply(literal, script('none'))).toEqual({ code: 3, exists: false, isNamed: true });
    expect(await apply('var.value', script(swarm.host))).toEqual({ code: 3, exists: true, isNamed: true });
    expect(await apply('var.value', script('$DOCKER_HOST'))).toEqual({ code: 0, exists: true, isNamed: false });
  });
});

suite('a deploy to Nomad', ['namespace', 'nomad'], () => {
  let prod: Nomad;
  let staging: Nomad;
  beforeAll(async () => {
    [prod, staging] = await Promise.all([startNomad(), startNomad()]);
  });

  /** $RUN registers a job that starts nothing. */
  async function deploy(line: string, env: NodeJS.ProcessEnv = {}, files = {}) {
    const Job = idleJob(undefined, { ParameterizedJob: {} });
    const addresses = { NOMAD_ADDR: prod.url, PROD: prod.url, STAGING: staging.url };
    const variables = { ...addresses, DOCKER_HOST: undefined, RUN: 'job run -detach -json job.json', ...env };
    const result = await shell(line, variables, { 'job.json': JSON.stringify({ Job }), ...files });
    const runsIn = [];
    for (const [name, { api }] of Object.entries({ prod, staging })) {
      const { status, text } = await api.get(jobPath(Job.ID));
      if (status === 200 && !JSON.parse(text).Stop) runsIn.push(name);
    }
    return { ...result, runsIn: runsIn.join() };
  }

  test.for([
    'NOMAD_ADDR=$PROD nomad $RUN',
    'NOMAD_ADDR=http://localhost:${PROD##*:}/ nomad $RUN',
    'NOMAD_ADDR=http://0.0.0.0:${PROD##*:} nomad $RUN',
    'nomad job run -address $PROD -detach -json job.json',
    'sudo nomad job run -address=$PROD -detach -json job.json',
    'sudo -E nomad $RUN',
  ])('undoes `%s` in a script that then fails', async (call) => {
    const result = await deploy(`specgate run --atomic --lock shop -- sh -c '${call} && exit 9'`);
    expect(result, result.stderr).toMatchObject({ code: 9, runsIn: '' });
  });

  test.for([
    ['nomad job run typo.hcl; nomad $RUN', 3, ''],
    ['nomad run - <typo.hcl; nomad job run -detach -json - <job.json', 3, ''],
    ['nomad job run -detach job.json || nomad $RUN', 0, 'prod'],
    ['nomad job run -output -json job.json; nomad job run -h; nomad $RUN & wait', 0, 'prod'],
    ['nomad job scale -detach typo 3; nomad $RUN', 3, ''],
    ['set -e; nomad job scale -detach typo 3 | cat; nomad $RUN', 3, ''],
    ['nomad job dispatch -meta a=b typo; nomad $RUN', 3, ''],
    ['nomad job scale typo 0; nomad job revert typo 1 || true; nomad $RUN', 0, 'prod'],
  ] as const)('after `%s`, where the CLI may send no write, exits %i', async ([script, code, runsIn]) => {
    const result = await deploy(`specgate run --atomic --lock shop -- sh -c '${script}'`, {}, { 'typo.hcl': 'job {' });
    expect(result, result.stderr).toMatchObject({ code, runsIn });
    expect(result.stderr.includes('nomad ended before it wrote')).toBe(code === 3);
  });

  test('lets a call reach another cluster, and fails if that was all that the script deployed', async () => {
    const elsewhere = 'nomad job plan -json job.json; NOMAD_ADDR=$STAGING nomad $RUN';
    const alone = await deploy(`specgate run --wait -- sh -c '${elsewhere}'`);
    expect(alone).toMatchObject({ code: 3, runsIn: 'staging', stderr: expect.stringContaining(staging.url) });
    expect(await deploy(`specgate run --wait --allow-empty -- sh -c '${elsewhere}'`)).toMatchObject({ code: 0 });
    const both = await deploy(`specgate run --wait -- sh -c '${elsewhere}; nomad $RUN'`);
    expect(both).toMatchObject({ code: 0, runsIn: 'prod,staging' });
  });

  test.for<[string, Record<string, string>]>([
    ['./deploy', { deploy: '#!/bin/sh\nexport NOMAD_ADDR=${NOMAD_ADDR:-$STAGING}\nnomad $RUN' }],
    [
      'sh deploy',
      { deploy: '. "$(dirname "$0")/lib"\n$BIN/nomad $RUN', lib: ': "${NOMAD_ADDR:=$STAGING}"\nexport NOMAD_ADDR' },
    ],
    ['make', { Makefile: 'export NOMAD_ADDR ?= $(STAGING)\nall:\n\tnomad $(RUN)' }],
    ['sh <deploy', { deploy: '[ -n "$NOMAD_ADDR" ] || export NOMAD_ADDR=$STAGING\nnomad $RUN' }],
  ])(
    "sends `%s` to the script's default address if the user set none, and else to the user's",
    async ([call, files]) => {
      const unset = await deploy(`specgate run -- ${call}`, { NOMAD_ADDR: undefined }, files);
      expect(unset, unset.stderr).toMatchObject({ code: 0, runsIn: 'staging' });
      const set = await deploy(`specgate run --wait -- ${call}`, {}, files);
      expect(set, set.stderr).toMatchObject({ code: 0, runsIn: 'prod' });
    },
  );

  test("leaves a script from a pipe its default address, and guards it at the user's", async () => {
    const line = `echo 'NOMAD_ADDR=\${NOMAD_ADDR:-$STAGING} nomad $RUN' | specgate run`;
    expect(await deploy(`${line} -- sh`, { NOMAD_ADDR: undefined })).toMatchObject({ code: 0, runsIn: 'staging' });
    expect(await deploy(`${line} --wait -- sh`)).toMatchObject({ code: 0, runsIn: 'prod' });
  });

  test('keeps its front beside one that a flag adds', async () => {
    const line = `specgate run --swift-upstream http://127.0.0.1:1/v3 --atomic --lock shop -- sh -c 'nomad $RUN && exit 9'`;
    expect(await deploy(line)).toMatchObject({ code: 9, runsIn: '' });
  });
});
