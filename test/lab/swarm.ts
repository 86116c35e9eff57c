// A one-manager Swarm, and the docker CLI.
import { waitFor } from './basics.ts';
import { type Daemon, startDaemon } from './dockerd.ts';
import { must, type Options, run, start } from './process.ts';
import { program } from './programs.ts';

export type Swarm = Awaited<ReturnType<typeof startSwarm>>;
export type Cli = 'docker' | 'docker-20' | 'docker-29';

/** The docker CLI against any host: `docker(host).run(['ps'])`. See process.ts for run, must and start. */
export function docker(host: string, cli: Cli = 'docker') {
  const bind =
    <T>(launch: (command: string, args: string[], options: Options) => T) =>
    (args: string[], options: Options = {}) =>
      launch(program(cli), args, { ...options, env: { DOCKER_HOST: host, ...options.env } });
  return { run: bind(run), must: bind(must), start: bind(start) };
}

/** Waits until the daemon's own node can take tasks, and returns its id. */
function nodeReady({ api }: Daemon): Promise<string> {
  return waitFor('the node to be ready', async () => {
    const { NodeID } = (await api.read('/info')).Swarm;
    const node = await api.read(`/nodes/${NodeID}`);
    return node.Status.State === 'ready' && node.Description.Hostname && NodeID;
  });
}

export async function startSwarm(options?: Parameters<typeof startDaemon>[0]) {
  const daemon = await startDaemon(options);
  await daemon.api.ok('POST', '/swarm/init', { ListenAddr: '127.0.0.1:2377', AdvertiseAddr: '127.0.0.1' });
  return {
    ...daemon,
    nodeId: await nodeReady(daemon),
    /** Kills the daemon, runs `whileDown`, and starts it again on the same data and socket. */
    async restart(whileDown?: () => unknown) {
      await daemon.kill();
      try {
        await whileDown?.();
      } finally {
        await daemon.boot();
        await nodeReady(daemon);
      }
    },
  };
}
