// Puts a service back as it was before the command, and keeps what another writer has done to it since.
import { equal, type JsonObject } from '../../json/value.ts';
import type { HttpReply } from '../../relay/http/message.ts';
import type { Undone, UndoOptions, Watch } from '../../release/contract.ts';
import { classify, errorMessage } from './answers.ts';
import { type DaemonCall, refusal, type Service, type Task } from './daemon.ts';
import { type Credentials, findCredentials, NO_CREDENTIALS, registryOf, withoutUpdates } from './earlier-spec.ts';
import { wentBack } from './fate.ts';
import { type Way, wayBack } from './going-back.ts';
import { RolloutJudge } from './judge.ts';
import type { Session } from './session.ts';
import { imageOf, masked } from './specs.ts';
import { isRunning, runs } from './tasks.ts';
import { changesSpec, targetOf } from './undo-target.ts';
import type { Update } from './update.ts';

const CREDENTIALS_GONE = 'any registry credentials that it had are gone; deploy it again with --with-registry-auth';

/** A service that the command wrote, and the judge that has followed its release. */
export interface Written {
  readonly session: Session;
  readonly id: string;
  readonly judge: RolloutJudge;
}

export class Restoration {
  readonly #written: Written;
  readonly #updates: readonly Update[];
  /** A write of ours that has no answer. A second rollback would take the first one back. */
  #unanswered:
    | { readonly version: number; readonly spec: JsonObject; readonly result: () => Promise<Undone> }
    | undefined;

  constructor(written: Written, updates: readonly Update[]) {
    this.#written = written;
    this.#updates = updates;
  }

  async run(options: UndoOptions): Promise<Undone> {
    for (;;) {
      const undone = await this.#attempt(options);
      if (undone) return undone;
    }
  }

  /** Undefined if the service changed between the read and the write. */
  async #attempt(options: UndoOptions): Promise<Undone | undefined> {
    const { session, id, judge } = this.#written;
    const reading = await session.undoReadings.next(id, options.signal);
    const { service, tasks } = reading;
    if (!service) return { outcome: 'left', reason: 'another writer has removed it' };
    const { Spec: current, Version } = service;
    const sent = this.#unanswered;
    if (sent && sent.version !== Version.Index && equal(sent.spec, current)) return sent.result();

