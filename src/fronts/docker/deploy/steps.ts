// Finds out what one write to a service has stored. Swarm's reply does not say, and may never come.
import { setTimeout as sleep } from 'node:timers/promises';
import { equal, field, isObject, type JsonObject, parseUnambiguous } from '../../../json/value.ts';
import type { HttpReply } from '../../../relay/http/message.ts';
import { isDuplicate } from '../duplicate.ts';
import { asStored } from '../predict-stored.ts';
import { classify, errorMessage } from '../replies.ts';
import type { Call } from '../routes.ts';
import { type Daemon, nameOf, type Service, SWARM_TIMEOUT_MS, type Task } from './daemon.ts';
import type { Limiter } from '../../shared/limiter.ts';
import { type Survey, wasDown } from './survey.ts';

const POLL_MS = 250;
/** With these words the daemon gives up on a write that the managers may still commit. */
const GAVE_UP = /deadline|leader|cancel|unavailable/i;

interface Posted {
  readonly call: Call;
  /** Absent if the daemon might read it otherwise than we do. */
  readonly body: JsonObject | undefined;
}

/** A write, with what was there just before it was sent. */
export type Intent =
  | ({ readonly verb: 'create'; readonly name: string; readonly namesakeId: string | undefined } & Posted)
  | ({
      readonly verb: 'update';
      readonly build: Update['build'];
      readonly wasDown: boolean;
      readonly rollsBack: boolean;
      readonly replacesAuth: boolean;
    } & Posted &
      Survey)
  | { readonly verb: 'remove'; readonly service: Service }
  /** An update that was acknowledged unsent. */
  | ({ readonly verb: 'keep' } & Survey)
  /** It names no service. */
  | { readonly verb: 'miss'; readonly ref: string };

export type Answer =
  | { readonly outcome: 'applied'; readonly id?: string }
  /** `at` is when the answer was given up, by the monotonic clock. */
  | { readonly outcome: 'unknown'; readonly at: number };

export interface Update {
  readonly before: JsonObject;
  readonly stored: JsonObject;
  /** The service's tasks just before the write. */
  readonly tasks: readonly Task[];
  readonly wasDown: boolean;
  /** The id of the image that those tasks ran, if its name has no digest and one of them was on the daemon's node. */
  readonly build?: Promise<string | undefined>;
  /** The write may have replaced the registry credentials, which no read shows. */
  readonly replacesAuth: boolean;
}

export type Step = { readonly id: string; readonly name: string } & (
  | { readonly did: 'create'; readonly stored: JsonObject }
  | ({ readonly did: 'update' } & Update)
  | { readonly did: 'remove' }
  | { readonly did: 'unknown'; readonly reason: string }
);

/** Undefined if the reply proves that nothing was applied. */
export function answerIn(reply: HttpReply): Answer | undefined {
  const { status } = classify(reply);
  if (status === 'applied') {
    const id = field(parseUnambiguous(reply.body), 'ID');
    return { outcome: 'applied', id: typeof id === 'string' ? id : undefined };
  }
  if (status !== 'failed' || reply.status < 500) return undefined;
  const mayComeLate = reply.status > 500 || GAVE_UP.test(errorMessage(reply));
  return { outcome: 'unknown', at: mayComeLate ? performance.now() : Number.NEGATIVE_INFINITY };
}

export function nameIn(intent: Intent): string {
  if (intent.verb === 'create') return intent.name;
  return intent.verb === 'miss' ? intent.ref : nameOf(intent.service.Spec);
}

/** Rejects if the cluster cannot be read, and may then be called again. */
export async function settle(
  daemon: Daemon,
  slots: Limiter,
  { intent, answer }: { readonly intent: Intent; readonly answer: Answer },
  signal?: AbortSignal,
): Promise<Step | 'none'> {
  for (;;) {
    // A write whose answer was lost may be on its way still, until the daemon's own time for it has run out.
    const isFinal = answer.outcome === 'applied' || performance.now() - answer.at > SWARM_TIMEOUT_MS;
    const step = await slots.run(() => look(daemon, intent, answer));
    if (step !== 'none' || isFinal) return step;
    await sleep(POLL_MS, undefined, { signal });
  }
}

