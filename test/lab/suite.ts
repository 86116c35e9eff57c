// A describe() that is skipped, with the reason, on a machine that cannot run it.
import { describe, test } from 'vitest';
import { lacking, type Need } from './needs.ts';

export function suite(name: string, needs: Need[], body: () => void) {
  const reasons = lacking(needs);
  if (reasons.length === 0) describe(name, body);
  else test(name, (context) => context.skip(reasons.join('; ')));
}
