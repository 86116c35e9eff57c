// The Nomad part of the demo. It needs a server only, and so no root.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { lostIncrements } from '../lab/nomad-traffic.ts';
import { program, scaleJob, startNomad, startNomadSidecar, tempDir, waitFor } from '../lab/index.ts';
import { heading, type Part, show } from './part.ts';

const job = (release: number) => `job "web" {
  type = "batch"
  meta { release = "${release}" }
  group "web" {
    task "main" {
      driver = "raw_exec"
      config { command = "/bin/true" }
    }
  }
}
`;

export const nomad: Part = {
  name: 'Nomad',
  needs: ['namespace', 'nomad'],
  async play() {
    heading('Nomad: 16 writers each add 1 to a counter in one job, twice, with check-index.');
    const cluster = await startNomad();
    const sidecar = await startNomadSidecar(cluster);

    heading('1. Directly');
    const lost = await waitFor('a lost update', () => lostIncrements([cluster.api], 2));
    console.log(`  => 32 updates acknowledged, ${lost} lost`);

    heading('2. Through specgate');
    const lostThrough = await lostIncrements([sidecar.api], 2);
    console.log(`  => 32 updates acknowledged, ${lostThrough} lost`);
    assert.equal(lostThrough, 0);

    const file = join(tempDir(), 'web.nomad.hcl');
    writeFileSync(file, job(0));
    await cluster.cli.must(['job', 'run', '-detach', file]);
    let release = 0;
    async function planScaleRun({ cli }: Pick<typeof cluster, 'cli'>, count: number) {
      writeFileSync(file, job(++release));
      const [, index] = /-check-index (\d+)/.exec((await cli.run(['job', 'plan', file])).stdout);
      await scaleJob(cluster.api, 'web', count);
      const { code, stderr } = await cli.run(['job', 'run', '-detach', '-check-index', index, file]);
      show(`nomad job run -check-index ${index} web.nomad.hcl`, { code, stderr: stderr.split('\n')[0] });
      return { code, stderr };
    }

    heading('3. Directly, when an autoscaler confirms the count between plan and run');
    assert.match((await planScaleRun(cluster, 1)).stderr, /conflicting job modify index/);

    heading('4. Through specgate');
    assert.equal((await planScaleRun(sidecar, 1)).code, 0);

    heading('5. Through specgate, when it really does change the count');
    assert.match((await planScaleRun(sidecar, 3)).stderr, /changed since it was read: TaskGroups\.web\.Count/);

    // The addresses exist only in the demo's network namespace.
    const user = process.env.LAB_NAMESPACE === 'user' ? ' --user --preserve-credentials' : '';
    return [
      `  export NOMAD_ADDR=${sidecar.url}   # through specgate; directly: ${cluster.url}`,
      `  nsenter --target ${process.pid}${user} --net ${program('nomad')} job status`,
    ].join('\n');
  },
};
