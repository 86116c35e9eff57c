// Turns the service writes of a stack deploy or of a rollback into a plan: what each would do, in which wave, after which.
import { setTimeout as sleep } from 'node:timers/promises';
import { field, type Json, type JsonObject } from '../../json/value.ts';
import { header, type HttpReply, type HttpRequest } from '../../relay/http/message.ts';
import { parseTarget, withQueryValue } from '../../relay/http/target.ts';
import type { Plan, PlannedWrite } from '../../release/contract.ts';
import { same } from '../../spec/compare.ts';
import type { Difference } from '../../spec/difference.ts';
import { classify, errorMessage } from './answers.ts';
import { type Daemon, nameOf, type Service } from './daemon.ts';
import { describeUpdate } from './describe-update.ts';
import { howToRunAgain } from './failed-run.ts';
import { SWARM } from './names.ts';
import { type Claim, clashOf, needsFirst, portsOf } from './ports.ts';
import { bodyOf, queryOf, type ServiceWrite } from './service-write.ts';
import { SERVICE } from './shapes.ts';
import { imageOf, isJob, masked, replicasOf, writableVolumes } from './specs.ts';
import { type Survey, wasDown } from './survey.ts';
import { isPaused } from './update-status.ts';
import { declaredIn, hasBadLabel, labelOf, labelsOf, WAIT_LABEL } from './workload.ts';