async function look(daemon: Daemon, intent: Intent, answer: Answer): Promise<Step | 'none'> {
  const applied = answer.outcome === 'applied';
  if (intent.verb === 'create') return lookAtCreate(daemon, intent, answer);
  if (intent.verb === 'miss') {
    const reason = 'another writer created it just as the command wrote to it';
    return applied ? { id: intent.ref, name: intent.ref, did: 'unknown', reason } : 'none';
  }
  const { ID: id, Spec: before, PreviousSpec, Version } = intent.service;
  const named = { id, name: nameOf(before) };
  if (intent.verb === 'remove') return applied || !(await daemon.service(id)) ? { ...named, did: 'remove' } : 'none';

  const now = await daemon.service(id);
  const earlier = { tasks: intent.tasks, wasDown: intent.verb === 'keep' ? wasDown(intent) : intent.wasDown };
  if (intent.verb === 'keep') {
    // The spec may have got there by another's write, after the survey.
    const stored = now?.Spec ?? before;
    return { ...named, ...earlier, did: 'update', before: stored, stored, replacesAuth: false };
  }
  if (!applied && now?.Version.Index === Version.Index) return 'none';
  const { build, replacesAuth } = intent;
  const stored = intent.rollsBack ? PreviousSpec : await storedBy(daemon, intent, applied, now);
  if (!stored) return { ...named, did: 'unknown', reason: 'it is not known what the command stored' };
  return { ...named, ...earlier, did: 'update', before, stored, build, replacesAuth };
}

async function storedBy(
  daemon: Daemon,
  update: Extract<Intent, { verb: 'update' }>,
  applied: boolean,
  now: Service | undefined,
): Promise<JsonObject | undefined> {
  const { Spec: before } = update.service;
  // The spec that directly follows `before` is ours, unless ours changed nothing and another's came on top of it.
  if (applied && now && equal(now.PreviousSpec, before)) {
    if (equal(now.Spec, before) || !(await isPosted(daemon, update, before))) return now.Spec;
  }
  return (await findPosted(daemon, update, now)) ?? predict(update);
}

async function lookAtCreate(
  daemon: Daemon,
  intent: Extract<Intent, { verb: 'create' }>,
  answer: Answer,
): Promise<Step | 'none'> {
  const { name } = intent;
  if (answer.outcome === 'applied' && answer.id) {
    const now = await daemon.service(answer.id);
    // A service with no previous spec is as it was created.
    const stored = now && !now.PreviousSpec ? now.Spec : ((await findPosted(daemon, intent, now)) ?? predict(intent));
    return { id: answer.id, name: now ? nameOf(now.Spec) : name, did: 'create', stored: stored ?? {} };
  }
  const reason = 'the reply to its creation was lost, and it cannot be told whether the command made it';
  if (!name) return { id: '', name: 'with no name', did: 'unknown', reason };
  const now = await daemon.serviceNamed(name);
  if (!now || now.ID === intent.namesakeId) return 'none';
  const stored = await findPosted(daemon, intent, now);
  return stored ? { id: now.ID, name, did: 'create', stored } : { id: now.ID, name, did: 'unknown', reason };
}

/** The service's spec or its previous one, if that is what the body turns into. */
async function findPosted(daemon: Daemon, posted: Posted, now?: Service): Promise<JsonObject | undefined> {
  for (const spec of [now?.Spec, now?.PreviousSpec]) {
    if (spec && (await isPosted(daemon, posted, spec))) return spec;
  }
  return undefined;
}

async function isPosted(daemon: Daemon, { call, body }: Posted, spec: JsonObject): Promise<boolean> {
  return body !== undefined && isDuplicate(body, spec, (name) => daemon.networkId(name), call);
}

/** For a spec that is stored no longer, or never was. A flaw in it can make a deploy fail, but not succeed. */
function predict({ call, body }: Posted): JsonObject | undefined {
  const spec = body && asStored(body, call);
  return isObject(spec) ? spec : undefined;
}
