// A copy of the working tree. Packing builds, and a build here would take dist/ away from the other tests.
import { cpSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { must, ROOT, tempDir } from '../../lab/index.ts';

/** A git repository whose one commit is the working tree, with the changes that are not yet committed. */
export async function copyOfSource() {
  const dir = tempDir();
  const listed = await must('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], { cwd: ROOT });
  const files = listed.split('\0').filter((file) => file && existsSync(join(ROOT, file)));
  for (const file of files) cpSync(join(ROOT, file), join(dir, file));

  const git = (...args: string[]) => must('git', args, { cwd: dir, env: { GIT_CONFIG_GLOBAL: '/dev/null' } });
  await git('init');
  await git('add', '.');
  await git('-c', 'user.name=lab', '-c', 'user.email=lab@localhost', 'commit', '--message', 'Copy');
  return { dir, files };
}
