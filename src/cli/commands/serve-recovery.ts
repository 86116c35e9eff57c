// `serve --recover`: looks for releases whose `run` has died, and finishes each as `specgate recover` would.
import { hostname } from 'node:os';
import { LRUCache } from 'lru-cache';
import { sleep, systemClock, withTimeout } from '../../abort.ts';
import { groupBy } from '../../group-by.ts';
import type { Cluster } from '../../release/contract.ts';
import { inSpan } from '../../release/deps.ts';
import { clusterAt, History, homeOf } from '../../release/history.ts';
import { LEASE_MS, RENEW_MS } from '../../release/lease.ts';
import type { LockStore } from '../../release/lock-contract.ts';
import { recover } from '../../release/recover.ts';
import { EXIT_NO_LOCK } from '../../release/report.ts';
import type { Values } from '../../settings/setting.ts';
import { throttle } from '../../telemetry/export-health.ts';
import { readRecoverToken } from '../flags/config.ts';
import type { FrontConfig } from '../flags/front-config.ts';
import { GENERAL } from '../flags/table.ts';
import type { Core } from '../sidecar.ts';
import { LIST_MS } from './histories.ts';
import { openForWriting, releaseIn, type Writing } from './writing.ts';

const POLL_MS = 3_000;
/** A release that could not be finished, or read, is tried again after this long. */
const RETRY_MS = 60_000;
/** Each recovery has its own connections and memory. The others stay interrupted until a later look. */
const MAX_UNDER_WAY = 32;

/** Resolves when `stop` has fired and the recoveries under way have let go of their locks. */
export async function keepRecovering(
  fronts: readonly FrontConfig[],
  given: Values,
  core: Core,
  stop: AbortSignal,
): Promise<void> {
  const { log, tracer, parent } = core.telemetry;
  const actor = given.get(GENERAL.actor) ?? `sidecar on ${hostname()}`;
  const capable = fronts.filter(({ definition }) => definition.deploy);
  const open = (chosen: readonly FrontConfig[], token: string | undefined): Promise<Writing> =>
    openForWriting(
      chosen,
      given.as('recover').withEnv({ ...given.env, NOMAD_TOKEN: token, NOMAD_NAMESPACE: undefined }),
      core,
    );
  const underWay = new Map<string, Promise<unknown>>();
  const triedAt = new LRUCache<string, true>({ max: 1024, ttl: RETRY_MS });

  const finish = async (history: History, token: string | undefined): Promise<boolean> => {
    const { name } = history;
    const writing = await open(capable, token);
    const say = (...lines: string[]): void =>
      lines.forEach((line) => log.info({ release: name, text: line.trim() }, 'recovering'));
    const progress = { say, update() {}, finish: (subject: string, status: string) => say(`${subject}: ${status}`) };
    const { exit, status } = await inSpan(
      'specgate.recover',
      { clock: systemClock, progress, tracer, context: parent },
      async (deps) => {
        const home = await withTimeout(LIST_MS, [stop], (signal) => homeOf(history, writing.clusters, signal));
        const release = releaseIn(
          { name, locks: clusterAt(writing.clusters, home.locks.place).locks },
          writing,
          { actor, stop, lockTimeoutMs: LEASE_MS + RENEW_MS },
          deps,
        );
        return recover({ ...release, install: writing.install, abandon: stop, capMs: undefined, logLines: 0 }, deps);
      },
    ).finally(writing.close);
    if (status) log[exit === 0 ? 'info' : 'error']({ release: name, status }, 'recovered');
    return exit === 0 || exit === EXIT_NO_LOCK;
  };

  const watch = async (front: FrontConfig): Promise<void> => {
    const mayLog = throttle();
    const report = ({ message: cause }: Error): void => {
      // On a worker node there are no releases to look for, and that is no fault.
      const level = /not a Swarm manager/i.test(cause) ? 'debug' : 'warn';
      if (!stop.aborted && mayLog())
        log[level]({ front: front.definition.name, cause }, 'cannot look for interrupted releases');
    };
    let reader: { token: string | undefined; writing: Writing } | undefined;
    while (!stop.aborted) {
      try {
        // Whatever token the sidecar was started with is not one that it was given for this.
        const token = readRecoverToken(given);
        if (!reader || reader.token !== token) reader = { token, writing: await open([front], token) };
        for (const { key, history } of await findAbandoned(reader.writing.clusters[0] as Cluster, stop, report)) {
          if (underWay.has(key) || triedAt.has(key) || underWay.size >= MAX_UNDER_WAY) continue;
          const finishing = finish(history, token)
            .catch((error: Error) => log.error({ release: history.name, cause: error.message }, 'cannot recover'))
            .then((isDone) => isDone || triedAt.set(key, true))
            .finally(() => underWay.delete(key));
          underWay.set(key, finishing);
        }
      } catch (error) {
        report(error as Error);
      }
      await sleep(systemClock, POLL_MS, stop);
    }
  };
  await Promise.all(capable.map(watch));
  await Promise.all(underWay.values());
}

/**
 * The names that have a release with no end, and whose lock is free or has missed two renewals. The recovery then waits
 * for the lock like any deploy, so a wrong clock costs only that wait. A record that cannot be read hides no other.
 */
async function findAbandoned(
  cluster: Cluster,
  stop: AbortSignal,
  report: (error: Error) => void,
): Promise<{ key: string; history: History }[]> {
  return withTimeout(LIST_MS, [stop], async (signal) => {
    const pieces = await cluster.locks.records.listAll(['journal'], signal);
    const held = pieces.length > 0 ? await cluster.locks.list(signal) : [];
    const found = [];
    for (const [key, [piece]] of groupBy(pieces, ({ place, group, revision }) => `${place} ${group} ${revision}`)) {
      const { name = '' } = (await piece.read(signal).catch(report)) ?? {};
      const locks = cluster.locksAt(piece.place) as LockStore;
      const isAlive = held.some(
        (lock) =>
          lock.name === name && lock.namespace === locks.namespace?.name && (lock.idleMs ?? 0) < 2 * RENEW_MS + 1_000,
      );
      if (isAlive || name === '') continue;
      const history = await History.list(locks, name, () => undefined, signal).catch(report);
      if (history?.unfinished?.number === piece.revision) found.push({ key, history });
    }
    return found;
  });
}
