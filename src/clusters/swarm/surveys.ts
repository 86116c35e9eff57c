// What a service was before a write. A stack is read once for all its services, so that a write needs no read of its own.
import { groupBy } from '../../group-by.ts';
import { field, type Json } from '../../json/value.ts';
import type { Daemon, Service } from './daemon.ts';
import { STACK_LABEL } from './names.ts';
import { type Survey, survey } from './survey.ts';
import { declaredIn } from './workload.ts';

/** Only the tasks can be out of date, since a survey is used only at the version that the write names. */
const STACK_SURVEY_MS = 10_000;

export class Surveys {
  readonly #stacks = new Map<string, { readonly atMs: number; readonly surveys: Promise<Survey[]> }>();

  ofStack(daemon: Daemon, stack: string): Promise<Survey[]> {
    const known = this.#stacks.get(stack);
    if (known && performance.now() - known.atMs < STACK_SURVEY_MS) return known.surveys;
    const surveys = surveyStack(daemon, stack);
    this.#stacks.set(stack, { atMs: performance.now(), surveys });
    surveys.catch(() => this.#stacks.delete(stack));
    return surveys;
  }

  forget(): void {
    this.#stacks.clear();
  }

  /** `version` is the one that the write names. Undefined if there is no such service. */
  async of(
    daemon: Daemon,
    ref: string,
    stack: string | undefined,
    version: string | undefined,
  ): Promise<Survey | undefined> {
    const all = stack && version ? await this.ofStack(daemon, stack) : [];
    const known = all.find(({ service }) => service.ID === ref && String(service.Version.Index) === version);
    // Swarm may have started a one-shot since, and the write would stop it.
    return known && declaredIn(known.service.Spec) === 'long-running' ? known : survey(daemon, ref);
  }
}

async function surveyStack(daemon: Daemon, stack: string): Promise<Survey[]> {
  const filters = { label: [`${STACK_LABEL}=${stack}`] };
  const [services, { tasks, at }] = await Promise.all([
    daemon.list<Service>('services', filters),
    daemon.tasksOf(filters),
  ]);
  const byService = groupBy(tasks, ({ ServiceID }) => ServiceID);
  return services.map((service) => ({ service, at, tasks: byService.get(service.ID) ?? [] }));
}

export function stackOf(spec: Json | undefined): string | undefined {
  const stack = field(spec, 'Labels', STACK_LABEL);
  return typeof stack === 'string' ? stack : undefined;
}
