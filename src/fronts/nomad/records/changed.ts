// The fields that a job write changed: from its body and its base, or else from two versions in Nomad's history.
import { submittedJob } from '../../../clusters/nomad/body.ts';
import type { Job } from '../../../clusters/nomad/job.ts';
import { JOB } from '../../../clusters/nomad/shapes.ts';
import { editedPaths } from '../../../spec/edited-paths.ts';
import { spelledAsStored } from '../merge/equals-stored.ts';
import { candidates, withoutParts } from '../merge/generated.ts';
import { hasKnownType, predictStored } from '../merge/predict-stored.ts';
import { isVerbatimEdit } from '../merge/verbatim.ts';

export interface Predicted {
  readonly changed: string[];
  /** False if the body lacks parts of the base that were taken for Nomad's own, such as an implied constraint. */
  readonly isSure: boolean;
}

/** Undefined if the body cannot be read. What a sparse file leaves to Nomad's defaults is no change. */
export function changedByRegister(body: Buffer, base: Job): Predicted | undefined {
  const sent = submittedJob(body);
  if (!sent || !hasKnownType(sent)) return undefined;
  const predicted = predictStored(sent, base.spec);
  if (isVerbatimEdit(predicted, base.spec)) return { changed: editedPaths(base.spec, predicted, JOB), isSure: true };
  const written = new Set(candidates(predicted));
  const generated = new Set(candidates(base.spec).filter((id) => !written.has(id)));
  const [before, after] = [withoutParts(base.spec, generated), withoutParts(predicted, new Set())];
  return {
    changed: editedPaths(before, spelledAsStored(after, before, 'job', JOB), JOB),
    isSure: generated.size === 0,
  };
}

/** Undefined if the version before it has left the history. */
export function changedInVersion(job: Job, versions: readonly Job[]): string[] | undefined {
  const before = versions.find(({ version }) => version === job.version - 1);
  return before && editedPaths(before.spec, job.spec, JOB);
}
