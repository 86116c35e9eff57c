// What --skip-unchanged and --await-rollout do to a service update that the policy has let through.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Amendment, Postponed } from '../../../guard/contract.ts';
import { equal, type Json } from '../../../json/value.ts';
import { preserveStoredForm } from '../../../spec/stored-form.ts';
import type { SwarmApi, SwarmSnapshot, SwarmUpdate } from './api.ts';

const POLL_MS = 250;
/** Swarm marks a rollout a few milliseconds after the update that causes it, and never if no task has to be replaced. */
const START_MS = 2000;
/** No object has this version, so Swarm checks the caller's rights and the spec, and then refuses the update as stale. */
const NO_VERSION = '0';

export class Amender<Reply, Request> {
  readonly #update: SwarmUpdate;
  readonly #api: SwarmApi<Reply, Request>;
  /** A version that has had its time to start a rollout, and has not. */
  #quietVersion: string | undefined;

  constructor(update: SwarmUpdate, api: SwarmApi<Reply, Request>) {
    this.#update = update;
    this.#api = api;
  }

  async amend(spec: Json, current: SwarmSnapshot<Reply>, deadline: AbortSignal): Promise<Amendment<Reply> | undefined> {
    const { skipUnchanged, awaitRollout } = this.#api.options;
    const reply = skipUnchanged ? await this.#replyIfUnchanged(spec, current, deadline) : undefined;
    if (reply !== undefined) return { action: 'skip', reply };
    if (awaitRollout) await this.#postponeDuringRollout(spec, current, deadline);
    return skipUnchanged ? this.#withStoredSpelling(spec, current, deadline) : undefined;
  }

  async #replyIfUnchanged(
    spec: Json,
    current: SwarmSnapshot<Reply>,
    deadline: AbortSignal,
  ): Promise<Reply | undefined> {
    const { JobIteration, PausedRollout } = current.entry;
    // Each of these does more than store a spec: it runs a job, resumes a rollout or takes the previous credentials.
    if (JobIteration !== undefined || PausedRollout !== undefined || this.#update.usesPreviousSpec) return undefined;
    const api = this.#api;
    const reply = await api.acknowledge(spec, current, deadline);
    if (reply === undefined) return undefined;
    // A caller who may read need not be one who may write, and only the upstream can say.
    const { status } = await api.send(deadline, api.rewrite(NO_VERSION, spec));
    return status === 'stale' ? reply : undefined;
  }

  /** Swarm replaces tasks whose spec differs in any way, be it the order of a list or a default that is spelled out. */
  async #withStoredSpelling(
    spec: Json,
    current: SwarmSnapshot<Reply>,
    deadline: AbortSignal,
  ): Promise<Amendment<Reply> | undefined> {
    const api = this.#api;
    const [plain] = api.views;
    const found = current.view === plain ? current : await api.read(plain, deadline);
    if (found.version !== current.version) return undefined;
    const stored = api.decode(found.entry.Spec);
    const sent = (await api.withNetworkIds?.(spec, stored, deadline)) ?? spec;
    const spelled = preserveStoredForm(sent, stored, api.shape);
    return spelled === undefined || equal(spelled, sent) ? undefined : { action: 'send', spec: spelled };
  }

  /** Any update makes the release that is rolling out the rollback target, and so cancels its failure action. */
  async #postponeDuringRollout(spec: Json, current: SwarmSnapshot<Reply>, deadline: AbortSignal): Promise<void> {
    const running = current.entry.Rollout === 'running';
    if (!running && !(await this.#mayBeStarting(current, deadline))) return;
    if (!(await this.#api.keepsTaskTemplate(spec, current.spec, deadline))) return;
    const polls = running ? Number.POSITIVE_INFINITY : START_MS / POLL_MS;
    throw new Postponed('a running rollout', (giveUp) => this.#untilMoved(current, polls, giveUp));
  }

  async #mayBeStarting({ version, spec, entry }: SwarmSnapshot<Reply>, deadline: AbortSignal): Promise<boolean> {
    const { Rollout, PreviousSpec, JobIteration } = entry;
    if (Rollout !== undefined || PreviousSpec === undefined || JobIteration !== undefined) return false;
    if (version === this.#quietVersion) return false;
    return !(await this.#api.keepsTaskTemplate(this.#api.decode(PreviousSpec), spec, deadline));
  }

  /** The start and the end of a rollout both move the service's version, and its progress does not. */
  async #untilMoved({ version, view }: SwarmSnapshot<Reply>, polls: number, signal: AbortSignal): Promise<void> {
    for (let poll = 0; poll < polls; poll++) {
      await sleep(POLL_MS, undefined, { signal });
      if ((await this.#api.read(view, signal)).version !== version) return;
    }
    this.#quietVersion = version;
  }
}
