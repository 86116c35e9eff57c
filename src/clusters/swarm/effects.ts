// Finds out what one write to a service has stored. Swarm's reply does not say, and may never come.
import { setTimeout as sleep } from 'node:timers/promises';
import { unlessAborted } from '../../abort.ts';
import type { Sent } from '../../guard/contract.ts';
import { pick, text } from '../../json/in-place.ts';
import { equal, isObject, type JsonObject } from '../../json/value.ts';
import { type HttpReply, NoReply } from '../../relay/http/message.ts';
import type { Answer } from '../../release/contract.ts';
import { errorMessage } from './answers.ts';
import { type Daemon, type Service, SWARM_TIMEOUT_MS } from './daemon.ts';
import { isDuplicate, withNetworkIds } from './duplicate.ts';
import { runsTheSame } from './fate.ts';
import type { LocalNode } from './local-node.ts';
import { asStored, type Versioned } from './predict-stored.ts';
import type { Session } from './session.ts';
import { imageOf } from './specs.ts';
import { type Survey, wasDown } from './survey.ts';
import type { Update } from './update.ts';

const POLL_MS = 250;
/** With these words the daemon gives up on a write that the managers may still commit. */
const GAVE_UP = /deadline|leader|cancel|unavailable/i;
/** An update that was not applied, and never will be, since the version that it names has passed. */
const OVERTAKEN = 'overtaken';

interface Posted extends Versioned {
  /** Absent if the daemon might read it otherwise than we do. */
  readonly body: JsonObject | undefined;
}

/** A write, with what was there just before it was sent. */
export type Intent =
  | ({ readonly verb: 'create'; readonly name: string; readonly namesakeId: string | undefined } & Posted)
  | ({ readonly verb: 'update'; readonly rollsBack: boolean } & Pick<Update, 'wasDown' | 'mustPass' | 'replacesAuth'> &
      Posted &
      Survey)
  /** `keep` is an update that was not sent. Unless `isCurrent`, another's write may have brought its spec after the survey. */
  | ({ readonly verb: 'keep' | 'remove'; readonly isCurrent?: boolean } & Pick<Update, 'mustPass'> & Survey)
  /** It names no service, or adds nothing to what is known of one. */
  | { readonly verb: 'miss' | 'repeat' };

export type Effect = { readonly id: string } & (
  | { readonly did: 'create'; readonly stored: JsonObject }
  | ({ readonly did: 'update' } & Update)
  | ({ readonly did: 'remove' } & Pick<Update, 'before' | 'tasks'>)
  | { readonly did: 'unknown'; readonly reason: string }
);

export function answerIn(outcome: Sent<HttpReply> | Error): Answer | undefined {
  const lost = { is: 'lost', atMs: performance.now() } as const;
  if (outcome instanceof Error) return outcome instanceof NoReply ? lost : undefined;
  const { status, reply } = outcome;
  if (status === 'applied') return { is: 'applied', receipt: text(pick(reply.body, 'id').id) };
  if (status !== 'failed' || reply.status < 500) return undefined;
  return reply.status > 500 || GAVE_UP.test(errorMessage(reply)) ? lost : { ...lost, atMs: -Infinity };
}

/** Rejects if the cluster cannot be read, and may then be called again. */
export async function settle(
  session: Session,
  intent: Intent,
  answer: Answer,
  signal?: AbortSignal,
): Promise<Effect | undefined> {
  const build = intent.verb === 'update' ? buildBefore(intent, session.node) : undefined;
  for (;;) {
    // A write whose answer was lost may be on its way still, until the daemon's own time for it has run out.
    const isFinal = answer.is === 'applied' || performance.now() - answer.atMs > SWARM_TIMEOUT_MS;
    const looking = look(session, intent, answer);
    const effect = await (signal ? unlessAborted(looking, signal) : looking);
    signal?.throwIfAborted();
    if (effect === OVERTAKEN) return undefined;
    if (effect || isFinal) return effect?.did === 'update' ? { ...effect, ...(await build) } : effect;
    await sleep(POLL_MS, undefined, { signal });
  }
}

/** A stopped container stays until Swarm drops its task, so this can be asked after the write. */
async function buildBefore({ service, tasks }: Survey, node: LocalNode): Promise<Pick<Update, 'build' | 'buildNode'>> {
  if (imageOf(service.Spec.TaskTemplate).includes('@')) return {};
  const build = await node.buildRunBy(tasks).catch(() => undefined);
  return build ? { build, buildNode: await node.id() } : { build: '' };
}

