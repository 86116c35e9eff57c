// The stored releases as the page shows them: who, when and why, and no image, count or log line.
import { withoutOutput } from '../../clusters/present.ts';
import type { Cluster } from '../../release/contract.ts';
import type { ReleaseRecord } from '../../telemetry/record.ts';
import { printable } from '../terminal.ts';
import { homesOf, type Located } from './histories.ts';
import { entriesOf, listHistories, standingOf } from './releases-view.ts';

const MAX_REVISIONS = 10;
const MAX_TEXT_LENGTH = 1000;

export interface Named {
  /** The names of its stored pieces. A piece never changes, so while these are the same it need not be read again. */
  readonly pieces: string;
  readonly releases: readonly ReleaseRecord[];
}

/** By place and name. `known` is what an earlier call found. */
export async function readReleases(
  front: string,
  cluster: Cluster,
  known: (key: string) => Named | undefined,
  signal: AbortSignal,
): Promise<Map<string, Named>> {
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
      found.set(key, isSame ? last : { pieces, releases: await recordsOf(front, home, named, signal) });
    }
  }
  return found;
}

async function recordsOf(
  front: string,
  home: Located,
  named: readonly Located[],
  signal: AbortSignal,
): Promise<ReleaseRecord[]> {
  const standing = await standingOf(home, named);
  const entries = await entriesOf(standing, 0, MAX_REVISIONS);
  const finished = await standing.home.history.finished(signal);
  const live = finished.findLast(({ ended }) => ended.status === 'deployed')?.revision.number;
  // A record is input like any other, so each field is named here, and is made plain text.
  return entries.map(
    ({ revision, status, time, actor, commit, namespace, cause, rollbackTo, recoveredBy, objects }) => ({
      front,
      kind: 'release',
      id: String(revision),
      name: plain(home.history.name),
      namespace,
      status,
      startedAt: String(time),
      endedAt: finished.find((each) => each.revision.number === revision)?.ended.time,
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
