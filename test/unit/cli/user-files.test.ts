// What `run` makes of a user's scripts and Terraform files before it starts them.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { findOwnChoice, findOwnProxy, readScripts } from '../../../src/cli/routing/scripts.ts';
import { parseSudo } from '../../../src/cli/routing/sudo.ts';
import { readConfiguration } from '../../../src/cli/routing/terraform-files.ts';
import { nomadClients } from '../../../src/fronts/nomad/clients.ts';
import { tempDir } from '../../lab/basics.ts';

const LOCAL = 'http://127.0.0.1:4646';
const DEFAULT = 'export NOMAD_ADDR=${NOMAD_ADDR:-https://staging}';

function folderWith(files: Record<string, string>) {
  const cwd = tempDir();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), text);
  }
  return cwd;
}

function scriptsOf(line: string, files: Record<string, string>) {
  const [program, ...args] = line.split(' ');
  return readScripts({ program, args, cwd: folderWith(files) }, {});
}

const chooser = (line: string, files: Record<string, string>) =>
  findOwnChoice(scriptsOf(line, files), nomadClients, (address) => address === LOCAL)?.name;

describe("a script's own default address", () => {
  test.for([
    DEFAULT,
    `\uFEFF#!/bin/sh\r\n${DEFAULT}\r\n`,
    ': "${NOMAD_ADDR:="https://staging"}"',
    'nomad job run -address="${NOMAD_ADDR-$STAGING}" web.hcl',
    'NOMAD_ADDR\t?= https://staging',
    'ADDRESS := $(or $(NOMAD_ADDR),https://staging)',
    'ifndef NOMAD_ADDR\nNOMAD_ADDR := https://staging\nendif',
    'ifeq ($(NOMAD_ADDR),)\nexport NOMAD_ADDR = https://staging\nendif',
    'if [[ -z "${NOMAD_ADDR:-}" ]]; then\n  export NOMAD_ADDR=https://staging\nfi',
    '[ "x$NOMAD_ADDR" = x ] && NOMAD_ADDR=https://staging',
    'address = os.environ.get("NOMAD_ADDR", "https://staging")',
    "const address = process.env.NOMAD_ADDR ?? 'https://staging';",
    'ENV["NOMAD_ADDR"] ||= "https://staging"',
  ])('is found in %j', (text) => {
    expect(chooser('sh deploy', { deploy: text })).toBe('deploy');
  });

  test.for([
    `export NOMAD_ADDR=\${NOMAD_ADDR:-${LOCAL}}\r\ncurl "$NOMAD_ADDR/v1/jobs"`,
    `NOMAD_ADDR ?= ${LOCAL} # the local agent`,
    `# ${DEFAULT}`,
    `nomad status # not ${DEFAULT}`,
    'echo "${NOMAD_ADDR:-}"',
    'echo "deploying to ${NOMAD_ADDR:-the local agent}"',
    ': "${NOMAD_ADDR:?is needed}"',
    'NOMAD_ADDR=https://staging nomad status',
    'MY_NOMAD_ADDR ?= https://staging',
  ])('is not seen in %j, whose other clients stay guarded', (text) => {
    expect(chooser('sh deploy', { deploy: text })).toBeUndefined();
  });

  test.for<[string, Record<string, string>]>([
    ['ci/deploy', { 'ci/deploy': '#!/bin/sh\n. "$(dirname "$0")/found"', 'ci/found': DEFAULT }],
    ['bash -eu deploy', { deploy: 'cd ci && ./found', 'ci/found': `#!/bin/sh\n${DEFAULT}` }],
    ['sh -c . ./found', { found: DEFAULT }],
    ['make -C ci', { 'ci/Makefile': '-include found', 'ci/found': 'NOMAD_ADDR ?= https://staging' }],
    ['make -f found', { found: 'NOMAD_ADDR ?= https://staging' }],
    ['npm run deploy', { 'package.json': '{"scripts":{"deploy":"sh found"}}', found: DEFAULT }],
  ])('is found in a file that `%s` leads to', ([line, files]) => {
    expect(chooser(line, files)).toBe('found');
  });

  test('is taken to be there if the scripts are too many to read', () => {
    const chain = Array.from({ length: 300 }, (_, at) => [`${at}.sh`, `./${at + 1}.sh`]);
    expect(chooser('sh 0.sh', Object.fromEntries(chain))).toBeDefined();
    expect(chooser('sh 100.sh', Object.fromEntries(chain))).toBeUndefined();
  });

  test('is not looked for in a job file', () => {
    expect(chooser('sh deploy', { deploy: 'nomad job run web.hcl', 'web.hcl': DEFAULT })).toBeUndefined();
  });
});

test("a script's own proxy is found", () => {
  expect(findOwnProxy(scriptsOf('sh a', { a: 'export https_proxy=http://jump:3128' }))?.name).toBe('a');
  expect(findOwnProxy(scriptsOf('sh a', { a: 'docker build --build-arg HTTP_PROXY=$HTTP_PROXY .' }))).toBeUndefined();
});

describe('a Terraform configuration', () => {
  const read = (files: Record<string, string>) =>
    readConfiguration({ program: 'tofu', args: ['-chdir=env', 'apply'], cwd: folderWith(files) });
  const addresses = (text: string, name = 'main.tf') =>
    read({ [`env/${name}`]: text })
      ?.ownAddresses(nomadClients.provider)
      .map(({ text: address }) => address);

  test.for<[string, (string | undefined)[]]>([
    ['provider "nomad" { address = "http://a" }', ['http://a']],
    ['\uFEFFprovider nomad {\r\n  region = "b" // {\r\n  address="http://a"\r\n}\r\n', ['http://a']],
    ['provider "nomad" {\n  address = "http://${var.host}:4646"\n}', [undefined]],
    ['provider "nomad" {\n  address = var.address\n}', [undefined]],
    ['provider "nomad" {\n  # address = "http://a"\n  /* address = "http://b" */\n}', []],
    ['provider "nomad" {\n  address = null\n}\nprovider "vault" {\n  address = "http://a"\n}', []],
    ['locals {\n  a = <<-EOT\n  } {{\n  EOT\n}\nprovider "nomad" {\n  address = "http://a"\n}', ['http://a']],
  ])('gives the addresses in %j', ([text, expected]) => {
    expect(addresses(text)).toEqual(expected);
  });

  test('may be JSON', () => {
    expect(addresses('{"provider":{"nomad":[{"address":"http://a"}]}}', 'main.tf.json')).toEqual(['http://a']);
  });

  test('names its backend', () => {
    const configuration = read({ 'env/state.tf': 'terraform {\n  backend "swift" {}\n}' });
    expect([configuration.hasBackend('swift'), configuration.hasBackend('s3')]).toEqual([true, false]);
  });
});

test.for<[string, string, string, boolean]>([
  ['-nEu deploy docker ps', 'docker', 'deploy', true],
  ['--user=root -p -E -- docker ps', 'docker', 'root', false],
  ['--preserve-env=A,DOCKER_HOST -H A=b env B=c ./deploy.sh', './deploy.sh', 'root', true],
])('sudo %s runs %s as %s', ([line, program, user, keeps]) => {
  const sudo = parseSudo({ program: '/usr/bin/sudo', args: line.split(' ') });
  expect([sudo.command.program, sudo.user, sudo.keeps('DOCKER_HOST')]).toEqual([program, user, keeps]);
});
