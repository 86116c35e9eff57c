// Finds the stored releases of a name in the clusters at hand.
import { anyOf } from '../../abort.ts';
import { groupBy } from '../../group-by.ts';
import { revisionsIn } from '../../release/archive.ts';
import type { Cluster } from '../../release/contract.ts';
import { History } from '../../release/history.ts';
import type { LockStore, Piece } from '../../release/lock-contract.ts';
import { eventOf } from '../../release/record.ts';
import { asUsageError, UsageError } from '../../settings/setting.ts';
import { lockName } from '../flags/release.ts';

export const LIST_MS = 60_000;
const MAX_CANDIDATES = 20;

export interface Located {
  readonly cluster: Cluster;
  readonly history: History;
}

/** The deadline of a look at the records, which any number of reads share. */
export function listSignal(): AbortSignal {
  return anyOf([AbortSignal.timeout(LIST_MS)]).signal;
}

/** One for each name and place. A namespace that the user has chosen leaves out the others, unless `everywhere`. */
export async function findHistories(
  cluster: Cluster,
  report: (problem: string) => void,
  everywhere = false,
): Promise<Located[]> {
  const signal = listSignal();
  const { records, namespace, place } = cluster.locks;
  const pieces = (await records.listAll(['journal', 'release'], signal)).filter(
    (piece) => everywhere || !namespace?.isChosen || piece.place === place,
  );
  const locate = async (own: [Piece, ...Piece[]]): Promise<Located> => {
    const locks = cluster.locksAt(own[0].place) as LockStore;
    // A piece may be damaged or just removed, so the newest that has a name names them all.
    let name = '';
    for (const piece of own.toSorted((a, b) => b.revision - a.revision)) name ||= (await piece.read(signal)).name;
    return { cluster, history: new History(locks, name, revisionsIn(own, locks, name), report) };
  };
  const found = await Promise.all(
    [...groupBy(pieces, (piece) => `${piece.place} ${piece.group}`).values()].map(locate),
  );
  return found
    .filter(({ history }) => history.revisions.length > 0)
    .sort((a, b) => a.history.name.localeCompare(b.history.name));
}

/** The histories in which a release of that name began. A record in another namespace only holds a part of one. */
export async function homesOf(named: readonly Located[]): Promise<Located[]> {
  if (named.length < 2) return [...named];
  const signal = listSignal();
  const isHome = async ({ history }: Located): Promise<boolean> => {
    const records = await Promise.all(history.revisions.map((revision) => history.read(revision, signal)));
    return records.some((events) => eventOf(events ?? [], 'begun')?.home === undefined);
  };
  const homes = await Promise.all(named.map(isHome));
  return homes.includes(true) ? named.filter((_each, at) => homes[at]) : [...named];
}

export function noSuchName(name: string, all: readonly Located[]): string {
  const names = [...new Set(all.map(({ history }) => JSON.stringify(history.name)))];
  const similar = names.filter((other) => other.toLowerCase().includes(name.toLowerCase()));
  const candidates = (similar.length > 0 ? similar : names).slice(0, MAX_CANDIDATES).join(', ');
  const advice = candidates
    ? `there are releases of ${candidates}`
    : '`specgate run --atomic` stores one with each deploy';
  return `no release of ${JSON.stringify(name)} is stored; ${advice}`;
}

/** The name and the revision in a command's arguments. People also type a revision as `r3`, `v3` or `#3`. */
export function parseRelease(
  [name, revision, ...rest]: readonly string[],
  usage: string,
): { name: string; revision?: number } {
  const [, digits] = /^\s*[rv#]?(\d{1,9})\s*$/i.exec(revision ?? '') ?? [];
  if (name === undefined || rest.length > 0) throw new UsageError(`type \`specgate ${usage}\``);
  if (revision !== undefined && !digits)
    throw new UsageError(
      `the revision ${JSON.stringify(revision)} is not a number; \`specgate releases NAME\` shows the revisions`,
    );
  return {
    name: asUsageError(`the name ${JSON.stringify(name)} cannot be used: `, () => lockName(name)),
    revision: digits ? Number(digits) : undefined,
  };
}
