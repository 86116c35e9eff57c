// A model of the Engine API and of Swarm's orchestrator, as far as a release uses them. Its state is plain data.
// A task whose image ends in `-bad` fails and is not restarted. A job's task runs for a while and completes.
import type { World } from '../world.ts';

const REACTION_MS = 20;
const START_MS = 150;
/** A slow job outlasts the lock of a dead deploy. */
const JOB_MS = { usual: 1_200, slow: 20_000 };
const OUT_OF_SEQUENCE = { message: 'rpc error: code = Unknown desc = update out of sequence' };

type Answer = [status: number, body?: unknown];

export const imageOf = (template): string => template.ContainerSpec.Image;
export const isJob = (spec): boolean => 'ReplicatedJob' in spec.Mode;

export const emptyState = () => ({
  index: 0,
  services: [] as any[],
  tasks: [] as any[],
  configs: [] as any[],
  /** The image of each run of a job. */
  runs: [] as string[],
  /** What was done to a job while it ran. */
  harms: [] as string[],
});

export type State = ReturnType<typeof emptyState>;

export class Engine {
  constructor(
    private readonly world: World,
    readonly state: State,
  ) {}

  serve({ method, target, body }: { method: string; target: string; body?: Buffer }) {
    const [path, search] = target.replace(/^\/v[\d.]+/, '').split('?');
    const [, collection, ref] = path.split('/');
    const query = new URLSearchParams(search);
    const [status, content = {}] =
      method === 'GET'
        ? this.#read(collection, ref, JSON.parse(query.get('filters') ?? '{}'))
        : this.#write(method, collection, ref, query, body?.length ? JSON.parse(body.toString()) : undefined);
    const headers = ['Date', new Date(this.world.now).toUTCString()];
    return { status, headers, body: Buffer.from(JSON.stringify(content)) };
  }

  describe({ method, target, body }: { method: string; target: string; body?: Buffer }) {
    const [, collection, ref] = target.split('/');
    const update = target.endsWith('version=0') ? 'check' : 'update';
    const verb = method === 'DELETE' ? 'remove' : ref === 'create' ? ref : update;
    const spec = ref === 'create' ? JSON.parse(body.toString()) : this.#find(collection, ref)?.Spec;
    return `${verb} ${collection.slice(0, -1)} ${spec?.Name}`;
  }

  service(ref: string) {
    return this.state.services.find(({ ID, Spec }) => ID === ref || Spec.Name === ref);
  }

  /** A write that does not pass through specgate. */
  edit(name: string, change: (spec: any) => void) {
    const service = this.service(name);
    const spec = structuredClone(service.Spec);
    change(spec);
    this.#update(service, spec, false);
  }

