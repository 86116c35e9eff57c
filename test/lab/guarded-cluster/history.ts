// What a run records about one object. The spec is a few fields, and each holds the id of the write that set it.
// Nothing that is judged comes from a sidecar's logs or headers: clients and taps record what they saw on the wire.

export type Policy = 'strict' | 'spec' | 'merge';
export type Spec = Record<string, string>;

/** What a client's file has in a field that the client keeps. It must never be stored. */
export const FILE_VALUE = 'file';

/** `unsent` is the sidecar's own refusal. After `unknown`, the write may or may not have been applied. */
export type Verdict = 'applied' | 'conflict' | 'unsent' | 'unknown';

/** In milliseconds, all from one clock. */
export interface Interval {
  start: number;
  end: number;
}

/** The way to the cluster. A restarted sidecar has a new `life`. */
export interface Via {
  front: string;
  member: number;
  life: number;
}

export interface Read extends Interval {
  /** This traffic never makes a version go back, so the model may order by it. */
  version: number;
  spec: Spec;
  /** Counts the object's versions, where the upstream does. */
  ordinal?: number;
  /** Absent if it bypassed the sidecars. */
  via?: Via;
}

/** Sends the whole spec of `base`, with `field` set to `id`, on the condition that the version is still the base's. */
export interface Write extends Interval {
  id: string;
  field: string;
  policy: Policy;
  base: Read;
  /** The client itself had the version moved, with the spec left as it was, before it wrote. */
  touched?: boolean;
  /** The fields that it named in `Specgate-Keep`. There it may have sent the base's value, `FILE_VALUE` or nothing. */
  kept?: string[];
  /** Its base was read, and it was sent, under Nomad's authored index. */
  authored?: boolean;
  /** It set an autoscaled count by a register, which is an edit even under `authored`, and not by a scale. */
  registersCount?: boolean;
  verdict: Verdict;
  /** What a conflict said, for whoever reads the history. */
  reply?: string;
  via?: Via;
}

/** A write request between a sidecar and its upstream. */
export interface Send extends Interval {
  object: string;
  member: number;
  /** The write whose request this is. */
  by: string;
  /** The ids in its body. */
  carries: string[];
  /** What the upstream answered, and what of that reached the sidecar. */
  answered: Verdict;
  heard: Verdict;
  /** A fault parted it from its sidecar before the upstream had answered. A sidecar that hangs up is no fault. */
  orphaned?: { cause: 'sidecar killed' | 'connection cut'; at: number };
}

/** A side read that got an error, or no answer. */
export interface FailedRead extends Interval {
  object: string;
  /** The write that it was made for. */
  by: string;
  /** The call and how it failed, for whoever reads the history. */
  what?: string;
}

/** The upstream gave the object's lock to a member's sidecar, or that sidecar asked to give it back. */
export interface LockEvent {
  member: number;
  action: 'granted' | 'released';
  at: number;
}

/** What the promises depend on. */
export interface Terms {
  /** Whether the upstream checks a version and writes in one step. */
  atomic: boolean;
  /** `ledger` if a sidecar knows the bases that were read through it, or else how many versions the upstream keeps. */
  remembers: 'ledger' | number;
  /** The counts under a scaling policy. A scale of them does not move the authored index, and a write under it keeps them. */
  autoscaled?: string[];
  maxAttempts: number;
  /** Past it a side read is given up, perhaps before a tap has seen it. */
  writeTimeoutMs: number;
}

export interface History {
  object: string;
  terms: Terms;
  reads: Read[];
  writes: Write[];
  /** In order of arrival. */
  sends: Send[];
  failedReads: FailedRead[];
  /** When all of a member's connections were dropped, so that a side read could fail before it reached the tap. */
  resets: (Interval & { member: number })[];
  /** In order of time. */
  locks: LockEvent[];
  /** Read after all faults were mended and all clients had stopped. */
  final: Read;
}

export const overlap = (a: Interval, b: Interval) => a.start <= b.end && b.start <= a.end;
