// The options of the Nomad front, and the long-lived objects that its handlers use.
import type { CliCaller } from '../../clusters/nomad/api.ts';
import type { Pools } from '../../clusters/nomad/pools.ts';
import type { Regions } from '../../clusters/nomad/regions.ts';
import type { RawHeaders } from '../../relay/http/message.ts';
import type { Command } from '../clients.ts';
import type { FrontContext } from '../front.ts';
import type { Authorship } from './authored/authorship.ts';
import type { PlanBindings } from './authored/plan-bindings.ts';
import type { Bases } from './bases.ts';
import type { JustWritten } from './just-written.ts';
import type { LostEdits } from './lost-edits.ts';
import type { Notes } from './multi-sidecar/notes.ts';
import type { SharedTurns } from './multi-sidecar/shared-turns.ts';
import type { UnlockRetrier } from './multi-sidecar/unlock-retrier.ts';
import type { UpstreamKinds } from './multi-sidecar/upstream-kind.ts';
import type { Deployments } from './records/deployments.ts';
import type { TokenNames } from './records/tokens.ts';
import type { Remarks } from './remarks.ts';
import type { Sends } from './sends.ts';

export interface NomadOptions {
  /** Without one, the Nomad provider under `run` gets `authored`, and all others `live`. */
  readonly index?: 'live' | 'authored';
  /** Under `run`. */
  readonly command?: Command;
  readonly coalesce: boolean;
  /** Whether several sidecars act as one. By default they do where they can, and `--nomad-shared` requires it. */
  readonly shared: 'required' | 'where-possible' | 'off';
  /** The sidecar's own token, for its variables alone. Without one, they are kept with the caller's. */
  readonly token?: () => string;
  /** How many connections Nomad allows one address, if the operator said. */
  readonly maxConnections?: number;
  /** What the nomad CLI of whoever runs `doctor` would send. Nothing else uses it. */
  readonly user: { readonly token?: string; readonly namespace?: string };
  /** Who the nomad CLI would be. A deploy takes its first lock as that caller. */
  readonly cli: CliCaller;
}

export interface NomadContext {
  readonly frontContext: FrontContext;
  readonly pools: Pools;
  readonly bases: Bases;
  readonly justWritten: JustWritten;
  readonly coalesce: boolean;
  readonly regions: Regions;
  readonly upstreams: UpstreamKinds;
  readonly sends: Sends;
  readonly lostEdits: LostEdits;
  readonly remarks: Remarks;
  readonly tokens: TokenNames;
  readonly deployments: Deployments;
  /** For a request without Specgate-Nomad-Index. */
  readonly index: NomadOptions['index'];
  /** Whether a request is the Nomad provider's. Ask while it is being served: in a script the answer changes. */
  readonly isFromProvider: (headers: RawHeaders) => boolean;
  readonly authorship: Authorship;
  readonly planBindings: PlanBindings;
  /** Absent with `--no-nomad-shared`. */
  readonly multiSidecar?: { readonly locks: SharedTurns; readonly unlocks: UnlockRetrier; readonly notes: Notes };
}
