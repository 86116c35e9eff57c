// Under `--history`, follows the deployment that a write starts, with that caller's token, to show it as a rollout.
import { setTimeout as sleep } from 'node:timers/promises';
import type { JobRequest } from '../../../clusters/nomad/api.ts';
import { JobReads } from '../../../clusters/nomad/job-reads.ts';
import { jobName } from '../../../clusters/nomad/regions.ts';
import { digits, pick, text } from '../../../json/in-place.ts';
import { JsonScanner } from '../../../json/scanner.ts';
import type { HttpClient } from '../../../relay/http/client.ts';
import { header } from '../../../relay/http/message.ts';
import { TOKEN_HELD_MS } from '../../../telemetry/history.ts';
import { recordOutside } from '../../../telemetry/outside.ts';
import type { RolloutRecord } from '../../../telemetry/record.ts';
import { shown, truncate } from '../../../telemetry/truncate.ts';
import type { FrontContext } from '../../front.ts';
import { changedInVersion } from './changed.ts';
import { tokenKey } from './tokens.ts';

/** Each holds a connection to Nomad, of which callers' own blocking queries need most. */
const MAX_WATCHED = 16;
/** How long to wait for a deployment to begin. A batch job never has one. */
const BEGIN_MS = 5_000;
const PAUSE_MS = 100;
const ENDED: Readonly<Record<string, RolloutRecord['state']>> = {
  successful: 'completed',
  failed: 'failed',
  cancelled: 'replaced',
};

interface Watched {
  /** The latest write's. */
  address: JobRequest;
  /** The job indexes of the writes, and of Nomad's reverts of those. A caller's token shows no other deployment. */
  readonly written: Set<string>;
  /** With no deployment running, the watch ends at this time. */
  idleAt: number;
  endAt: number;
  /** By deployment id. */
  readonly rollouts: Map<string, RolloutRecord>;
}

export class Deployments {
  readonly #client: HttpClient;
  readonly #frontContext: FrontContext;
  readonly #watched = new Map<string, Watched>();
  readonly #stop = new AbortController();

  constructor(client: HttpClient, frontContext: FrontContext) {
    this.#client = client;
    this.#frontContext = frontContext;
  }

  watch(address: JobRequest, index: string): void {
    const { history } = this.#frontContext.writes.records;
    if (!history) return;
    const { id: name, namespace, region } = address.job;
    const caller = tokenKey(address.headers) ?? header(address.headers, 'authorization');
    const object = { front: 'nomad', kind: 'job', id: jobName(address.job), name, namespace, region };
    history.noteRecent(object, caller === undefined ? undefined : address.headers);
    const key = `${address.job.region} ${jobName(address.job)}`;
    const times = { address, idleAt: performance.now() + BEGIN_MS, endAt: performance.now() + TOKEN_HELD_MS };
    const known = this.#watched.get(key);
    if (known) Object.assign(known, times).written.add(index);
    if (known || this.#watched.size >= MAX_WATCHED) return;
    const watched = { ...times, written: new Set([index]), rollouts: new Map<string, RolloutRecord>() };
    this.#watched.set(key, watched);
    void this.#follow(watched)
      // A token that may not read deployments still gets its write recorded.
      .catch(() => undefined)
      .then(() => {
        this.#watched.delete(key);
        for (const rollout of running(watched))
          history.addRollout({ ...rollout, state: 'unknown', endedAt: now(), isEndUnseen: true });
      });
  }

  stop(): void {
    this.#stop.abort();
  }

  async #follow(watched: Watched): Promise<void> {
    let index = '0';
    while (performance.now() < (running(watched).length > 0 ? watched.endAt : watched.idleAt)) {
      const query = { index, wait: running(watched).length > 0 ? '60s' : `${BEGIN_MS}ms` };
      const reads = new JobReads(this.#client, watched.address, this.#frontContext.limits.maxDepth);
      const reply = await reads.get('/deployments', this.#stop.signal, query);
      index = header(reply.headers, 'x-nomad-index') ?? index;
      const deployments: Buffer[] = [];
      new JsonScanner(Infinity, (json) => deployments.unshift(json)).push(reply.body);
      for (const deployment of deployments) await this.#note(watched, deployment, reads);
      await sleep(PAUSE_MS, undefined, { ref: false });
    }
  }

  async #note(watched: Watched, json: Buffer, reads: JobReads): Promise<void> {
    const found = pick(json, 'id', 'status', 'statusdescription', 'jobversion', 'jobspecmodifyindex');
    const last = watched.rollouts.get(text(found.id));
    if (!watched.written.has(digits(found.jobspecmodifyindex) ?? '') || last?.endedAt) return;
    const reverts = text(found.statusdescription).includes('rolling back to job version');
    const state = reverts ? 'rolled back' : (ENDED[text(found.status)] ?? 'running');
    if (last?.state === state) return;
    const { job } = watched.address;
    const object = { cluster: 'nomad', kind: 'job', id: truncate(jobName(job)) };
    const named = { front: 'nomad', name: shown(job.id), namespace: shown(job.namespace) };
    const times = { startedAt: last?.startedAt ?? now(), endedAt: state === 'running' ? undefined : now() };
    const rollout = { ...named, kind: object.kind, id: object.id, state, ...times };
    watched.rollouts.set(text(found.id), rollout);
    watched.idleAt = performance.now() + BEGIN_MS;
    this.#frontContext.writes.records.history?.addRollout(rollout);
    if (!reverts) return;

    const atMs = Date.now();
    const versions = await reads.history();
    const reverted = versions.find(({ version }) => version === Number(digits(found.jobversion)) + 1);
    if (!reverted) return;
    watched.written.add(reverted.index);
    const changed = changedInVersion(reverted, versions);
    recordOutside(this.#frontContext.writes, {
      ...named,
      object,
      verb: 'auto-rollback',
      atMs,
      changed,
      newVersion: reverted.index,
    });
  }
}

function running({ rollouts }: Watched): RolloutRecord[] {
  return [...rollouts.values()].filter(({ endedAt }) => !endedAt);
}

function now(): string {
  return new Date().toISOString();
}
