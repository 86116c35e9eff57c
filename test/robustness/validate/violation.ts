// A broken promise, with the writes that show it.
import type { Write } from '../../lab/guarded-cluster/history.ts';

export interface Violation {
  kind:
    | 'lost-edit'
    | 'invented-value'
    | 'kept-overwritten'
    | 'refused-but-applied'
    | 'policy-ignored'
    | 'second-send'
    | 'too-many-sends'
    | 'false-conflict';
  detail: string;
  /** For a lost edit, the write that was lost. */
  writes: Write[];
}
