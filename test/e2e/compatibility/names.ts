// Runs a build and lists the names that it shows to the outside. `main` is the build's entry point.
import { FRONTS, startFronts } from '../../lab/all-fronts.ts';
import { nowhere } from '../../lab/commands.ts';
import { api, type Span, specgate, startCollector, tempDir } from '../../lab/index.ts';
import { adminListener, LONG_FLUSH } from '../../lab/telemetry.ts';

const sorted = (names: string[]) => [...new Set(names)].sort();
const matches = (text: string, pattern: RegExp) => [...(text.match(pattern) ?? [])];

/** Each command's flags, as `--name` or `--name <VALUE>`. */
export async function flags(main: string) {
  const found: Record<string, string[]> = {};
  for (const command of ['serve', 'run', 'doctor', 'health']) {
    const { stdout } = await specgate([command, '--help-all'], { main });
    found[command] = sorted(matches(stdout, /(?<=^ {2})--[\w-]+( <\S+>)?/gm));
  }
  return found;
}

/** With every front on and a collector, a build has cause to look for all of its settings. */
export async function variables(main: string) {
  const [dir, collector] = [tempDir(), await startCollector()];
  const env = { ...nowhere(), ...collector.env };
  for (const front of FRONTS) {
    const overTcp = front === 'etcd';
    env[`SPECGATE_${front.toUpperCase()}_LISTEN`] = overTcp ? 'http://127.0.0.1:0' : `unix://${dir}/${front}.sock`;
    env[`SPECGATE_${front.toUpperCase()}_UPSTREAM`] = overTcp ? 'http://127.0.0.1:1' : `unix://${dir}/absent.sock`;
  }
  const nodeArgs = ['--import', new URL('lookups.js', import.meta.url).href];
  const doctor = await specgate(['doctor'], { main, nodeArgs, env });
  const runEnv = { ...nowhere(), ...collector.env, NOMAD_CLI_SHOW_HINTS: 'true' };
  const run = await specgate(['run', '--', 'printenv'], { main, nodeArgs, env: runEnv });
  const lookedUp = /(?<=^looked up )(SPECGATE_|OTEL_|DOCKER_|NOMAD_(?!CLI_)|ETCD|TRACEPARENT|TRACESTATE)\w*/gm;
  // `run` only gives this one a default, perhaps in a copy of the environment, so the command shows if it was kept.
  const kept = /^NOMAD_CLI_SHOW_HINTS=.*/gm;
  return sorted([...matches(doctor.stdout + run.stdout, lookedUp), ...matches(run.stdout, kept)]);
}

export async function exitCodes(main: string) {
  const absent = `unix://${tempDir()}/absent.sock`;
  const cases: Record<string, [args: string[], env?: object]> = {
    '--version': [['--version']],
    'an unknown command': [['launch']],
    'an unknown flag': [['serve', '--no-such-flag']],
    'a wrong flag': [['serve', '--max-body', 'lots']],
    'a wrong variable': [['serve'], { SPECGATE_MAX_BODY: 'lots' }],
    'doctor with no upstream': [['doctor', '--docker-upstream', absent]],
    'health with no sidecar': [['health', '--admin-listen', 'http://127.0.0.1:1']],
    'run of a command that exits 7': [['run', '--', 'sh', '-c', 'exit 7']],
    'run of a command that is killed': [['run', '--', 'sh', '-c', 'kill -KILL $$']],
    'run of a missing command': [['run', '--', 'no-such-program']],
  };
  const codes: string[] = [];
  for (const [name, [args, env]] of Object.entries(cases)) {
    codes.push(`${name}: ${(await specgate(args, { main, env: { ...nowhere(), ...env } })).code}`);
  }
  return codes;
}

/** A side read's route is the sidecar's own choice, so client spans go by their kind. */
const spanName = ({ kind, name }: Span) => (kind === 'client' ? kind : `${kind} ${name}`);

/** On each front, before its real upstream: a write that is forwarded, one that is rebased, and two conflicts. */
export async function traffic(main: string) {
  const [collector, admin] = [await startCollector(), await adminListener()];
  const { create, sidecar } = await startFronts(admin.args, { ...collector.env, ...LONG_FLUSH }, main);
  const headers: string[] = [];
  for (const front of FRONTS) {
    const read = await create[front]('first');
    const stale = await read();
    const replies = {
      'a current write': await (await read())('second'),
      'a write after a rival': await stale('third'),
    };
    await (await read())('first');
    replies['Specgate-Policy: strict'] = await stale('fourth', { 'specgate-policy': 'strict' });
    replies['a write to an unchanged spec'] = await stale('fourth');
    for (const [name, { outcome, said }] of Object.entries(replies)) {
      headers.push(`${front}, ${name}: ${outcome}`);
      headers.push(...matches(said, /(?<=")specgate-[a-z-]+(?=":)/g).map((header) => `${front} sends ${header}`));
    }
  }

  await sidecar.until('the last write to be recorded', () =>
    sidecar.logs('write').find(({ front, outcome }) => front === FRONTS.at(-1) && outcome === 'rebased'),
  );
  const series = Object.keys(await admin.series()).filter((name) => !name.startsWith('target_info'));
  const routes: string[] = [];
  for (const path of ['/livez', '/readyz', '/metrics']) {
    routes.push(`${path}: ${(await api(admin.url).get(path)).status}`);
  }
  const stopped = `serve after SIGTERM: ${await sidecar.stop()}`;

  const { spans, metrics } = collector;
  const withKeys = (owner: string, object: object) => Object.keys(object).map((key) => `${owner}: ${key}`);
  return {
    headers: sorted(headers),
    routes: [...routes, stopped],
    prometheus: sorted(
      series.flatMap((each) => {
        const [name] = each.split('{');
        return [name, ...matches(each, /(?<=[{,])(?!otel_scope)\w+(?==")/g).map((label) => `${name}: ${label}`)];
      }),
    ),
    metrics: sorted(metrics.map(({ name }) => name)),
    spans: sorted(spans.map(spanName)),
    attributes: sorted(
      spans.flatMap((span) => [
        ...withKeys(span.kind === 'internal' ? span.name : span.kind, span.attributes),
        ...withKeys('resource', span.resource),
        ...span.links.flatMap((link) => withKeys('link', link.attributes)),
      ]),
    ),
    logs: sorted(sidecar.logs().flatMap((line) => withKeys(line.msg, line))),
  };
}
