// One stored version of a job, and its spec: the job less what the server owns.
import type { Snapshot } from '../../guard/decide.ts';
import { field, isObject, type Json, type JsonObject, parseJson } from '../../json/value.ts';
import { elementPath } from '../../guard/paths.ts';
import type { RawHeaders } from '../../relay/http/message.ts';
import { checkNesting } from '../shared/http-write.ts';
import { digits, pick, replace, text } from '../../json/in-place.ts';
import { mapField, without } from '../../json/edit.ts';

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
  try {
    checkNesting(json, maxDepth);
    return true;
  } catch {
    return false;
  }
}

export function specOf(job: Json): JsonObject {
  const policy = (value: JsonObject): JsonObject => without(value, SERVER_OWNED_IN_POLICY);
  return mapField(without(isObject(job) ? job : {}, SERVER_OWNED), 'TaskGroups', (group) =>
    mapField(mapField(group, 'Scaling', policy), 'Tasks', (task) => mapField(task, 'ScalingPolicies', policy)),
  );
}

/** The task groups of a job, or the tasks of a group, by name. */
export function named(parent: Json | undefined, list: 'TaskGroups' | 'Tasks'): Map<Json | undefined, JsonObject> {
  const members = field(parent, list);
  return new Map((Array.isArray(members) ? members : []).filter(isObject).map((each) => [field(each, 'Name'), each]));
}

export function countPath(group: string): string {
  return `${elementPath('TaskGroups', group)}.Count`;
}
