// A broken promise, with the writes that show it.
import type { Write } from '../model/history.ts';

export interface Violation {
  kind: 'lost-edit' | 'invented-value' | 'refused-but-applied' | 'policy-ignored' | 'second-send' | 'false-conflict';
  detail: string;
  writes: Write[];
}
