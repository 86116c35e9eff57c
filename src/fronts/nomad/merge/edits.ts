// The client's side of a merge, for a register and for a scale.
import type { Edit } from '../../../guard/decide.ts';
import { field, type JsonObject, parseUnambiguous } from '../../../guard/json.ts';
import type { Exchange } from '../../../relay/http/route.ts';
import { submittedJob } from '../body.ts';
import { countPath, named } from '../job.ts';
import { mapField } from '../tree.ts';
import { align, type Sides } from './align.ts';
import { doubts, isIndirect } from './doubts.ts';
import { asStored, hasKnownType } from './stored.ts';

/** The specs of the latest reading. */
type Specs = () => Pick<Sides, 'base' | 'current'> | undefined;

export function registerEdit({ request, reservation }: Exchange, specs: Specs): Edit {
  let parsed: Pick<Sides, 'sent' | 'predicted'> | undefined;
  const parse = (base: JsonObject): typeof parsed => {
    const sent = reservation.take(request.body.length) ? submittedJob(request.body) : undefined;
    return sent && hasKnownType(sent) && !isIndirect(sent) ? { sent, predicted: asStored(sent, base) } : undefined;
  };
  const sides = (): Sides | undefined => {
    const stored = specs();
    parsed ??= stored && parse(stored.base);
    return stored && parsed && { ...stored, ...parsed };
  };
  return {
    spec() {
      const all = sides();
      return all && align(all);
    },
    veto() {
      const all = sides();
      return all ? doubts(all) : [];
    },
  };
}

/** A scale is the base with one count changed. Nomad applies it to the current job, so only its index is rewritten. */
export function scaleEdit({ request }: Exchange, specs: Specs): Edit {
  return {
    spec() {
      const [base, body] = [specs()?.base, parseUnambiguous(request.body)];
      const [name, Count] = [field(body, 'Target', 'Group'), field(body, 'Count')];
      if (!base || typeof name !== 'string' || typeof Count !== 'number') return undefined;
      return mapField(base, 'TaskGroups', (group) => (group.Name === name ? { ...group, Count } : group));
    },
    // It sets its count even if that is the base's, so a rival's other count always collides.
    veto(base, current) {
      const body = parseUnambiguous(request.body);
      const name = field(body, 'Target', 'Group');
      const [was, is] = [base, current].map((job) => named(job, 'TaskGroups').get(name)?.Count);
      if (typeof name !== 'string' || (was !== undefined && (is === was || is === field(body, 'Count')))) return [];
      return [countPath(name)];
    },
  };
}
