// Types the tutorial's commands into a shell, and expects each line of output that the page shows.
import { symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, test } from 'vitest';
import { IMAGE, program, run, SPECGATE, startSwarm, tempDir } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { codeBlocks } from './pages.ts';

/** Times, task ids and the widths of columns differ from run to run. */
const linesOf = (text: string) =>
  text
    .replace(/\d{4}-\d\d-\d\dT[\d:]+Z/g, 'TIME')
    .replace(/\b(?=[a-z]*\d)[a-z\d]{12}\b|(?<=task |logs )[a-z]{12}\b/g, 'ID')
    .split('\n')
    .map((line) => line.trim().replace(/ +/g, ' '))
    .filter(Boolean);

suite('docs/getting-started.md', ['swarm', 'docker-29'], () => {
  test('each command prints what the page says, and leaves the release that it says', {
    timeout: 400_000,
  }, async () => {
    const { api, host } = await startSwarm();
    await api.ok('POST', `/images/${IMAGE}/tag?repo=busybox&tag=1.37`);
    const [bin, cwd] = [tempDir(), tempDir()];
    symlinkSync(program('docker-29'), join(bin, 'docker'));
    writeFileSync(join(bin, 'specgate'), `#!/bin/sh\nexec '${process.execPath}' '${SPECGATE}' "$@"\n`, { mode: 0o755 });
    const PATH = [bin, process.env.PATH].join(delimiter);
    // The reader's folder is no repository, and a CI's own commit would show in the table.
    const env = { PATH, DOCKER_HOST: host, SPECGATE_ACTOR: 'you@dev', TMPDIR: bin, GITHUB_SHA: '', CI_COMMIT_SHA: '' };

    const blocks = codeBlocks('docs/getting-started.md');
    const stored: string[] = [];
    for (const [at, { language, text }] of blocks.entries()) {
      if (language !== 'sh') continue;
      const { code, stdout } = await run('sh', ['-c', `exec 2>&1\n${text}`], { env, cwd });
      const transcript = `$ ${text}${stdout}`;
      expect(code, transcript).toBe(0);
      const shown = blocks[at + 1]?.language === 'text' ? linesOf(blocks[at + 1].text) : [];
      const printed = linesOf(stdout);
      expect
        .soft(
          shown.filter((line) => !printed.includes(line)),
          transcript,
        )
        .toEqual([]);
      const releases = (await api.read('/services')).map(({ Spec }) => Spec.TaskTemplate.ContainerSpec.Env[0].at(-1));
      if (releases.join('') !== stored.at(-1)) stored.push(releases.join(''));
    }
    // Nothing, the two deploys, the killed one, its recovery, the rollback and the clean-up. Release 3 never stays.
    expect(stored).toEqual(['', '11', '22', '44', '22', '11', '']);
    expect(await api.read('/configs')).toEqual([]);
  });
});
