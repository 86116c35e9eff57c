// The flags with which `run` guards a whole deploy.
import { countFromZero, duration, onOff } from '../../settings/parsers.ts';
import type { Setting, Values } from '../../settings/setting.ts';

const MAX_LOCK_NAME_LENGTH = 200;

export const RELEASE = {
  atomic: {
    flag: 'atomic',
    parse: onOff,
    help: 'lock, wait, and undo every change if the command or a rollout fails, or run is stopped',
  },
  lock: {
    flag: 'lock',
    placeholder: 'NAME',
    parse: lockName,
    help: "start the command only while holding this lock in the cluster; --atomic takes a stack's name by default",
  },
  wait: {
    flag: 'wait',
    parse: onOff,
    help: 'after the command, wait until each service or job that it changed is healthy, or exit 3',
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
    parse: (text) => (/^0+\s*(ms|s|m|h)?$/i.test(text) ? 0 : duration(text)),
    help: 'how long to wait for the lock; 0 tries once',
  },
  waitTimeout: {
    flag: 'wait-timeout',
    placeholder: 'TIME',
    fallback: '5m',
    parse: duration,
    help: 'how long to wait for the rollouts, and as long again for an undo',
  },
} as const satisfies Record<string, Setting<unknown>>;

export interface ReleaseOptions {
  readonly atomic: boolean;
  readonly lock: string | undefined;
  readonly lockTimeoutMs: number;
  readonly wait: boolean;
  readonly waitTimeoutMs: number;
  readonly retries: number;
}

/** Undefined if `run` is to guard single writes only. */
export function readReleaseOptions(values: Values): ReleaseOptions | undefined {
  const atomic = values.get(RELEASE.atomic) ?? false;
  const options = {
    atomic,
    lock: values.get(RELEASE.lock),
    lockTimeoutMs: values.get(RELEASE.lockTimeout),
    wait: atomic || (values.get(RELEASE.wait) ?? false),
    waitTimeoutMs: values.get(RELEASE.waitTimeout),
    retries: values.get(RELEASE.retry),
  };
  return options.wait || options.lock !== undefined || options.retries > 0 ? options : undefined;
}

/** Any text on one line. Letter case counts, as it does in the name of a stack or a job. */
export function lockName(text: string): string {
  const name = text.trim().normalize();
  if (name === '') throw new Error('type a name; is a variable in it unset?');
  if (name.length > MAX_LOCK_NAME_LENGTH) throw new Error(`type at most ${MAX_LOCK_NAME_LENGTH} characters`);
  if (/\p{Cc}/u.test(name)) throw new Error('type a name on one line, with no control character');
  return name;
}
