// What the parts of the Nomad front share.
import type { FrontContext } from '../front.ts';
import type { Authorship } from './authored/authorship.ts';
import type { LostEdits } from './lost-edits.ts';
import type { Memory } from './bases.ts';
import type { Pools } from './pools.ts';
import type { Regions } from './regions.ts';
import type { Releases } from './releases.ts';
import type { Sends } from './sends.ts';
import type { Locks } from './multi-sidecar/locks.ts';
import type { Notes } from './multi-sidecar/notes.ts';

export interface NomadOptions {
  readonly index: 'live' | 'authored';
  readonly shared: boolean;
  /** The sidecar's own token, for its variables alone. */
  readonly token?: () => string;
  /** How many connections Nomad allows one address, if the operator said. */
  readonly maxConnections?: number;
  /** What the nomad CLI of whoever runs `doctor` would send. Nothing else uses it. */
  readonly user: { readonly token?: string; readonly namespace?: string };
}

export interface Nomad {
  readonly front: FrontContext;
  readonly pools: Pools;
  readonly memory: Memory;
  readonly regions: Regions;
  readonly releases: Releases;
  readonly sends: Sends;
  readonly lostEdits: LostEdits;
  /** Present with `--nomad-index authored`. */
  readonly authorship?: Authorship;
  /** Present with `--nomad-shared`. */
  readonly shared?: { readonly locks: Locks; readonly notes: Notes };
}
