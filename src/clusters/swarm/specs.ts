// What a service's spec says about how its tasks run and roll out.
import { field, type Json, type JsonObject, listAt, word } from '../../json/value.ts';
import { mask } from '../../release/mask.ts';

/** Swarm's own, for a service that sets none. */
const DEFAULT_MS = { monitor: 5_000, restartDelay: 5_000, stopGrace: 10_000 };
/** Nobody makes a server wait this long for its restart. It is how people run work on a schedule. */
const SCHEDULE_DELAY_MS = 60_000;
/** Services share these as a matter of course, and seldom mark them read-only: the daemon's socket, the time zone. */
const SYSTEM_PATH = /^\/(dev|etc|proc|run|sys|var\/run)(\/|$)/;

/** The Engine API counts time in nanoseconds, and a zero stands for the default. */
export function millisecondsOf(duration: Json | undefined, fallbackMs = 0): number {
  return Number(duration ?? 0) / 1e6 || fallbackMs;
}

export function isJob(spec: Json): boolean {
  return Boolean(field(spec, 'Mode', 'ReplicatedJob') ?? field(spec, 'Mode', 'GlobalJob'));
}

export function isGlobal(spec: Json): boolean {
  return Boolean(field(spec, 'Mode', 'Global') ?? field(spec, 'Mode', 'GlobalJob'));
}

/** Undefined for a global service, whose count depends on the nodes. */
export function replicasOf(spec: Json): number | undefined {
  if (isGlobal(spec)) return undefined;
  const mode = field(spec, 'Mode');
  return Number(field(mode, 'ReplicatedJob', 'TotalCompletions') ?? field(mode, 'Replicated', 'Replicas') ?? 1);
}

export function restartCondition(template: Json | undefined): Json {
  return field(template, 'RestartPolicy', 'Condition') ?? 'any';
}

export function restartDelayMs(template: Json | undefined): number {
  return Number(field(template, 'RestartPolicy', 'Delay') ?? DEFAULT_MS.restartDelay * 1e6) / 1e6;
}

/** Swarm starts such a task again after it has exited with 0, but only after a long delay. */
export function isScheduled(template: Json | undefined): boolean {
  return restartCondition(template) === 'any' && restartDelayMs(template) >= SCHEDULE_DELAY_MS;
}

/** Whether an exit with 0 can be what the task is for. */
export function mayComplete(template: Json | undefined): boolean {
  return restartCondition(template) !== 'any' || isScheduled(template);
}

/** `config` is a spec's UpdateConfig or RollbackConfig. */
export function monitorMs(config: Json | undefined): number {
  return millisecondsOf(field(config, 'Monitor'), DEFAULT_MS.monitor);
}

/** The time that the spec lets pass between the end of one task and the start of the next. */
export function handoverMs(template: Json | undefined, config: Json | undefined): number {
  const graceMs = millisecondsOf(field(template, 'ContainerSpec', 'StopGracePeriod'), DEFAULT_MS.stopGrace);
  return graceMs + millisecondsOf(field(config, 'Delay'));
}

export function imageOf(template: Json | undefined): string {
  return word(template, 'ContainerSpec', 'Image');
}

/** Hides the variables and arguments of a task's spec in a text that may quote them. */
export function masked(text: string, template: Json | undefined): string {
  const texts = (...path: string[]): string[] =>
    listAt(template, 'ContainerSpec', ...path).filter((item) => typeof item === 'string');
  const words = [...texts('Command'), ...texts('Args'), ...texts('Healthcheck', 'Test')];
  // A program that is given `--password=VALUE` quotes only the value, and a log may hold one line of a key.
  const values = [...texts('Env'), ...words].map((entry) => entry.slice(entry.indexOf('=') + 1));
  return mask(text, [...words, ...values, ...values.flatMap((value) => value.split('\n'))]);
}

/** Storing this spec starts no task. */
export function isIdle(spec: Json): boolean {
  return !isJob(spec) && replicasOf(spec) === 0;
}

/** The named volumes, and the folders of the host, in which a task of this template may keep data. */
export function writableVolumes(template: Json | undefined): string[] {
  return listAt(template, 'ContainerSpec', 'Mounts')
    .filter((mount) => ['volume', 'bind'].includes(word(mount, 'Type')) && !field(mount, 'ReadOnly'))
    .map((mount) => word(mount, 'Source').replace(/\/+$/, ''))
    .filter((source) => source !== '' && !SYSTEM_PATH.test(source));
}

/** Those that a write brings to a service. It shared the others with their users before, so it needs no one to make way. */
export function gainedVolumes(before: JsonObject | undefined, after: JsonObject | undefined): string[] {
  const had = writableVolumes(before?.TaskTemplate);
  return writableVolumes(after?.TaskTemplate).filter((source) => !had.includes(source));
}
