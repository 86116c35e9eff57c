// What the version of Nomad's servers means for the sidecar. Before 1.4 a scale writes its count into the job's
// previous version too, so history hides a real conflict. Nothing that rests on history is done until the servers are
// shown to be newer.
import { field, parseUnambiguous } from '../../json/value.ts';
import type { HttpReply } from '../../relay/http/message.ts';
import type { Logger } from '../../telemetry/log.ts';
import { pick, text } from '../../json/in-place.ts';

export type Get = (path: string, query?: Record<string, string>) => Promise<HttpReply>;

export const TURNS_ONLY = 'writes only take turns: no rebase, no merge and no authored index';

function numbers(version: string): [major: number, minor: number, patch: number] {
  const [major = 0, minor = 0, patch = 0] = version.split('.').map((part) => Number.parseInt(part, 10) || 0);
  return [major, minor, patch];
}

function isBefore(version: string, major: number, minor: number): boolean {
  const [itsMajor, itsMinor] = numbers(version);
  return itsMajor < major || (itsMajor === major && itsMinor < minor);
}

export function rewritesHistory(version: string): boolean {
  return isBefore(version, 1, 4);
}

export function lacksLocks(version: string): boolean {
  return isBefore(version, 1, 7);
}

/**
 * Whether two writes can pass the same index check. Nomad's state store checks the index again on commit from 2.0.1,
 * and from Enterprise 1.10.11 and 1.11.5.
 */
export function losesUpdates(version: string): boolean {
  const [major, minor, patch] = numbers(version);
  if (major === 1 && version.includes('+ent')) return !((minor === 11 && patch >= 5) || (minor === 10 && patch >= 11));
  return major < 2 || (major === 2 && minor === 0 && patch < 1);
}

/** The versions of a region's servers, by default the agent's own. Empty if the token may not read nodes. */
export async function readServerVersions(get: Get, region?: string): Promise<string[]> {
  const list = parseUnambiguous((await get('/v1/agent/members')).body);
  const members = field(list, 'Members');
  const builds = (Array.isArray(members) ? members : [])
    .filter((member) => field(member, 'Tags', 'region') === (region ?? field(list, 'ServerRegion')))
    .filter((member) => field(member, 'Status') !== 'left')
    .map((member) => field(member, 'Tags', 'build'));
  return [...new Set(builds.filter((build) => typeof build === 'string'))];
}

/**
 * Shows that the leader is 1.4 or later without its version: Variables came with 1.4, any token may list them, and the
 * leader answers that request.
 */
export async function leaderKeepsHistory(get: Get): Promise<boolean> {
  const { status, body } = await get('/v1/vars', { namespace: '*', prefix: 'specgate/none' });
  return status === 200 && body.toString().startsWith('[');
}

/** Checks the servers at each read of a job and caches no verdict, so an upgrade or a downgrade counts at once. */
export class ServerVersions {
  readonly #log: Logger;
  /** By the region's name in Nomad's reply. A region whose servers always passed the check has no entry. */
  readonly #regions = new Map<string, 'turns-only' | 'upgraded'>();

  constructor(log: Logger) {
    this.#log = log;
  }

  /**
   * Rejects unless the servers that gave this job keep true history. Resolves to `upgraded` if earlier ones may not
   * have, since what they rewrote outlives them.
   */
  async check(job: Buffer, get: Get): Promise<'current' | 'upgraded'> {
    const found = pick(job, 'region', 'nodepool');
    const region = text(found.region);
    // From 1.6 the server gives every job a node pool, so a current Nomad is never asked for its version.
    if (text(found.nodepool) === '') await this.#ask(region, get);
    if (!this.#regions.has(region)) return 'current';
    if (this.#regions.get(region) === 'turns-only') {
      this.#log.info({ front: 'nomad', region }, 'Nomad is now 1.4 or later, so writes are rebased again');
      this.#regions.set(region, 'upgraded');
    }
    return 'upgraded';
  }

  async #ask(region: string, get: Get): Promise<void> {
    const versions = await readServerVersions(get, region);
    const keepsHistory = versions.length > 0 ? !versions.some(rewritesHistory) : await leaderKeepsHistory(get);
    if (keepsHistory) return;
    if (this.#regions.get(region) !== 'turns-only') {
      this.#log.warn(
        { front: 'nomad', region, releases: versions },
        `Nomad is not shown to be 1.4 or later, so ${TURNS_ONLY}`,
      );
      this.#regions.set(region, 'turns-only');
    }
    throw new Error('Nomad may rewrite job history');
  }
}

/** Leaves out each version that an old server's scale may have rewritten. Such a scale kept the SubmitTime. */
export function withoutRewritten(newestFirst: readonly Buffer[]): Buffer[] {
  const stamps = newestFirst.map((job) => pick(job, 'submittime').submittime?.bytes.toString());
  return newestFirst.filter((_job, at) => at === 0 || stamps[at] !== stamps[at - 1]);
}
