// The flags with which `run` guards a whole deploy.
import { count, countFromZero, duration, onOff, path } from '../../settings/parsers.ts';
import { type Setting, UsageError, type Values } from '../../settings/setting.ts';

const MAX_LOCK_NAME_LENGTH = 200;
const MAX_LOG_LINES = 1_000;

export const RELEASE = {
  atomic: {
    flag: 'atomic',
    parse: onOff,
    help: 'take a lock, wait until all is healthy, store the release, and undo it if anything fails',
  },
  lock: {
    flag: 'lock',
    placeholder: 'NAME',
    parse: lockName,
    help: "hold this lock in the cluster, which also names the releases; --atomic takes the stack's name",
  },
  wait: {
    flag: 'wait',
    parse: onOff,
    help: 'wait until each changed service or job is healthy, but undo nothing',
  },
  retry: {
    flag: 'retry',
    placeholder: 'N',
    fallback: '0',
    parse: countFromZero,
    help: 'run the command up to this many more times, if it failed after a version conflict',
  },
  lockTimeout: {
    flag: 'lock-timeout',
    placeholder: 'TIME',
    fallback: '15m',
    parse: (text) => (/^0+\s*[a-z]*$/i.test(text) ? 0 : duration(text)),
    help: 'how long to wait for the lock; 0 tries once',
  },
  waitTimeout: {
    flag: 'wait-timeout',
    placeholder: 'TIME',
    fallbackHelp: 'until 5m pass with no progress',
    parse: duration,
    help: 'the longest that the whole wait may take, and as long again for an undo',
  },
  allowEmpty: {
    flag: 'allow-empty',
    parse: onOff,
    help: 'let a deploy succeed whose command sent no request to the cluster',
  },
  logs: {
    flag: 'logs',
    placeholder: 'N',
    fallbackHelp: '10 on a terminal, 0 in CI',
    parse: logLines,
    help: "show this many of a failed task's last lines",
  },
  verify: {
    flag: 'verify',
    placeholder: 'CMD',
    parse: shellCommand,
    help: 'once all is healthy, run this shell command; if it fails, so does the deploy',
  },
  dryRun: {
    flag: 'dry-run',
    parse: onOff,
    help: 'show what a stack deploy or a rollback would change, and write nothing',
  },
  report: {
    flag: 'report',
    placeholder: 'FILE',
    parse: path,
    help: 'write the outcome of the release, and of each service or job, to this file as JSON',
  },
  maxReleases: {
    flag: 'max-releases',
    placeholder: 'N',
    fallback: '10',
    parse: count,
    help: 'how many revisions to keep in the cluster; the live one is always kept',
  },
} as const satisfies Record<string, Setting<unknown>>;

export interface ReleaseOptions {
  readonly verify: string | undefined;
  readonly dryRun: boolean;
  readonly report: string | undefined;
  readonly maxReleases: number;
  readonly atomic: boolean;
  readonly lock: string | undefined;
  readonly lockTimeoutMs: number;
  readonly wait: boolean;
  readonly waitTimeoutMs: number | undefined;
  readonly allowEmpty: boolean;
  readonly logLines: number | undefined;
  readonly retries: number;
}

/** Undefined if `run` is to guard single writes only. */
export function readReleaseOptions(values: Values): ReleaseOptions | undefined {
  const dryRun = values.get(RELEASE.dryRun) ?? false;
  const atomic = values.command !== 'run' || dryRun || (values.get(RELEASE.atomic) ?? false);
  const options = {
    atomic,
    dryRun,
    verify: values.get(RELEASE.verify),
    report: values.get(RELEASE.report),
    maxReleases: values.get(RELEASE.maxReleases),
    lock: values.get(RELEASE.lock),
    lockTimeoutMs: values.get(RELEASE.lockTimeout),
    wait: atomic || (values.get(RELEASE.wait) ?? false),
    waitTimeoutMs: values.get(RELEASE.waitTimeout),
    allowEmpty: values.get(RELEASE.allowEmpty) ?? false,
    logLines: values.get(RELEASE.logs),
    retries: values.get(RELEASE.retry),
  };
  if (atomic && values.hasFlag(RELEASE.wait) && !values.get(RELEASE.wait))
    throw new UsageError('--atomic always waits; for the lock alone, type --lock NAME in its place');
  if (!options.wait)
    refuseFlags(
      values,
      [RELEASE.waitTimeout, RELEASE.allowEmpty, RELEASE.logs, RELEASE.verify, RELEASE.report],
      '--wait or --atomic',
    );
  if (!atomic) refuseFlags(values, [RELEASE.maxReleases], '--atomic');
  if (!atomic && options.lock === undefined) refuseFlags(values, [RELEASE.lockTimeout], '--lock NAME or --atomic');
  return options.wait || options.lock !== undefined || options.retries > 0 ? options : undefined;
}

/** Whoever typed one of these expects a wait or a lock. A variable may be set for all the commands of a script. */
function refuseFlags(values: Values, settings: readonly Setting<unknown>[], needed: string): void {
  const idle = settings.find((setting) => values.hasFlag(setting));
  if (idle) throw new UsageError(`--${idle.flag} does nothing by itself; add ${needed}`);
}

function shellCommand(text: string): string {
  if (text.trim() === '') throw new Error('type a command; is a variable in it unset?');
  return text;
}

function logLines(text: string): number {
  const lines = countFromZero(text);
  if (lines > MAX_LOG_LINES) throw new Error(`type at most ${MAX_LOG_LINES}`);
  return lines;
}

/** Any text on one line. Letter case counts, as it does in the name of a stack or a job. */
export function lockName(text: string): string {
  const name = text.trim().normalize();
  if (name === '') throw new Error('type a name; is a variable in it unset?');
  if (name.length > MAX_LOCK_NAME_LENGTH) throw new Error(`type at most ${MAX_LOCK_NAME_LENGTH} characters`);
  if (/\p{Cc}/u.test(name)) throw new Error('type a name on one line, with no control character');
  return name;
}
