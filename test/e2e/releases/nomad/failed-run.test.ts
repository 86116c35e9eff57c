// A script that tidies its migration away without asking how it ended.
import { beforeAll } from 'vitest';
import { type Nomad, startNomad, unique } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { deploy, expectEnd, jobRun, release, running, sideBySide } from './deploying.ts';

suite('a migration that its script stops on Nomad', ['root', 'nomad'], () => {
  let nomad: Nomad;
  beforeAll(async () => {
    nomad = await startNomad({ client: true });
  });

  function migrate(code: number, flags: string) {
    const id = unique('migrate');
    const job = running(release(id, 'v1', { Type: 'batch', group: { Update: undefined } }), `exit ${code}`);
    const ended = `until "$NOMAD" job status -short ${id} | grep -q '^Status *= dead'; do sleep 0.2; done`;
    return deploy(nomad, ['--atomic', '--lock', id], [jobRun(job), ended, `"$NOMAD" job stop -detach ${flags} ${id}`]);
  }

  const FAILED = /failed before the command removed it: job migrate/;
  sideBySide({
    'fails the deploy if it failed and was stopped': async () => expectEnd(await migrate(9, ''), 3, FAILED),
    'fails the deploy if it failed and was purged': async () => expectEnd(await migrate(9, '-purge'), 3, FAILED),
    'passes if it completed': async () => expectEnd(await migrate(0, ''), 0, 'the deploy succeeded'),
  });
});
