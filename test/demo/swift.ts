// The Swift part of the demo: OpenTofu's state lock on Swift's S3 API.
import assert from 'node:assert/strict';
import { program } from '../lab/index.ts';
import { startS3Sidecar } from '../lab/s3.ts';
import { SWIFT, startSwift } from '../lab/swift.ts';
import { s3Backend, s3Env, terraformProject } from '../lab/terraform.ts';
import { heading, type Part, show } from './part.ts';

export const swift: Part = {
  name: 'Swift',
  needs: ['namespace', ...SWIFT, 'opentofu'],
  async play() {
    heading('Swift: two people apply one OpenTofu state, whose s3 backend has use_lockfile = true.');
    const store = await startSwift();
    const backend = s3Backend(await store.newContainer());
    const [first, second] = await Promise.all(
      [1, 2].map(() => terraformProject('opentofu', backend, s3Env(store.url))),
    );
    await Promise.all([first.must(['init']), second.must(['init'])]);
    const guarded = { under: ['--s3-upstream', store.url] };
    const run = `specgate run --s3-upstream ${store.url} -- tofu apply`;

    heading('1. Directly');
    const direct = await first.apply('first');
    show('tofu apply', { ...direct, stderr: apiError(direct) });
    assert.match(apiError(direct), /NotImplemented/);

    heading('2. Through specgate, while the first apply holds the lock');
    const holder = first.heldApply('first', [], guarded);
    await holder.inside();
    const refused = await second.apply('second', [], guarded);
    show(run, { ...refused, stderr: apiError(refused) });
    assert.match(apiError(refused), /PreconditionFailed/);

    heading('3. Through specgate, willing to wait');
    const waiter = second.apply('second', ['-lock-timeout=2m'], guarded);
    assert.equal((await holder.finish()).code, 0);
    const waited = await waiter;
    show(`${run} -lock-timeout=2m`, waited, 'after the first');
    assert.equal(await first.must(['output', '-raw', 'value']), 'second');

    // The addresses exist only in the demo's network namespace.
    const user = process.env.LAB_NAMESPACE === 'user' ? ' --user --preserve-credentials' : '';
    const variables = Object.entries(s3Env((await startS3Sidecar(store.url)).url)).map((pair) => pair.join('='));
    return [
      `  export ${variables.join(' ')}   # through specgate; directly: ${store.url}`,
      `  nsenter --target ${process.pid}${user} --net ${program('opentofu')} -chdir=${first.folder} apply`,
    ].join('\n');
  },
};

/** OpenTofu wraps the store's answer over several lines. */
function apiError({ stderr }: { stderr: string }) {
  return /api error (.*?)(\* operation|Lock Info|$)/.exec(stderr.replace(/\s+/g, ' '))?.[1].trim() ?? stderr;
}
