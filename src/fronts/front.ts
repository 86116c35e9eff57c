// What every front is given, and what it offers in return.
import type { Socket } from 'node:net';
import type { Clock } from '../abort.ts';
import type { Policy } from '../guard/decide.ts';
import type { Guard } from '../guard/guard.ts';
import type { Ledger } from '../guard/ledger.ts';
import type { BufferBudget } from '../relay/buffer-budget.ts';
import type { Upstream } from '../relay/upstream.ts';
import type { Cluster, Plan } from '../release/contract.ts';
import type { Journal } from '../release/journal.ts';
import type { Telemetry } from '../telemetry/start.ts';
import type { WriteRecorder } from '../telemetry/writes.ts';

export interface FrontLimits {
  readonly maxBodyBytes: number;
  readonly maxDepth: number;
  readonly readTimeoutMs: number;
  readonly writeTimeoutMs: number;
}

export interface FrontContext {
  readonly upstream: Upstream;
  readonly clock: Clock;
  readonly guard: Guard;
  readonly ledger: Ledger;
  readonly budget: BufferBudget;
  readonly limits: FrontLimits;
  readonly telemetry: Telemetry;
  readonly writes: WriteRecorder;
  /** For a request that names none. */
  readonly policy: Policy;
  /** The paths that the caller does not own, for a request that names none. */
  readonly keep: readonly string[];
}

/** One line of `doctor`'s report. */
export type Finding =
  | { readonly level: 'ok'; readonly text: string }
  | { readonly level: 'warn' | 'fail'; readonly text: string; readonly fix: string };

export interface OpenCluster {
  readonly cluster: Cluster;
  /** From now on, every write through the front is part of that deploy. */
  join(journal: Journal): void;
  /**
   * From now on, the service writes of `docker stack deploy` are answered and not sent. In a dry run, no other write is
   * sent either. The function that it returns ends that, and gives them as a plan.
   */
  collect?(stack: string, isDryRun: boolean): () => Promise<Plan>;
}

export interface Front {
  /** What a TLS listener offers. */
  readonly alpn: readonly string[];
  /** A connection that is not `admitted` is past the limit, and gets a refusal in the API's own shape. */
  accept(socket: Socket, admitted: boolean): void;
  /** Resolves if the upstream answers. Otherwise it rejects with the cause. */
  probe(deadline: AbortSignal): Promise<void>;
  /** What `doctor` says about an upstream that answers. It may reject, as `probe` does. */
  diagnose(deadline: AbortSignal): Promise<Finding[]>;
  /** The cluster as a deploy uses it. */
  openCluster?(): Promise<OpenCluster>;
  /** From now on, refuses the writes that a whole deploy could neither await nor undo, with a sentence for each. */
  refuseOutsideDeploy?(onRefused: (sentence: string) => void): void;
  /** Takes no new requests, and resolves when only streams are left. */
  drain(): Promise<void>;
  /** Resolves when the uploads that a shutdown must not cut short have ended. */
  uploadsFinished?(): Promise<void>;
  /** What `run` should tell its user once this command has ended, if anything. */
  warningAfterRun?(program: string, args: readonly string[]): string | undefined;
  /** Asks the upstream what became of the command's writes. A remark that `fails` turns exit 0 into a failure. */
  checkAfterRun?(): Promise<{ readonly text: string; readonly fails: boolean }[]>;
}
