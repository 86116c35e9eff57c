// What a cluster tells the page of how a service or job runs now.
import type { Finding } from '../release/contract.ts';
import type { StateRecord } from '../telemetry/record.ts';
import { healthOf, REMOVED } from './explanation.ts';

const MAX_ERRORS = 5;
/** What a health check printed or answered is the program's own output, like a log line. */
const CHECK_OUTPUT = /(health check failed(?: with exit code \d+)?|check ".*?" fails(?:: status \d+)?).*/s;
const PLACE = /(?:, \d+ times)? \((?:task \w{12}|allocation \w{8})(?: on [\w. -]+)?\)$/;

export type State = Pick<StateRecord, 'state' | 'detail' | 'errors'>;

export const GONE: State = { state: 'removed', detail: REMOVED.rollout.detail, errors: [] };

export function stateOf(finding: Finding, errors: State['errors']): State {
  return {
    state: healthOf(finding),
    detail: withoutOutput(finding.detail),
    errors: latestOf(errors),
  };
}

export function latestOf(errors: State['errors']): State['errors'] {
  return errors.toSorted((a, b) => a.time.localeCompare(b.time)).slice(-MAX_ERRORS);
}

/** A cause as the page may show it, which has no login. */
export function withoutOutput(cause: string): string {
  return cause.replace(CHECK_OUTPUT, (rest, check: string) => `${check}${PLACE.exec(rest)?.[0] ?? ''}`);
}
