// Under `--history`, follows the deployment that a write starts, with that caller's token, to show it as a rollout.
import { setTimeout as sleep } from 'node:timers/promises';
import { digits, pick, text } from '../../../json/in-place.ts';
import { JsonScanner } from '../../../json/scanner.ts';
import { header } from '../../../relay/http/message.ts';
import { withTimeout } from '../../../relay/timeout.ts';
import { recordOutside } from '../../../telemetry/outside.ts';
import type { Rollout } from '../../../telemetry/record.ts';
import { shown, truncate } from '../../../telemetry/truncate.ts';
import type { NomadContext } from '../context.ts';
import type { Address } from '../identify-job.ts';
import { jobName } from '../regions.ts';
import { changedInVersion, readOfJob, readVersions } from './changed.ts';

/** Each holds a connection to Nomad, of which callers' own blocking queries need most. */
const MAX_WATCHED = 16;
/** The caller's token is held no longer than this after its write. */
const WATCH_MS = 30 * 60_000;
/** How long to wait for a deployment to begin. A batch job never has one. */
const BEGIN_MS = 5_000;
const PAUSE_MS = 100;
/** Well past the longest blocking query. */
const POLL_TIMEOUT_MS = 90_000;
const ENDED: Readonly<Record<string, Rollout['state']>> = {
  successful: 'completed',
  failed: 'failed',
  cancelled: 'replaced',
};

interface Watched {
  /** The latest write's. */
  address: Address;
  /** The job index of the first write. Deployments of earlier versions are no news. */
  readonly since: bigint;
  /** With no deployment running, the watch ends at this time. */
  idleAt: number;
  endAt: number;
  /** By deployment id. */
  readonly rollouts: Map<string, Rollout>;
}

export class Deployments {
  readonly #watched = new Map<string, Watched>();
  readonly #stop = new AbortController();

  watch(nomad: NomadContext, address: Address, index: string): void {
    if (!nomad.frontContext.writes.records.history) return;
    const key = `${address.job.region} ${jobName(address.job)}`;
    const times = { address, idleAt: performance.now() + BEGIN_MS, endAt: performance.now() + WATCH_MS };
    const known = this.#watched.get(key);
    if (known) Object.assign(known, times);
    if (known || this.#watched.size >= MAX_WATCHED) return;
    const watched = { ...times, since: BigInt(index), rollouts: new Map<string, Rollout>() };
    this.#watched.set(key, watched);
    void follow(nomad, watched, this.#stop.signal)
      // A token that may not read deployments still gets its write recorded.
      .catch(() => undefined)
      .then(() => {
        this.#watched.delete(key);
        for (const rollout of running(watched)) publish(nomad, { ...rollout, state: 'unknown', endedAt: now() });
      });
  }

  stop(): void {
    this.#stop.abort();
  }
}

async function follow(nomad: NomadContext, watched: Watched, stop: AbortSignal): Promise<void> {
  let index = '0';
  while (performance.now() < (running(watched).length > 0 ? watched.endAt : watched.idleAt)) {
    const query = { index, wait: running(watched).length > 0 ? '60s' : `${BEGIN_MS}ms` };
    await withTimeout(POLL_TIMEOUT_MS, stop, async (signal) => {
      const reply = await readOfJob(nomad.pools.endless, watched.address, '/v1/job/{id}/deployments', query, signal);
      index = header(reply.headers, 'x-nomad-index') ?? index;
      const deployments: Buffer[] = [];
      new JsonScanner(Infinity, (json) => deployments.unshift(json)).push(reply.body);
      for (const deployment of deployments) await note(nomad, watched, deployment, signal);
    });
    await sleep(PAUSE_MS, undefined, { ref: false });
  }
}

async function note(nomad: NomadContext, watched: Watched, json: Buffer, signal: AbortSignal): Promise<void> {
  const found = pick(json, 'id', 'status', 'statusdescription', 'jobversion', 'jobspecmodifyindex');
  const last = watched.rollouts.get(text(found.id));
  if (BigInt(digits(found.jobspecmodifyindex) ?? 0) < watched.since || last?.endedAt) return;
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
  publish(nomad, rollout);
  if (!reverts) return;

  const atMs = Date.now();
  const versions = await readVersions(nomad, watched.address, signal);
  const reverted = versions.find(({ version }) => version === Number(digits(found.jobversion)) + 1);
  if (!reverted) return;
  const changed = changedInVersion(reverted, versions);
  recordOutside(nomad.frontContext.writes, {
    ...named,
    object,
    verb: 'auto-rollback',
    atMs,
    changed,
    newVersion: reverted.index,
  });
}

function running({ rollouts }: Watched): Rollout[] {
  return [...rollouts.values()].filter(({ endedAt }) => !endedAt);
}

function publish({ frontContext }: NomadContext, rollout: Rollout): void {
  frontContext.writes.records.history?.addRollout(rollout);
}

function now(): string {
  return new Date().toISOString();
}
