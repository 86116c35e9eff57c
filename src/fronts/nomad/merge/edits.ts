// The client's side of a merge, for a register and for a scale.
import type { Edit } from '../../../guard/decide.ts';
import { field, type JsonObject, parseUnambiguous } from '../../../json/value.ts';
import type { Exchange } from '../../../relay/http/route.ts';
import { submittedJob } from '../body.ts';
import { countPath, type JobSnapshot, named } from '../job.ts';
import { mapField } from '../../../json/edit.ts';
import { fillSparse, type Sides } from './fill-sparse.ts';
import { vetoes, isIndirect } from './vetoes.ts';
import { predictStored, hasKnownType } from './predict-stored.ts';

export function registerEdit({ request, reservation }: Exchange): Edit<JobSnapshot> {
  // Parsing is charged to the buffer budget, so it is done once however often the guard asks.
  let parsed: Pick<Sides, 'sent' | 'predicted'> | undefined;
  const parse = (base: JsonObject): typeof parsed => {
    const sent = reservation.take(request.body.length) ? submittedJob(request.body) : undefined;
    return sent && hasKnownType(sent) && !isIndirect(sent) ? { sent, predicted: predictStored(sent, base) } : undefined;
  };
  const sides = (base: JobSnapshot, current: JobSnapshot): Sides | undefined => {
    parsed ??= parse(base.spec);
    return parsed && { base: base.spec, current: current.spec, ...parsed };
  };
  return {
    spec(base, current) {
      const all = sides(base, current);
      return all && fillSparse(all);
    },
    veto(base, current) {
      const all = sides(base, current);
      return all ? vetoes(all) : [];
    },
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