  #read(collection: string, ref: string | undefined, filters: Record<string, string[]>): Answer {
    if (collection === 'info') return [200, { Swarm: { NodeID: 'manager' } }];
    if (collection === 'nodes') return [200, []];
    if (!['services', 'tasks', 'configs'].includes(collection)) return [404, { message: 'not found' }];
    if (ref !== undefined) {
      const found = this.#find(collection, ref);
      return found ? [200, found] : [404, { message: `${ref} not found` }];
    }
    const passes = (object, filter: string, value: string) => {
      const owner = object.ServiceID ? this.service(object.ServiceID) : object;
      if (filter === 'id') return object.ID.startsWith(value);
      if (filter === 'name') return owner.Spec.Name.startsWith(value);
      if (filter === 'service') return owner.ID === value || owner.Spec.Name === value;
      if (filter === 'desired-state') return object.DesiredState === value;
      if (filter !== 'label') throw new Error(`the model has no filter ${filter}`);
      const [label, wanted = owner.Spec.Labels[label]] = value.split('=');
      return wanted !== undefined && owner.Spec.Labels[label] === wanted;
    };
    const matches = (object) =>
      Object.entries(filters).every(([filter, values]) => values.some((value) => passes(object, filter, value)));
    return [200, this.state[collection].filter(matches)];
  }

  #write(method: string, collection: string, ref: string, query: URLSearchParams, spec): Answer {
    const { state } = this;
    const isService = collection === 'services';
    if (ref === 'create') {
      if (this.#find(collection, spec.Name)) return [409, { message: 'name conflicts with an existing object' }];
      const created = this.#touch({ ID: this.#newId(), CreatedAt: this.#time(), Spec: spec });
      state[collection].push(created);
      if (isService) this.#schedule(created);
      return [201, { ID: created.ID }];
    }
    const object = this.#find(collection, ref);
    if (!object) return [404, { message: `${ref} not found` }];
    if (method === 'DELETE') {
      state.index++;
      if (isService) this.#removeTasksOf(object);
      state[collection] = state[collection].filter((each) => each !== object);
      return [isService ? 200 : 204];
    }
    if (query.get('version') !== String(object.Version.Index)) return [500, OUT_OF_SEQUENCE];
    const rollsBack = query.get('rollback') === 'previous';
    if (isService) this.#update(object, rollsBack ? object.PreviousSpec : spec, rollsBack);
    else this.#touch(object).Spec.Labels = spec.Labels;
    return [200];
  }

  #update(service, Spec, rollsBack: boolean) {
    const UpdateStatus = rollsBack ? { State: 'rollback_started' } : undefined;
    this.#schedule(this.#touch(Object.assign(service, { PreviousSpec: service.Spec, Spec, UpdateStatus })));
  }

  #schedule(service) {
    if (isJob(service.Spec)) service.JobStatus = { JobIteration: { Index: service.Version.Index } };
    this.#whileCurrent(service, REACTION_MS, () => (service.JobStatus ? this.#runJob(service) : this.#roll(service)));
  }

  #runJob(service) {
    for (const task of this.#liveTasks(service)) this.#stop(task);
    this.state.runs.push(imageOf(service.Spec.TaskTemplate));
    const task = this.#start(service, { DesiredState: 'complete', JobIteration: service.JobStatus.JobIteration });
    const lengthMs = JOB_MS[imageOf(task.Spec).endsWith('-slow') ? 'slow' : 'usual'];
    this.world.timer(lengthMs, () => task.Status.State === 'running' && this.#move(task, 'complete'));
  }

  #roll(service) {
    const { TaskTemplate, Mode, UpdateConfig } = service.Spec;
    const live = this.#liveTasks(service);
    const outdated = live.filter(({ Spec }) => JSON.stringify(Spec) !== JSON.stringify(TaskTemplate));
    for (const task of live) if (outdated.includes(task) || task.Slot > Mode.Replicated.Replicas) this.#stop(task);
    for (let Slot = 1; Slot <= Mode.Replicated.Replicas; Slot++)
      if (!this.#liveTasks(service).some((task) => task.Slot === Slot))
        this.#start(service, { Slot, DesiredState: 'running' });
    if (outdated.length === 0 && !service.UpdateStatus) return;
    const prefix = service.UpdateStatus ? 'rollback_' : '';
    if (!prefix) this.#touch(service).UpdateStatus = { State: 'updating' };
    this.#whileCurrent(service, START_MS + UpdateConfig.Monitor / 1e6, () => {
      this.#touch(service).UpdateStatus = imageOf(TaskTemplate).endsWith('-bad')
        ? { State: `${prefix}paused` }
        : { State: `${prefix}completed`, CompletedAt: this.#time() };
    });
  }

  #start({ ID, Spec }, fields: object) {
    const task: any = { ID: this.#newId(), ServiceID: ID, NodeID: 'worker', CreatedAt: this.#time(), ...fields };
    task.Spec = Spec.TaskTemplate;
    this.state.tasks.push(this.#move(task, 'preparing'));
    this.world.timer(START_MS, () => {
      if (task.Status.State !== 'preparing') return;
      if (!imageOf(task.Spec).endsWith('-bad')) return this.#move(task, 'running');
      this.#move(task, 'failed').DesiredState = 'shutdown';
      task.Status.Err = 'task: non-zero exit (1)';
    });
    return task;
  }

  #stop(task) {
    if (task.JobIteration) this.state.harms.push(`${imageOf(task.Spec)} was stopped`);
    this.#move(task, 'shutdown').DesiredState = 'shutdown';
  }

  #removeTasksOf(service) {
    for (const task of this.#liveTasks(service)) this.#stop(task);
    this.state.tasks = this.state.tasks.filter(({ ServiceID }) => ServiceID !== service.ID);
    const users = this.state.services.filter(({ Spec }) => Spec.Labels.needs === service.Spec.Name);
    for (const { Spec } of users.flatMap((user) => this.#liveTasks(user)))
      this.state.harms.push(`${service.Spec.Name} was removed while ${imageOf(Spec)} used it`);
  }

  #liveTasks({ ID }) {
    return this.state.tasks.filter((task) => task.ServiceID === ID && /preparing|running/.test(task.Status.State));
  }

  /** A later write starts the orchestrator anew. */
  #whileCurrent(service, delayMs: number, act: () => void) {
    const { Spec } = service;
    this.world.timer(delayMs, () => service.Spec === Spec && this.state.services.includes(service) && act());
  }

  #move(task, State: string) {
    return this.#touch(Object.assign(task, { Status: { State } }));
  }

  #find(collection: string, ref: string) {
    return this.state[collection].find(({ ID, Spec }) => ID === ref || Spec.Name === ref);
  }

  #touch(object) {
    return Object.assign(object, { Version: { Index: ++this.state.index }, UpdatedAt: this.#time() });
  }

  #newId() {
    return String(++this.state.index).padStart(25, 'x');
  }

  #time() {
    return new Date(this.world.now).toISOString();
  }
}
