// Hosts that are network namespaces, and a network between them that can be partitioned.
import { randomInt } from 'node:crypto';
import { defer } from './cleanup.ts';
import { must, start } from './process.ts';
import { program } from './programs.ts';

export type Host = Awaited<ReturnType<typeof startHost>>;

/** A network namespace with a hostname and loopback. It outlives the daemons that run in it. */
export async function startHost(hostname: string) {
  const prepare = '"$0" link set lo up && "$1" hostname "$2" && echo up && exec sleep infinity';
  const holder = start('unshare', ['-n', '-u', 'sh', '-c', prepare, program('ip'), program('busybox'), hostname], {
    name: `namespace of ${hostname}`,
  });
  await holder.until('a namespace', () => holder.stdout);
  holder.stdout = '';
  return {
    netPid: holder.pid,
    /** Arguments for nsenter that run a command on this host. */
    nsenter: ['--target', String(holder.pid), '--net', '--uts'],
  };
}

function ip(commands: string[], host?: Host) {
  const command = [...(host ? ['nsenter', ...host.nsenter] : []), program('ip'), '-batch', '-'];
  return must(command[0], command.slice(1), { input: `${commands.join('\n')}\n` });
}

/** Test files share the lab's namespace, so a name may be taken. Swarm keeps 10/8 for its overlays. */
async function addBridge() {
  const [second, third] = [randomInt(20, 32), randomInt(256)];
  const bridge = `lan${second}-${third}`;
  try {
    await ip([`link add ${bridge} type bridge`]);
  } catch (error) {
    if (error.message.includes('File exists')) return addBridge();
    throw error;
  }
  return { bridge, subnet: `172.${second}.${third}` };
}

/** A bridge in the lab's namespace. The test reaches every host on it, even one that is cut off from the others. */
export async function startLan(hosts: Host[]) {
  if (!['root', 'user'].includes(process.env.LAB_NAMESPACE)) throw new Error("a LAN needs the lab's namespace");
  const { bridge, subnet } = await addBridge();
  const addresses = hosts.map((_, i) => `${subnet}.${i + 2}`);
  await ip([`addr add ${subnet}.1/24 dev ${bridge}`, `link set ${bridge} up`]);
  defer(() => ip([`link del ${bridge}`]));
  for (const [i, host] of hosts.entries()) {
    const port = `${bridge}-${i}`;
    await ip([
      `link add ${port} type veth peer name eth0 netns ${host.netPid}`,
      `link set ${port} master ${bridge} up`,
    ]);
    // A port that outlived its bridge would have only an IPv6 address, and then Node finds no address for localhost.
    defer(() => ip([`link del ${port}`]));
    await ip([`addr add ${addresses[i]}/24 dev eth0`, 'link set eth0 up'], host);
  }

  return {
    addresses,
    /** Drops all packets between one host and the others. Resolves to the function that mends that. */
    async isolate(index: number) {
      const routes = (verb: string) =>
        Promise.all(
          hosts.map((host, i) => {
            const unreachable = addresses.filter((_, j) => (i === index) !== (j === index));
            return ip(
              unreachable.map((address) => `route ${verb} blackhole ${address}/32`),
              host,
            );
          }),
        );
      await routes('add');
      return () => routes('del');
    },
  };
}
