// What the version of Nomad's servers means for the sidecar.
import { pick, text } from '../../json/in-place.ts';
import { field, listAt, parseUnambiguous } from '../../json/value.ts';
import type { HttpReply } from '../../relay/http/message.ts';

export type Get = (path: string, query?: Record<string, string>) => Promise<HttpReply>;

function numbers(version: string): [major: number, minor: number, patch: number] {
  const [major = 0, minor = 0, patch = 0] = version.split('.').map((part) => Number.parseInt(part, 10) || 0);
  return [major, minor, patch];
}

function isBefore(version: string, major: number, minor: number): boolean {
  const [itsMajor, itsMinor] = numbers(version);
  return itsMajor < major || (itsMajor === major && itsMinor < minor);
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
  const builds = listAt(list, 'Members')
    .filter((member) => field(member, 'Tags', 'region') === (region ?? field(list, 'ServerRegion')))
    .filter((member) => field(member, 'Status') !== 'left')
    .map((member) => field(member, 'Tags', 'build'));
  return [...new Set(builds.filter((build) => typeof build === 'string'))];
}

export function lacksNodePools(version: string): boolean {
  return isBefore(version, 1, 6);
}

/**
 * On an old Nomad a scale writes its count into the job's previous version too, which hides a real conflict. From 1.6,
 * which is past that fault, the server gives every job a node pool. No other version of a job is compared.
 */
export function isTrusted(job: Buffer): boolean {
  return text(pick(job, 'nodepool').nodepool) !== '';
}
