// The stored releases as the page shows them: who, when and why, and no image, count or log line.
import { withoutOutput } from '../../clusters/present.ts';
import type { Revision } from '../../release/archive.ts';
import type { Cluster } from '../../release/contract.ts';
import { eventOf } from '../../release/record.ts';
import type { ReleaseRecord } from '../../telemetry/record.ts';
import { printable } from '../terminal.ts';
import { homesOf } from './histories.ts';
import { entriesOf, listHistories, type Standing, standingOf } from './releases-view.ts';

export const MAX_REVISIONS = 10;
const MAX_TEXT_LENGTH = 1000;

export interface Named {
  /** The names of its stored pieces. A piece never changes, so while these are the same it need not be read again. */
  readonly pieces: string;
  readonly releases: readonly ReleaseRecord[];
}

/** The newest `count` revisions, by place and name. `known` is what an earlier call found. */
export async function readReleases(
  front: string,
  cluster: Cluster,
  known: (key: string) => Named | undefined,
  signal: AbortSignal,
  count = MAX_REVISIONS,
): Promise<Map<string, Named>> {
  const readAt = new Date().toISOString();
  const all = await listHistories(cluster, () => undefined);
  const found = new Map<string, Named>();
  for (const name of new Set(all.map(({ history }) => history.name))) {
    const named = all.filter(({ history }) => history.name === name);
    for (const home of await homesOf(named)) {
      const { locks, all: revisions, unfinished } = home.history;
      const key = `${locks.place} ${name}`;
      const pieces = revisions.flatMap((revision) => revision.pieces.map(({ label }) => label)).join();
      const last = known(key);
      const isSame = last?.pieces === pieces && !unfinished;
      const releases = isSame ? last.releases : await recordsOf(front, await standingOf(home, named), count, signal);
      found.set(key, { pieces, releases: releases.map((release) => ({ ...release, readAt })) });
    }
  }
  return found;
}

async function recordsOf(
  front: string,
  standing: Standing,
  count: number,
  signal: AbortSignal,
): Promise<Omit<ReleaseRecord, 'readAt'>[]> {
  const { history } = standing.home;
  const entries = await entriesOf(standing, 0, count);
  const endOf = async (revision: Revision): Promise<[number, string | undefined]> => [
    revision.number,
    plain(eventOf((await history.read(revision, signal)) ?? [], 'ended')?.time),
  ];
  const ends = new Map(await Promise.all(history.revisions.slice(-count).map(endOf)));
  const live = Number((await history.last(signal))?.ended.live) || undefined;
  // A record is input like any other, so each field is named here, and is made plain text.
  return entries.map(
    ({ revision, status, time, actor, commit, namespace, cause, rollbackTo, recoveredBy, objects }) => ({
      front,
      kind: 'release',
      id: String(revision),
      name: plain(history.name),
      namespace,
      status,
      startedAt: String(time),
      endedAt: ends.get(Number(revision)),
      actor: plain(actor),
      commit: plain(commit),
      cause: plain(cause),
      rollbackTo,
      recoveredBy: plain(recoveredBy),
      live,
      objects: objects.map(({ kind, name, action, changed, cause: why, undo, problem }) => ({
        kind,
        name: plain(name) ?? '',
        action,
        changed: Array.isArray(changed) ? changed.map(String) : undefined,
        cause: plain(why),
        undo: plain(undo),
        problem: plain(problem),
      })),
    }),
  );
}

function plain(text: unknown): string | undefined {
  return typeof text === 'string' ? printable(withoutOutput(text)).slice(0, MAX_TEXT_LENGTH) : undefined;
}
