// What is known of one write of a job by the time that it goes to the guard.
import type { JobRequest } from '../../clusters/nomad/api.ts';
import type { ObjectRef } from '../../guard/contract.ts';
import type { Policy } from '../../guard/decide.ts';
import type { RawHeaders } from '../../relay/http/message.ts';
import type { Exchange } from '../../relay/http/route.ts';
import type { Selector } from '../../spec/keep.ts';
import type { WriteRecord } from '../../telemetry/writes.ts';
import type { Authorship } from './authored/authorship.ts';
import type { Call } from './routes.ts';
import type { SideReads } from './side-reads.ts';

export interface Writing {
  readonly call: Call;
  readonly exchange: Exchange;
  readonly address: JobRequest;
  /** Headers for a sidecar further on. */
  readonly added: RawHeaders;
  readonly object: ObjectRef;
  /** The policy that the caller asked for, which `guardPolicy` may change for the guard. */
  readonly policy: Policy;
  readonly reads: SideReads;
  readonly observer: WriteRecord;
  /** Present if the caller is shown the authored index. */
  readonly authorship: Authorship | undefined;
  /** The fields that the caller does not own. */
  readonly keep: readonly Selector[];
}
