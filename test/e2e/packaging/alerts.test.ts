// deploy/alerts.yml: valid, firing when it should, and about series that a sidecar really has.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { api, freePort, must, program, ROOT, startDockerSidecar, startSwarm, touch } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { newService, readDraft } from '../../lab/docker-writes.ts';

const RULES = join(ROOT, 'deploy/alerts.yml');

suite('the alert rules', ['promtool'], () => {
  test('pass promtool, and fire in the cases of alerts.rules.yml', async () => {
    expect(await must(program('promtool'), ['check', 'rules', RULES])).toContain('SUCCESS');
    const cases = join(ROOT, 'test/e2e/packaging/alerts.rules.yml');
    expect(await must(program('promtool'), ['test', 'rules', cases])).toContain('SUCCESS');
  });
});

suite('the series in the alert rules', ['swarm'], () => {
  test('are all on /metrics after a write with an unknown base', async () => {
    const swarm = await startSwarm();
    const admin = `http://127.0.0.1:${await freePort()}`;
    const args = ['--admin-listen', admin, '--follow', 'off'];
    const sidecar = await startDockerSidecar(swarm.host, args);
    const path = await newService(swarm.api);
    const unseen = await readDraft(swarm.api, path);
    await touch(swarm.api, path);
    await unseen.send(sidecar.api);

    const { text } = await api(admin).get('/metrics');
    // Only a Nomad front has series of its own. nomad/stall.test.ts reads those.
    const named = readFileSync(RULES, 'utf8').match(/\bspecgate_(?!nomad_)\w+/g);
    expect(text.match(/^\w+/gm)).toEqual(expect.arrayContaining(named));
    expect(text).toMatch(/^specgate_writes_total\{(?=.*front="docker")(?=.*outcome="unknown-base")/m);
  });
});
