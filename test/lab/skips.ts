// A vitest reporter that names what was skipped and why. Under CI=true a skip fails the run.
import type { Reporter, TestModule } from 'vitest/node';

export class Skips implements Reporter {
  onTestRunEnd(modules: readonly TestModule[]) {
    const isCi = process.env.CI === 'true';
    let hasSkips = false;
    for (const test of modules.flatMap((module) => [...module.children.allTests('skipped')])) {
      const { note } = test.result() as { note?: string };
      // Without a note it was left out by -t, or by a failed hook, which is reported already.
      if (!note && !isCi) continue;
      console.error(`Skipped: ${test.fullName} (${test.module.relativeModuleId})${note ? `\n  ${note}` : ''}`);
      hasSkips = true;
    }
    if (!isCi || !hasSkips) return;
    console.error('Under CI=true a skipped test counts as a failure.');
    process.exitCode = 1;
  }
}
