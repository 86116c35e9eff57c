// A copy of the working tree. Packing builds, and a build here would take dist/ away from the other tests.
import { must, ROOT, tempDir } from '../../lab/index.ts';

/** A git repository whose one commit is the working tree as it is now, less what .gitignore names. */
export async function copyOfSource() {
  const dir = tempDir();
  const git = (...args: string[]) => must('git', args, { cwd: dir, env: { GIT_CONFIG_GLOBAL: '/dev/null' } });
  await git('init');
  await git('--work-tree', ROOT, 'add', '--all');
  await git('-c', 'user.name=lab', '-c', 'user.email=lab@localhost', 'commit', '--message', 'Copy');
  await git('checkout', '--', '.');
  return { dir, files: (await git('ls-files')).split('\n') };
}
