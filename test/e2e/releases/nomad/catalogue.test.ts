// The live part of the catalogue: every kind of job in one deploy, through four releases in turn.
import { beforeAll, expect, test } from 'vitest';
import { api, type Nomad, startNomad, waitFor } from '../../../lab/index.ts';
import { CASES, KINDS } from '../../../lab/nomad-catalogue.ts';
import { suite } from '../../../lab/suite.ts';
import { pause, startDeploy } from './deploying.ts';

suite('the catalogue of jobs on a real Nomad', ['root', 'nomad', 'busybox'], () => {
  let nomad: Nomad;
  beforeAll(async () => {
    nomad = await startNomad({ client: true });
  });

  test.each([
    ['first deploy', 0],
    ['unchanged re-run', 0],
    ['good release', 0],
    ['crash', 3],
  ])(
    '%s',
    async (situation, exitCode) => {
      // deploy-verdicts.test.ts waits for a crash under the default restart policy, and deploy-wait.test.ts for a promotion.
      const cases = CASES.filter(
        (each) =>
          each.situation === situation && each.expected !== 'waits' && each.kind !== 'service with every default',
      );
      const idOf = (kind: string) => `kind-${Object.keys(KINDS).indexOf(kind)}`;
      const end = pause();
      const run = startDeploy(nomad, ['--wait'], ['echo "$NOMAD_ADDR"', end.line]);
      await end.reached(run);
      const through = api(await waitFor('the address', () => run.stdout.trim()));
      for (const { kind, job } of cases) await through.ok('PUT', '/v1/jobs', { Job: job(idOf(kind)) });
      await end.resume();

      const { code, stderr } = await run.result();
      for (const { name, kind, expected, says } of cases) {
        const verdicts = stderr.matchAll(
          new RegExp(`^specgate: job ${idOf(kind)}: (healthy|failed|rolled back|timed out): (.*)`, 'gm'),
        );
        const [, state, detail] = [...verdicts].at(-1) ?? [];
        expect(state, `${name}\n${stderr}`).toBe(expected);
        if (says) expect(detail, name).toMatch(says);
      }
      expect(code, stderr).toBe(exitCode);
    },
    150_000,
  );
});