async function look(session: Session, intent: Intent, answer: Answer): Promise<Effect | typeof OVERTAKEN | undefined> {
  const daemon = session.daemon();
  const applied = answer.is === 'applied';
  if (intent.verb === 'create') return lookAtCreate(session, intent, answer);
  if (!('service' in intent)) {
    const reason = 'another writer created it just as the command wrote to it';
    return applied && intent.verb === 'miss' ? { id: '', did: 'unknown', reason } : undefined;
  }
  const { service, tasks, mustPass } = intent;
  const { ID: id, Spec: before, PreviousSpec, Version } = service;
  if (intent.verb === 'remove')
    return applied || !(await session.services.get(id)) ? { id, did: 'remove', before, tasks } : undefined;
  const update = { id, did: 'update', tasks, mustPass } as const;
  if (intent.verb !== 'update') {
    const stored = intent.isCurrent ? before : ((await session.services.get(id))?.Spec ?? before);
    return { ...update, before: stored, stored, wasDown: wasDown(intent), replacesAuth: false };
  }
  const now = await session.services.get(id);
  if (!applied && now?.Version.Index === Version.Index) return undefined;
  if (!applied && now && (await leftNoTrace(daemon, intent, now))) return OVERTAKEN;
  const stored = intent.rollsBack ? PreviousSpec : await storedBy(daemon, intent, applied, now);
  if (!stored) return { id, did: 'unknown', reason: 'it is not known what the command stored' };
  return { ...update, before, stored, wasDown: intent.wasDown, replacesAuth: intent.replacesAuth };
}

/** The version also moves with a rollout or another's edit, so that alone does not show that the update was applied. */
async function leftNoTrace(
  daemon: Daemon,
  update: Extract<Intent, { verb: 'update' }>,
  now: Service,
): Promise<boolean> {
  const { Spec: before } = update.service;
  const sent = update.rollsBack ? undefined : await predict(daemon, update);
  if (!sent || runsTheSame(sent, before) || !runsTheSame(now.Spec, before)) return false;
  // Swarm's own rollback leaves no previous spec in which the update could be found.
  if (now.UpdateStatus?.State?.startsWith('rollback')) return false;
  return !(await findPosted(daemon, update, now));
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
  return (await findPosted(daemon, update, now)) ?? predict(daemon, update);
}

async function lookAtCreate(
  session: Session,
  intent: Extract<Intent, { verb: 'create' }>,
  answer: Answer,
): Promise<Effect | undefined> {
  const { name } = intent;
  const daemon = session.daemon();
  if (answer.is === 'applied' && answer.receipt) {
    const now = await session.services.get(answer.receipt);
    // A service with no previous spec is as it was created.
    const stored =
      now && !now.PreviousSpec
        ? now.Spec
        : ((await findPosted(daemon, intent, now)) ?? (await predict(daemon, intent)));
    return { id: answer.receipt, did: 'create', stored: stored ?? {} };
  }
  const reason = 'the reply to its creation was lost, and it cannot be told whether the command made it';
  if (!name) return { id: '', did: 'unknown', reason };
  const now = await session.slots.run(() => daemon.serviceNamed(name));
  if (!now || now.ID === intent.namesakeId) return undefined;
  const stored = await findPosted(daemon, intent, now);
  return stored ? { id: now.ID, did: 'create', stored } : { id: now.ID, did: 'unknown', reason };
}

/** The service's spec or its previous one, if that is what the body turns into. */
async function findPosted(daemon: Daemon, posted: Posted, now?: Service): Promise<JsonObject | undefined> {
  for (const spec of [now?.Spec, now?.PreviousSpec]) {
    if (spec && (await isPosted(daemon, posted, spec))) return spec;
  }
  return undefined;
}

async function isPosted(daemon: Daemon, posted: Posted, spec: JsonObject): Promise<boolean> {
  return posted.body !== undefined && isDuplicate(posted.body, spec, (name) => daemon.networkId(name), posted);
}

/** For a spec that is stored no longer, or never was. A flaw in it can make a deploy fail, but not succeed. */
async function predict(daemon: Daemon, posted: Posted): Promise<JsonObject | undefined> {
  const spec =
    posted.body && (await withNetworkIds(asStored(posted.body, posted), undefined, (name) => daemon.networkId(name)));
  return isObject(spec) ? spec : undefined;
}