    judge.judge(reading, false);
    const target = targetOf(service, tasks, this.#updates, judge.workload);
    if ('outcome' in target) return target;
    const { spec } = target;
    const credentials = findCredentials(service, this.#updates);
    const changedSpec = changesSpec(this.#updates);
    // Credentials alone are worth a write, except to a job, which any write runs again.
    if (equal(spec, current) && (credentials !== 'in the previous spec' || service.JobStatus)) {
      if (!changedSpec) return { outcome: 'unchanged' };
      const outcome = wentBack(service) ? 'rolled back' : 'restored';
      return { outcome, ...(await this.#follow(spec, service, tasks)) };
    }

    // The command's credentials will do for the same registry, and must not be shown to another.
    const dropsCredentials = credentials === 'overwritten' && registryOf(spec) !== registryOf(current);
    const mayRollBack = credentials === 'overwritten' ? { ...service, PreviousSpec: undefined } : service;
    const way = wayBack(mayRollBack, spec, tasks.filter(isRunning).length);
    const stored = way.by === 'update' ? way.spec : spec;
    const result = async (): Promise<Undone> => {
      if (!changedSpec) return { outcome: 'unchanged' };
      const { watch, caveat } = await this.#follow(stored, service, tasks);
      return {
        outcome: 'restored',
        watch: stored === spec ? watch : this.#thenReturningOrder(watch, { before: spec, stored }, options),
        caveat: dropsCredentials ? CREDENTIALS_GONE : caveat,
      };
    };
    const headers = dropsCredentials ? ['X-Registry-Auth', NO_CREDENTIALS] : [];
    this.#unanswered = { version: Version.Index, spec: stored, result };
    const reply = await this.#send({ ...writeOf(service, stored, way, credentials), headers }, options);
    const { status } = classify(reply);
    if (status === 'applied') return result();
    if (status === 'failed') throw new Error(masked(refusal(reply).message, spec.TaskTemplate));
    if (status === 'stale') return undefined;
    return {
      outcome: 'left',
      reason: `Swarm refuses its earlier spec: ${masked(errorMessage(reply), spec.TaskTemplate)}`,
    };
  }

  #send(call: DaemonCall, options: UndoOptions): Promise<HttpReply> {
    const { session } = this.#written;
    return session.slots.run(() => session.write(call, options));
  }

  /** Watches the earlier spec come back. A name with no digest gives new tasks whichever build has that name now. */
  async #follow(
    stored: JsonObject,
    service: Service,
    tasks: readonly Task[],
  ): Promise<{ watch: Watch; caveat?: string }> {
    const { session, id } = this.#written;
    const updates = [{ before: service.Spec, stored, tasks, wasDown: false }];
    const watch = session.watch(id, new RolloutJudge({ stored, updates, workload: 'long-running' }));
    const { build, buildNode, tasks: earlier = [] } = this.#updates[0] ?? {};
    const image = imageOf(stored.TaskTemplate);
    const kept = new Set(
      tasks.filter((task) => isRunning(task) && runs(task, stored.TaskTemplate)).map(({ ID }) => ID),
    );
    if (build === undefined || earlier.filter(isRunning).every(({ ID }) => kept.has(ID))) return { watch };
    // A recovery may talk to another manager than the deploy did.
    const isSameNode = build && buildNode === (await session.node.id().catch(() => undefined));
    const now = isSameNode && (await session.node.buildNamed(image).catch(() => undefined));
    if (now) return { watch, caveat: now === build ? undefined : describeRebuild(image, build) };
    if (image !== imageOf(service.Spec.TaskTemplate)) return { watch };
    const look: Watch['look'] = async (excused, signal) => {
      const finding = await watch.look(excused, signal);
      const doubt = `${image} has no digest, so if it was rebuilt, the new build still runs`;
      return finding.state === 'healthy' ? { ...finding, detail: `${finding.detail}; ${doubt}` } : finding;
    };
    return { watch: { ...watch, look } };
  }

  /** Once the earlier tasks run, a second write takes the borrowed order out again. It replaces no task. */
  #thenReturningOrder(watch: Watch, borrowing: Pick<Update, 'before' | 'stored'>, options: UndoOptions): Watch {
    const { session, id } = this.#written;
    const look: Watch['look'] = async (excused, signal) => {
      const finding = await watch.look(excused, signal);
      if (finding.state !== 'healthy') return finding;
      const { service } = await session.undoReadings.next(id, signal);
      const target = service && withoutUpdates(service.Spec, [borrowing]);
      if (!target || 'paths' in target || equal(target.spec, service.Spec)) return finding;
      const write = writeOf(service, target.spec, { by: 'update', spec: target.spec }, 'in the spec');
      const reply = await this.#send(write, { ...options, signal });
      if (reply.status >= 300) throw refusal(reply);
      return finding;
    };
    return { ...watch, look };
  }
}

function describeRebuild(image: string, earlierId: string): string {
  const id = earlierId.replace('sha256:', '').slice(0, 12);
  const cure = `run \`docker tag ${id} ${image}\` and update the service with --force`;
  return `its earlier spec is stored, but ${image} was rebuilt and has no digest, so the new build still runs; ${cure}`;
}

function writeOf({ ID, Version }: Service, spec: JsonObject, { by }: Way, credentials: Credentials): DaemonCall {
  const query: Record<string, string> = { version: String(Version.Index) };
  if (by === 'rollback') query.rollback = 'previous';
  else if (credentials === 'in the previous spec') query.registryAuthFrom = 'previous-spec';
  return { route: 'POST /services/{id}/update', id: ID, query, body: spec };
}
