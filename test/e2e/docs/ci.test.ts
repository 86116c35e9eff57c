import { expect, test } from 'vitest';
import { program, run } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { codeBlocks } from './pages.ts';

suite('docs/ci.md', ['actionlint'], () => {
  const lint = (input: string) => run(program('actionlint'), ['-'], { input });

  test('actionlint accepts the GitHub workflow, and would notice a slip in it', async () => {
    const { text } = codeBlocks('docs/ci.md').find((block) => block.text.includes('runs-on:'));
    expect(await lint(text)).toEqual({ code: 0, stdout: '', stderr: '' });
    expect((await lint(text.replace('cancelled()', 'canceled()'))).stdout).toContain('undefined function "canceled"');
  });
});
