// One stored version of a job, and its spec: the job less what the server owns.
import type { Snapshot } from '../../guard/decide.ts';
import { mapField, withFields, without } from '../../json/edit.ts';
import { digits, pick, replace, text } from '../../json/in-place.ts';
import { countValues, MAX_VALUES, nestingDepth } from '../../json/scanner.ts';
import { field, isObject, type Json, type JsonObject, listAt, parseJson, stringifyJson } from '../../json/value.ts';
import type { RawHeaders } from '../../relay/http/message.ts';
import { elementPath } from '../../spec/paths.ts';

/** Far more than a job has. */
export const MAX_JOB_DEPTH = 64;
const SERVER_OWNED = new Set([
  'Status',
  'StatusDescription',
  'Stable',
  'Version',
  'CreateIndex',
  'ModifyIndex',
  'JobModifyIndex',
  'SubmitTime',
  'NomadTokenID',
  'VersionTag',
  'ParentID',
  'Dispatched',
  'DispatchIdempotencyToken',
  'Payload',
]);
const SERVER_OWNED_IN_POLICY = new Set(['ID', 'Namespace', 'Target', 'CreateIndex', 'ModifyIndex']);

export interface Job {
  readonly id: string;
  readonly region: string;
  /** Made by a dispatch or a periodic launch. */
  readonly isChild: boolean;
  /** JobModifyIndex. */
  readonly index: string;
  /** Tells a job from an earlier one of the same name that was purged. */
  readonly createIndex: string;
  readonly version: number;
  readonly submitTime: bigint;
  readonly stable: boolean;
  readonly json: Buffer;
  /** Parsed on first use. Throws if the job is past the limits of a write. */
  readonly spec: JsonObject;
}

/** A job as the guard compares it. */
export interface JobSnapshot extends Snapshot {
  readonly spec: JsonObject;
  readonly job: Job;
  /** The headers with which Nomad gave the current job, for a reply that the sidecar makes itself. Empty on a base. */
  readonly replyHeaders: RawHeaders;
  /** On a base that is ready for a merge: the job that the caller made from it, without generated parts. */
  readonly submitted?: JsonObject;
  /** On a base that is ready for a merge: both the caller's edit and the rival's are verbatim (merge/verbatim.ts). */
  readonly isVerbatim?: boolean;
  /** Present if `spec` holds edits of a batch, which `job` and Nomad do not have yet. */
  readonly unsent?: { readonly plannedEdits: number };
}

/**
 * Undefined if the JSON is not a job. Nomad routes by the end of the path, so a read of the job `a/summary` gives the
 * summary of the job `a`.
 */
export function readJob(json: Buffer, maxDepth: number): Job | undefined {
  const found = pick(
    json,
    'id',
    'region',
    'parentid',
    'jobmodifyindex',
    'createindex',
    'version',
    'submittime',
    'stable',
  );
  const index = digits(found.jobmodifyindex);
  const createIndex = digits(found.createindex);
  const version = digits(found.version);
  if (index === undefined || createIndex === undefined || version === undefined) return undefined;
  let spec: JsonObject | undefined;
  return {
    id: text(found.id),
    region: text(found.region),
    isChild: text(found.parentid) !== '',
    index,
    createIndex,
    version: Number(version),
    submitTime: BigInt(digits(found.submittime) ?? 0),
    stable: found.stable?.bytes.toString() === 'true',
    json,
    get spec() {
      if (!spec && !isDecodable(json, maxDepth)) throw new Error('the stored job is too large or too deep to decode');
      // SubmitTime is as a rule the only long integer, and a text without one parses several times as fast.
      spec ??= specOf(parseJson(replace(json, [found.submittime, 'null']).toString()));
      return spec;
    },
  };
}

export function isDecodable(json: Buffer, maxDepth: number): boolean {
  return (json.length <= MAX_VALUES || countValues(json) <= MAX_VALUES) && nestingDepth(json) <= maxDepth;
}

export function specOf(job: Json): JsonObject {
  const policy = (value: JsonObject): JsonObject => without(value, SERVER_OWNED_IN_POLICY);
  return mapField(without(isObject(job) ? job : {}, SERVER_OWNED), 'TaskGroups', (stored) => {
    const group = mapField(withoutRepeats(stored), 'Scaling', policy);
    return mapField(group, 'Tasks', (task) => mapField(withoutRepeats(task), 'ScalingPolicies', policy));
  });
}

/**
 * Nomad appends its constraints for identities and Consul partitions each time that it admits a job, so a revert
 * stores them twice. A repeated constraint means nothing.
 */
function withoutRepeats(owner: JsonObject): JsonObject {
  const all = field(owner, 'Constraints');
  if (!Array.isArray(all) || all.length < 2) return owner;
  return withFields(owner, { Constraints: [...new Map(all.map((each) => [stringifyJson(each), each])).values()] });
}

/** The blocks in a list. */
export function blocks(owner: Json | undefined, list: string): JsonObject[] {
  return listAt(owner, list).filter(isObject);
}

export type NamedList = 'TaskGroups' | 'Tasks' | 'Services';

/** The task groups of a job, the tasks of a group, or the services of either, by name. */
export function named(parent: Json | undefined, list: NamedList): Map<Json | undefined, JsonObject> {
  return new Map(blocks(parent, list).map((each) => [field(each, 'Name'), each]));
}

export function countPath(group: string): string {
  return `${elementPath('TaskGroups', group)}.Count`;
}

/** For comparing two specs whatever their groups' counts. */
export function withoutCounts(spec: JsonObject): JsonObject {
  return mapField(spec, 'TaskGroups', (group) => withFields(group, { Count: null }));
}

/** A group that the source lacks keeps its own count. */
export function withCountsOf(spec: JsonObject, source: JsonObject): JsonObject {
  return mapField(spec, 'TaskGroups', (group) => {
    const namesake = named(source, 'TaskGroups').get(field(group, 'Name'));
    return namesake ? withFields(group, { Count: namesake.Count }) : group;
  });
}
