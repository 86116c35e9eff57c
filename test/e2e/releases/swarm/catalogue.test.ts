// The catalogue's live stories, deployed through `run --wait`. LAB_CATALOGUE=all deploys the rest too.
import { expect } from 'vitest';
import { suite } from '../../../lab/suite.ts';
import { startCatalogueCluster } from '../../../lab/swarm-catalogue/cluster.ts';
import { CATALOGUE } from '../../../lab/swarm-catalogue/table.ts';
import { useStacks } from './stacks.ts';

suite('the catalogue of workloads', ['swarm', 'docker-29'], () => {
  const lab = useStacks(startCatalogueCluster);

  for (const story of CATALOGUE.filter(({ live }) => live || process.env.LAB_CATALOGUE === 'all')) {
    lab.scenario(story.name, async (stack) => {
      for (const { name, part, verdict, says, isBystander } of story.releases) {
        const flags = ['--wait', ...(verdict === 'waits' ? ['--wait-timeout=10s'] : [])];
        const { code, stderr } = await lab.run(flags, stack.command({ it: part }, 'docker-29'));
        const verdicts = stderr.matchAll(
          /^specgate: service \S+: (?:healthy|failed|paused|rolled back|timed out): (.*)$/gm,
        );
        expect({ name, code, detail: [...verdicts].at(-1)?.[1] }, stderr).toEqual({
          name,
          code: verdict === 'healthy' ? 0 : isBystander ? 6 : 3,
          detail: expect.stringMatching(says),
        });
      }
    });
  }
});
