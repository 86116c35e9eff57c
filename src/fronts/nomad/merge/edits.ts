// The client's side of a merge, for a register and for a scale.
import type { Comparison } from '../../../guard/contract.ts';
import type { Edit } from '../../../guard/decide.ts';
import { equal, field, type JsonObject, parseUnambiguous } from '../../../json/value.ts';
import type { Exchange } from '../../../relay/http/route.ts';
import { submittedJob } from '../../../clusters/nomad/body.ts';
import { countPath, type JobSnapshot, named, specOf } from '../../../clusters/nomad/job.ts';
import type { SideReads } from '../side-reads.ts';
import { mapField } from '../../../json/edit.ts';
import { fillSparse, type Sides, withEmptyCollections } from './fill-sparse.ts';
import { repeatsConstraints, withoutParts } from './generated.ts';
import { PlanCache } from './plan-cache.ts';
import { isVerbatimEdit } from './verbatim.ts';
import { vetoes, isIndirect } from './vetoes.ts';
import { predictStored, hasKnownType } from './predict-stored.ts';

interface RegisterEdit {
  readonly edit: Edit<JobSnapshot>;
  forMerge(reading: Comparison<JobSnapshot>, deadline: AbortSignal): Promise<Comparison<JobSnapshot>>;
}

export function registerEdit({ request, reservation }: Exchange, reads: Pick<SideReads, 'plan'>): RegisterEdit {
  // Parsing is charged to the buffer budget, so it is done once however often the guard asks.
  let parsed: JsonObject | undefined;
  const submitted = (): JsonObject | undefined => {
    parsed ??= reservation.take(request.body.length) ? submittedJob(request.body) : undefined;
    return parsed && hasKnownType(parsed) && !isIndirect(parsed) ? parsed : undefined;
  };
  const predictions = new WeakMap<JsonObject, JsonObject>();
  const sides = (base: JobSnapshot, current: JobSnapshot): Sides | undefined => {
    const sent = base.submitted ?? submitted();
    if (!sent) return undefined;
    const predicted = predictions.get(sent) ?? predictStored(sent, base.spec);
    predictions.set(sent, predicted);
    return { base: base.spec, current: current.spec, sent, predicted };
  };
  return {
    edit: {
      spec(base, current) {
        if (base.isVerbatim) return base.submitted;
        const all = sides(base, current);
        return all && fillSparse(all);
      },
      veto(base, current) {
        const all = base.isVerbatim ? undefined : sides(base, current);
        return all ? vetoes(all) : [];
      },
    },
    async forMerge(reading, deadline) {
      const { base, current } = reading;
      const sent = equal(base.spec, current.spec) ? undefined : submitted();
      if (!sent) return reading;
      // All three sides then have the same defaults and generated parts, so they merge as they are.
      const isVerbatim = isVerbatimEdit(current.spec, base.spec) && isVerbatimEdit(specOf(sent), base.spec);
      if (isVerbatim && !repeatsConstraints(base.spec))
        return { base: { ...base, submitted: sent, isVerbatim: true }, current };
      return withoutGenerated(reading, sent, new PlanCache((job) => reads.plan(job, deadline)));
    },
  };
}

/** All three sides as a file would give them. The caller's has generated parts too if it posts a stored job back. */
async function withoutGenerated(
  { base, current }: Comparison<JobSnapshot>,
  sent: JsonObject,
  plans: PlanCache,
): Promise<Comparison<JobSnapshot>> {
  const inCurrent = await plans.generatedIn(current.spec, { index: current.unsent ? undefined : current.version });
  const inBase = await plans.generatedIn(base.spec, { settled: inCurrent });
  // A file may spell out a part that was generated before, and drop the block that caused it. So it is asked afresh.
  const inSent = await plans.generatedIn(sent);
  return {
    base: {
      ...base,
      spec: withEmptyCollections(withoutParts(base.spec, inBase.generated)),
      submitted: withoutParts(sent, inSent.generated),
    },
    current: { ...current, spec: withEmptyCollections(withoutParts(current.spec, inCurrent.generated)) },
  };
}

/** A scale is the base with one count changed. Nomad applies it to the current job, so only its index is rewritten. */
export function scaleEdit({ request }: Exchange): Edit<JobSnapshot> {
  return {
    spec(base) {
      const body = parseUnambiguous(request.body);
      const name = field(body, 'Target', 'Group');
      const Count = field(body, 'Count');
      if (typeof name !== 'string' || typeof Count !== 'number') return undefined;
      return mapField(base.spec, 'TaskGroups', (group) => (group.Name === name ? { ...group, Count } : group));
    },
    // A scale sets its count even if that equals the base's, so it collides with any other count that a rival set.
    veto(base, current) {
      const body = parseUnambiguous(request.body);
      const name = field(body, 'Target', 'Group');
      const [was, is] = [base, current].map(({ spec }) => named(spec, 'TaskGroups').get(name)?.Count);
      if (typeof name !== 'string' || (was !== undefined && (is === was || is === field(body, 'Count')))) return [];
      return [countPath(name)];
    },
  };
}