const WAVE_LABEL = 'specgate.wave';
/** A label that is nearly right would let a migration run beside the code that needs it. */
const LIKE_WAVE_LABEL = /^specgate[._-]waves?$/i;
const PORT_IN_USE = /is already in use by service '([^']+)'/;
/** Swarm's refusal of a stale write, to which the front adds what has changed. */
const CONFLICT = /update out of sequence \(specgate: /;
/** Swarm frees a port a moment after the write that gives it up. */
const RETRIES = { count: 20, pauseMs: 250 };

/** A write that has not been sent. */
export interface Draft extends Claim {
  readonly write: ServiceWrite;
  /** Absent for a create. */
  readonly service?: Service;
  /** From before any wave, where the stack has been read. */
  readonly survey?: Survey;
}

export interface Planner {
  readonly daemon: Daemon;
  readonly throttle: <T>(work: () => Promise<T>) => Promise<T>;
  /** Through the front. A write that leaves its service `unchanged` is only recorded. */
  readonly submit: (write: ServiceWrite) => Promise<HttpReply>;
  /** Sends a request as it is. */
  readonly probe: (request: HttpRequest) => Promise<HttpReply>;
}

export async function planDrafts(drafts: readonly Draft[], planner: Planner): Promise<Plan> {
  const ids = new Map<string, Promise<string | undefined>>();
  const networkId = (name: string): Promise<string | undefined> => {
    if (!ids.has(name)) ids.set(name, planner.daemon.networkId(name));
    return ids.get(name) as Promise<string | undefined>;
  };
  const claims = drafts.filter(({ current, next }) =>
    [current, next].some((spec) => portsOf(spec).length + writableVolumes(spec?.TaskTemplate).length > 0),
  );
  const needed = (draft: Draft): Draft[] =>
    claims.includes(draft) ? claims.filter((other) => needsFirst(draft, other)) : [];
  const neededBy = (draft: Draft): Draft[] =>
    claims.includes(draft) ? claims.filter((other) => needsFirst(other, draft)) : [];
  const publishes = drafts.some(({ service, next }) => !service && portsOf(next).length > 0);
  const all = publishes ? await planner.daemon.list<Service>('services') : [];
  const outsiders = all.filter(({ ID }) => !drafts.some(({ service }) => service?.ID === ID));

  const plannedOf = async (draft: Draft): Promise<PlannedWrite> => {
    const { name, service, current, next, write } = draft;
    const subject = { kind: 'service', name, key: keyOf(name), current };
    const first = needed(draft).map((other) => other.name);
    const send = (unchanged?: Service): Promise<boolean> =>
      sendDraft({ ...draft, write: { ...write, unchanged } }, first.length > 0, planner);
    if (!next) {
      const waves = neededBy(draft).map((other) => waveOf(other.next));
      const removal = { kind: 'service', name, id: service?.ID ?? write.ref };
      const deferred =
        waves.length > 0 ? undefined : ({ is: 'deferred', cluster: SWARM, place: SWARM, removal } as const);
      return { ...subject, action: 'remove', wave: Math.min(...waves), deferred, send };
    }
    const common = { ...subject, wave: waveOf(next), after: first.map(keyOf), send };
    if (!service) return { ...common, action: 'create', values: valuesOfNew(next) };
    const { isSame, restarts, ...difference } = await describeUpdate(next, service, write, networkId);
    const action = isJob(service.Spec) ? 'run' : isSame ? 'unchanged' : 'change';
    // Each of these does more than store a spec: it brings credentials, or resumes a rollout.
    const mustSend = header(write.request.headers, 'x-registry-auth') || isPaused(service);
    if (action === 'unchanged' && !mustSend) return { ...common, action, send: () => send(service) };
    const check = (): Promise<string | undefined> => planner.throttle(() => refusalOf(draft, first, planner));
    return { ...common, ...difference, action, restarts: restarts || action === 'run', check };
  };

  const problemOf = (draft: Draft): string | undefined => {
    const { next, service } = draft;
    if (hasBadLabel(next)) return `the label ${WAIT_LABEL} must be healthy, complete or none`;
    if (Number.isNaN(waveOf(next))) return `the label ${WAVE_LABEL} must be a whole number, such as -1`;
    const misspelt = labelsOf(next)
      .flatMap(Object.keys)
      .find((name) => name !== WAVE_LABEL && LIKE_WAVE_LABEL.test(name));
    if (misspelt) return `the label ${misspelt} is not known; type ${WAVE_LABEL}`;
    const rivals = [
      ...claims.filter((other) => other !== draft),
      ...(service ? [] : outsiders.map(({ Spec }) => ({ name: nameOf(Spec), next: Spec }))),
    ];
    const rival = claims.includes(draft) ? rivals.find((other) => clashOf(next, other.next)) : undefined;
    if (rival) return `port ${clashOf(next, rival.next)} is already in use by service ${rival.name}`;
    const late = needed(draft).find(
      (other) => other.next && (waveOf(other.next) > waveOf(next) || needsFirst(other, draft)),
    );
    return (
      late &&
      `it needs port ${clashOf(next, late.current)}, which ${late.name} cannot give up before it; move the port in two deploys`
    );
  };
  const refusals = drafts.flatMap((draft) => {
    const reason = problemOf(draft);
    return reason ? { kind: 'service', name: draft.name, reason } : [];
  });
  const writes = await Promise.all(drafts.map(plannedOf));
  const notes = drafts.flatMap(({ name, survey }, at) => {
    const advice = survey && writes[at]?.action === 'unchanged' && howToRunAgain(survey.service.Spec, survey.tasks);
    return advice
      ? `service ${name} is unchanged and its last run failed, so expect the deploy to fail; ${advice}`
      : [];
  });
  return { writes, refusals, notes };
}

/**
 * The ids of the services that are no bystanders, even if they are down when their wave comes: an earlier wave may be
 * what brought one down, or it may be a migration that a later wave waits for.
 */
export function mustPass(drafts: readonly Draft[]): Set<string> {
  const waves = drafts.flatMap(({ next }) => (next ? waveOf(next) : []));
  const [first, last] = [Math.min(...waves), Math.max(...waves)];
  return new Set(
    drafts.flatMap(({ survey, next }) => {
      if (!survey || !next) return [];
      const wave = waveOf(next);
      return (wave > first && !wasDown(survey)) || (wave < last && !declaredIn(next)) ? survey.service.ID : [];
    }),
  );
}

export function keyOf(name: string): string {
  return `service/${name.toLowerCase()}`;
}

/** NaN if the label is no whole number. A stack file's `${WAVE}` is empty when the variable is not set. */
function waveOf(spec: Json | undefined): number {
  const text = labelOf(spec, WAVE_LABEL);
  if (typeof text !== 'string' || text.trim() === '') return 0;
  return /^\s*[+-]?\d{1,9}\s*$/.test(text) ? Number(text) || 0 : Number.NaN;
}

function valuesOfNew(spec: JsonObject): Required<Difference>['values'] {
  const count = replicasOf(spec);
  const image = { path: 'TaskTemplate.ContainerSpec.Image', from: '', to: imageOf(spec.TaskTemplate) };
  return count === undefined ? [image] : [image, { path: 'Mode.Replicated.Replicas', from: '', to: String(count) }];
}

/** No service has version 0, so Swarm validates the spec and then refuses the update as out of sequence. */
async function refusalOf(
  { write, next }: Draft,
  first: readonly string[],
  { probe }: Planner,
): Promise<string | undefined> {
  const { request } = write;
  const reply = await probe({ ...request, target: withQueryValue(parseTarget(request.target), 'version', '0') });
  const message = errorMessage(reply);
  if (classify(reply).status === 'stale' || first.includes(PORT_IN_USE.exec(message)?.[1] ?? '')) return undefined;
  return masked(message, next?.TaskTemplate);
}

async function sendDraft(draft: Draft, awaitsPort: boolean, { submit, daemon }: Planner): Promise<boolean> {
  let { write } = draft;
  for (let tries = 1; ; tries++) {
    const reply = await submit(write);
    if (reply.status < 300 || (reply.status === 404 && write.request.method === 'DELETE')) return true;
    if (tries === RETRIES.count) return false;
    if (reply.status === 500 && CONFLICT.test(errorMessage(reply))) {
      const scaled = await afterScale(draft, daemon);
      if (!scaled || queryOf(scaled, 'version') === queryOf(write, 'version')) return false;
      write = scaled;
    } else if (awaitsPort && PORT_IN_USE.test(errorMessage(reply))) await sleep(RETRIES.pauseMs);
    else return false;
  }
}

/**
 * The write again with the service's present count, if only a scale has come since the plan read the service. Sent
 * directly, the write would have landed first and the scale after it, so the scale's count is the one that stays.
 */
async function afterScale({ write, service, next }: Draft, daemon: Daemon): Promise<ServiceWrite | undefined> {
  const isPlanned = service && next && String(service.Version.Index) === queryOf(write, 'version');
  if (!isPlanned || !field(next, 'Mode', 'Replicated') || declaredIn(next) === 'one-shot') return undefined;
  const now = await daemon.service(service.ID).catch(() => undefined);
  const Mode = field(now?.Spec, 'Mode');
  if (!now || !Mode || !same({ ...service.Spec, Mode }, now.Spec, SERVICE)) return undefined;
  const isScaled = replicasOf(now.Spec) !== replicasOf(service.Spec);
  const target = withQueryValue(parseTarget(write.request.target), 'version', String(now.Version.Index));
  const body = Buffer.from(JSON.stringify({ ...bodyOf(write), Mode }));
  return isScaled ? { ...write, request: { ...write.request, target, body } } : undefined;
}
