import { expect, test } from 'vitest';
import { ExpectedWrites } from '../../../src/cli/routing/expected-writes.ts';
import { ignoresFailureOf } from '../../../src/cli/routing/ignored-failures.ts';
import { dockerClients } from '../../../src/fronts/docker/clients/redirect.ts';

const front: any = { clients: dockerClients };
const WRITE = 'POST /v1.41/services/x/update?version=1';

/** Each step is a call of docker, or one of its requests. */
function rejected(text: string, ...steps: string[]) {
  const expected = new ExpectedWrites();
  for (const step of steps) {
    if (/^[A-Z]/.test(step)) expected.requested(front, step);
    else expected.started(front, { program: 'docker', args: step.split(' ') }, process.pid);
  }
  return expected.rejected([{ name: 'deploy.sh', text }]).map(({ name }) => name);
}

test.each([
  ['docker service update --image "$IMAGE" "$NAME"', true],
  ['for s in a b; do sudo docker -H "$HOST" service  update $s; done', true],
  ['docker service update web | tee log\r\n', true],
  ['docker service update db || true\ndocker service update web', true],
  ['docker service update web || true', false],
  ['docker service update \\\r\n  web || exit 0', false],
  ['if ! docker service update web; then echo skipped; fi', false],
  ['docker service update web\n[ $? = 0 ] || echo skipped', false],
  ['set -euo pipefail\nup() { docker service update "$1"; }\nup web || true', false],
  ['#!/bin/bash -e\nup() { docker service update "$1"; }\nup web || true', false],
  ['set -e\ndocker service update web 2>&1 | tee log', true],
  ['set -e\ndocker service update web &&\n  notify', true],
  ['migrate; code=$?\ndocker service update web', true],
  ['${DOCKER} service update web', true],
  ['set -eo pipefail\nup() { docker service update "$1" 2>&1 | tee log; }\nup web || true', false],
  ['set -e\nup() { docker service update --env-add "Q=a&b|c" "$1" &>log; }\nup web || true', false],
  ['set -e\ndocker service update web || true\ndocker service update "$DB" | tee log', false],
  ['docker service update web &&\n  notify ||\n  true', false],
  ['docker service update web | tee log\ncode=${PIPESTATUS[0]}', false],
  ['up() {\n  docker service update "$1"\n}\nup web\ncode=$?', false],
  ['set -e\nup() { echo $YES | docker service update "$1"; }\nup web || true', false],
  ['code = os.system("docker service update web")', false],
])('an update that sent nothing counts only if the script ignores that: %j', (text, counts) => {
  expect(rejected(text, 'service update --image shop:2 web', 'GET /v1.41/services/web')).toEqual(counts ? ['web'] : []);
});

test.each([
  ['set -e\n./up.sh', true],
  ['set -e\nsh -e up.sh', false],
  ['set -e\n. ./up.sh\nup web || true', false],
])('`set -e` covers another file only in the same shell: %j', (text, isIgnored) => {
  const scripts = [
    { name: 'deploy.sh', text },
    { name: 'up.sh', text: 'up() { docker service update "$1"; }' },
  ];
  expect(ignoresFailureOf(scripts, 'docker', 'service update', ['web'])).toBe(isIgnored);
});

const SCRIPT = 'docker service update x; docker service create x; docker service scale x';
test.each([
  [['service update web', WRITE], []],
  [['service update web', WRITE, 'service update --typo 1 web'], ['web']],
  [['service scale web=1 typo=1', WRITE], ['web or typo']],
  [['service scale web=1 db=1', WRITE, WRITE], []],
  [['service update --force'], ['a service with no name']],
  [['service create --name=db postgres --name other --help x'], ['db']],
  [['service update shop_web', 'stack deploy -c x.yml shop', 'GET /services'], []],
  [
    ['stack deploy -c x.yml shop_eu', 'stack deploy -c x.yml shop'],
    ['shop_eu', 'shop'],
  ],
  [
    ['stack deploy -c x.yml shop', 'service update shop'],
    ['shop', 'shop'],
  ],
])('after %j, these were not written: %j', (steps, names) => {
  expect(rejected(SCRIPT, ...steps)).toEqual(names);
});
