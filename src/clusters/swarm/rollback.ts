// The writes that take services from one revision to another.
import { withFields } from '../../json/edit.ts';
import { equal, field, type JsonObject, listAt, stringifyJson, word } from '../../json/value.ts';
import type { RawHeaders } from '../../relay/http/message.ts';
import type { Move, Plan, Refusal } from '../../release/contract.ts';
import { mergeOverriding } from '../../spec/merge.ts';
import { type Daemon, nameOf, type Service } from './daemon.ts';
import { NO_CREDENTIALS, registryOf, restartsIn, withRestarts } from './earlier-spec.ts';
import { type Draft, keyOf } from './plan.ts';
import type { ServiceWrite } from './service-write.ts';
import { SERVICE } from './shapes.ts';
import { isIdle, isJob, replicasOf } from './specs.ts';

export async function draftRollback(
  moves: readonly Move[],
  daemon: Daemon,
): Promise<Omit<Plan, 'writes'> & { drafts: Draft[] }> {
  const services = new Map(
    (await daemon.list<Service>('services')).map((service) => [keyOf(nameOf(service.Spec)), service]),
  );
  const drafts: Draft[] = [];
  const notes: string[] = [];
  for (const move of moves) {
    const { name, target } = move;
    const service = services.get(move.key);
    const current = service?.Spec;
    const next = target && specFor(target, move, current);
    const runsOnce = move.isOneShot || isJob(current ?? {});
    // A service that somebody has taken back already is planned as unchanged, so that the rollback sees it run.
    if (equal(next, current) && (!current || runsOnce)) continue;
    if (runsOnce && ![current, next].every((spec) => !spec || isIdle(spec))) {
      notes.push(`service ${name} runs once, so a rollback leaves it as it is`);
      continue;
    }
    // The credentials that it has now are for the present registry, and must not be shown to another.
    const changesRegistry = current && next && registryOf(current) !== registryOf(next);
    if (changesRegistry) notes.push(`service ${name} goes back to another registry, and takes no credentials along`);
    drafts.push({
      name,
      service,
      current,
      next,
      write: writeOf(service, next, changesRegistry ? ['X-Registry-Auth', NO_CREDENTIALS] : []),
    });
  }
  return { drafts, notes, refusals: await missingReferences(drafts, daemon) };
}

export function writeOf(
  service: (Pick<Service, 'ID'> & Partial<Service>) | undefined,
  spec: JsonObject | undefined,
  more: RawHeaders = [],
): ServiceWrite {
  const ref = service?.ID ?? '';
  const target = !service
    ? '/services/create'
    : spec
      ? `/services/${ref}/update?version=${service.Version?.Index}`
      : `/services/${encodeURIComponent(ref)}`;
  const headers = spec ? ['Content-Type', 'application/json', ...more] : [];
  const request = { method: spec ? 'POST' : 'DELETE', target, headers, body: spec && Buffer.from(stringifyJson(spec)) };
  return { request, ref, headers: [], context: undefined };
}

/** The current spec, with the target's values in the fields in which the two revisions differ. */
function specFor(target: JsonObject, { live, keepsCount }: Move, current: JsonObject | undefined): JsonObject {
  if (!current) return target;
  const base = live ?? current;
  const areReplicated = [target, base, current].every((spec) => field(spec, 'Mode', 'Replicated'));
  const hasOwnCount = areReplicated && (keepsCount || replicasOf(base) !== replicasOf(current));
  // A count of restarts asks for one more only by rising.
  const restarts = (spec: JsonObject): JsonObject => withRestarts(spec, restartsIn(current));
  const body = hasOwnCount ? withFields(target, { Mode: base.Mode }) : target;
  return mergeOverriding(restarts(base), current, restarts(body), SERVICE) as JsonObject;
}

async function missingReferences(drafts: readonly Draft[], daemon: Daemon): Promise<Refusal[]> {
  const check = async (kind: 'Secret' | 'Config'): Promise<Refusal[]> => {
    const uses = drafts.flatMap(({ name, next }) =>
      listAt(field(next, 'TaskTemplate', 'ContainerSpec'), `${kind}s`).map((use) => ({
        name,
        id: word(use, `${kind}ID`),
        title: word(use, `${kind}Name`),
      })),
    );
    const stored = uses.length > 0 ? await daemon.list<{ ID: string }>(`${kind.toLowerCase()}s`) : [];
    const missing = uses.filter(({ id }) => !stored.some(({ ID }) => ID === id));
    return missing.map(({ name, title }) => ({
      kind: 'service',
      name,
      reason: `the ${kind.toLowerCase()} ${title} that this revision used is gone`,
    }));
  };
  return (await Promise.all([check('Secret'), check('Config')])).flat();
}
