// What becomes of one call under `run`.
import type { Endpoint } from '../../relay/endpoint.ts';
import type { FrontConfig } from '../flags/front-config.ts';
import type { Route } from './route.ts';
import type { ShimCall } from './shims.ts';

/** A running front, and how clients are sent to it. */
export interface Guarded {
  /** With the real servers as its upstreams, also if an outer `run` stands before them. */
  readonly front: FrontConfig;
  readonly route: Route;
  readonly givenUpstream?: Endpoint;
}

export interface Decision {
  /** What to start in place of the call. */
  readonly call: ShimCall;
  readonly detours: readonly Detour[];
}

/**
 * A way past the sidecar. It leads `elsewhere`, or to the guarded cluster and is `unguardable`, or to an address that
 * is `unknown`, and may be the listener's after all.
 */
export interface Detour {
  readonly front: string;
  readonly kind: 'elsewhere' | 'unguardable' | 'unknown';
  readonly sentence: string;
  /** Whether the call changes what a whole deploy answers for. */
  readonly deploys: boolean;
}
