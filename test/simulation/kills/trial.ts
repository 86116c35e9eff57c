// One history: commands that run on the model one after another or side by side, while another writer edits services.
import { World } from '../world.ts';
import { type Command, execute } from './commands.ts';
import { Engine, type State } from './engine.ts';
import { type Kill, Mortal, type Point } from './mortal.ts';
import { SHARED } from './stack.ts';

export interface Run {
  actor: string;
  command: Command;
  /** Absent if it was killed. */
  exit?: number | string;
  points: Point[];
}

export class Trial {
  readonly world: World;
  readonly engine: Engine;
  readonly runs: Run[] = [];
  readonly log: string[] = [];
  /** By service: what the other writer has set. */
  readonly edits = new Map(SHARED.map((name) => [name, { labels: [] as string[], replicas: 1 }]));
  lossRate = 0;
  editsLeft = 0;

  constructor(seed: number, state: State, now: number) {
    this.world = Object.assign(new World(seed), { now });
    this.engine = new Engine(this.world, state);
  }

  /** Resolves when the command has ended or was killed. */
  async run(actor: string, command: Command, kill?: Kill): Promise<Run> {
    const { world } = this;
    const process = new Mortal(world, this.engine, this.lossRate, kill);
    const run: Run = { actor, command, points: process.points };
    this.runs.push(run);
    const say = (line: string) => process.alive && this.#note(`${actor}: ${line}`);
    const ended = new Promise<void>((resolve) => process.timer(1, resolve)).then(async () => {
      const exit = await execute(command, process, actor, say);
      if (process.alive) run.exit = exit;
    });
    if (this.editsLeft-- > 0) world.timer(world.between(0, world.pick([300, 3_000, 20_000])), () => this.edit());
    await Promise.race([ended, process.died]);
    process.exit();
    const death = `is killed at ${process.points.at(-1)?.write ?? 'a waking'}`;
    this.#note(`${actor} ${run.exit === undefined ? death : `exits with ${run.exit}`}`);
    return run;
  }

  edit(name = this.world.pick(SHARED), scales = this.world.chance(0.5)) {
    const edits = this.edits.get(name);
    const label = `edit-${edits.labels.length}`;
    edits.labels.push(label);
    if (scales) edits.replicas++;
    this.world.fault('outside edit');
    this.#note(`another writer gives ${name} the label ${label} and ${edits.replicas} replicas`);
    this.engine.edit(name, (spec) => {
      spec.Labels[label] = 'set';
      spec.Mode.Replicated.Replicas = edits.replicas;
    });
  }

  /** A person deploys without specgate. */
  setImage(name: string, image: string) {
    this.engine.edit(name, (spec) => (spec.TaskTemplate.ContainerSpec.Image = image));
  }

  /** A person removes these services, or else the whole stack. */
  remove(...names: string[]) {
    for (const name of names.length > 0 ? names : this.engine.state.services.map(({ Spec }) => Spec.Name))
      this.engine.serve({ method: 'DELETE', target: `/services/${name}` });
  }

  #note(line: string) {
    this.log.push(`${(this.world.now / 1000).toFixed(3)} ${line}`);
  }
}
