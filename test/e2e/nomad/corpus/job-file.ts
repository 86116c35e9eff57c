// Seeded job files, and edits to them.
import type { Random } from '../../../lab/random.ts';
import { type Choices, FEATURES } from './features.ts';

/** Gives a feature another wording, or takes it out. */
export type Edit = [feature: string, wording: number | undefined];

export const NAMES = Object.keys(FEATURES);

export function hcl(id: string, { type, bridge, has }: Choices) {
  const at = (place: string) =>
    NAMES.filter((name) => name in has && FEATURES[name].at === place)
      .map((name) => FEATURES[name].wordings[has[name]])
      .join(';');
  const optional = (head: string, place = head) => at(place) && `${head} {; ${at(place)}; }`;
  const text = `job "${id}" {
    ${type === 'service' ? '' : `type = "${type}"`}
    ${optional('meta')}; ${optional('update', 'jobUpdate')}
    group "web" {
      network {; ${bridge ? 'mode = "bridge"' : ''}; port "http" {}; ${at('network')}; }
      volume "certs" {; type = "host"; source = "certs"; }
      ${optional('update', 'groupUpdate')}; ${optional('restart')}
      service {; name = "web"; port = "http"; ${at('service')}; }
      task "main" {
        driver = "docker"
        config {; image = "web:1"; ${at('config')}; }
        ${optional('env')}; ${optional('resources')}; ${at('task')}
      }
      ${at('group')}
    }
    ${at('job')}
  }`;
  return text.replaceAll(';', '\n').replaceAll('@{', '${');
}

export function edited(file: Choices, ...edits: Edit[]): Choices {
  const entries = Object.entries({ ...file.has, ...Object.fromEntries(edits) });
  return { ...file, has: Object.fromEntries(entries.filter(([, wording]) => wording !== undefined)) };
}

export function isValid(file: Choices) {
  return Object.keys(file.has).every((name) => FEATURES[name].fits?.(file) ?? true);
}

/** Nomad refuses to make a job periodic or parameterized, or to undo that. */
function isSameKind(a: Choices, b: Choices) {
  return ['periodic', 'parameterized'].every((name) => name in a.has === name in b.has);
}

/** From nearly bare to crowded. */
export function randomFile(random: Random): Choices {
  const type = random.pick(['service', 'service', 'service', 'batch', 'system', 'sysbatch'] as const);
  const density = random.pick([0.05, 0.2, 0.5]);
  let file: Choices = { type, bridge: random.chance(0.6), has: {} };
  for (const name of random.shuffle(NAMES).filter(() => random.chance(density))) {
    const next = edited(file, [name, random.between(0, FEATURES[name].wordings.length - 1)]);
    if (isValid(next)) file = next;
  }
  return file;
}

/** Every way to change this feature of the file. */
export function editsOf(file: Choices, name: string): Edit[] {
  const others = [undefined, ...FEATURES[name].wordings.keys()].filter((wording) => wording !== file.has[name]);
  return others.map((wording): Edit => [name, wording]);
}

/** A file and two edits that `choose` makes for it, such that Nomad accepts the file with either and with both. */
export function randomCase(random: Random, choose: (file: Choices) => Edit[]) {
  for (let tries = 0; tries < 10_000; tries++) {
    const file = randomFile(random);
    const [rival, mine] = choose(file);
    const all = mine && [[rival], [mine], [rival, mine]].map((edits) => edited(file, ...edits));
    if (all?.every((next) => isValid(next) && isSameKind(file, next))) return { file, rival, mine };
  }
  throw new Error('no file allows these edits');
}
