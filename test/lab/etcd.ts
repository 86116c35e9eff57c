// Real etcd clusters on loopback, whose members can be restarted, replaced and made to lag.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { freePort, tempDir, waitFor } from './basics.ts';
import { defer } from './cleanup.ts';
import { type Etcdctl, etcdctl } from './etcd-ctl.ts';
import { startLagRelay } from './etcd-lag.ts';
import { type Process, start } from './process.ts';
import { ETCD, program } from './programs.ts';

export interface EtcdOptions {
  members?: number;
  /** Peers talk through relays, so that a member's `lagMs` takes effect. */
  relays?: boolean;
  /** False turns off etcd's check that peers have been connected for 5 s, for a test that is not about it. */
  strict?: boolean;
  /** Serves clients over TLS, and wants certificates from this CA. `client` is what the lab's own etcdctl shows. */
  tls?: { ca: string; server: { cert: string; key: string }; client: { cert: string; key: string } };
  args?: string[];
}

export interface EtcdMember {
  name: string;
  /** Hexadecimal, as etcdctl prints it. */
  id: string;
  url: string;
  peerUrl: string;
  /** How late Raft's messages reach it. */
  lagMs: number;
  ctl: Etcdctl;
  process: Process;
  /** Starts it on the data that it has. */
  launch(args?: string[]): void;
  /** Waits until it serves. Fails, with its output, if it exits first. */
  ready(): Promise<void>;
  kill(): Promise<unknown>;
  restart(): Promise<void>;
  /** Starts it with no data, as what `etcdctl member add` printed says to. */
  join(printed: string): Promise<void>;
}

export type Etcd = Awaited<ReturnType<typeof startEtcd>>;

export async function startEtcd({ members: count = 1, relays, strict = true, tls, args = [] }: EtcdOptions = {}) {
  const dir = tempDir();
  const members: EtcdMember[] = [];
  const flags = tls ? ['--cacert', tls.ca, '--cert', tls.client.cert, '--key', tls.client.key] : [];
  const common = [
    // The default since 3.5. Without it, a member that lags deposes the leader.
    '--pre-vote',
    '--logger=zap',
    '--bcrypt-cost=4',
    `--strict-reconfig-check=${strict}`,
    // A lone member waits out an election before it serves.
    ...(count === 1 ? ['--heartbeat-interval=20', '--election-timeout=200'] : []),
    ...(tls ? ['--client-cert-auth', '--trusted-ca-file', tls.ca] : []),
    ...(tls ? ['--cert-file', tls.server.cert, '--key-file', tls.server.key] : []),
    ...args,
  ];

  /** A member that has addresses, and is neither added nor started. */
  async function prepare() {
    const name = `m${members.length + 1}`;
    const url = `${tls ? 'https' : 'http'}://127.0.0.1:${await freePort()}`;
    const peerPort = await freePort();
    const advertised = relays ? await freePort() : peerPort;
    const member: EtcdMember = {
      name,
      id: undefined,
      url,
      peerUrl: `http://127.0.0.1:${advertised}`,
      lagMs: 0,
      ctl: etcdctl(url, flags),
      process: undefined,
      launch(extra = []) {
        const own = [
          `--name=${name}`,
          `--data-dir=${join(dir, name)}`,
          `--listen-client-urls=${url}`,
          `--advertise-client-urls=${url}`,
          `--listen-peer-urls=http://127.0.0.1:${peerPort}`,
          `--initial-advertise-peer-urls=${member.peerUrl}`,
        ];
        member.process = start(program(ETCD), [...own, ...common, ...extra], { name: `etcd ${name}`, kept: true });
      },
      async ready() {
        const { process } = member;
        await process.until(`${name} to serve`, () => /"msg":"serving client traffic/.test(process.stderr));
        member.id = /"local-member-id":"(\w+)"/.exec(process.stderr)[1];
      },
      kill: async () => member.process?.stop('SIGKILL'),
      async restart() {
        await member.kill();
        member.launch();
        await member.ready();
      },
      join(printed) {
        rmSync(join(dir, name), { recursive: true, force: true });
        member.id = /^Member +(\w+) added/.exec(printed)[1];
        const [, cluster] = /ETCD_INITIAL_CLUSTER="(.*)"/.exec(printed);
        member.launch(['--initial-cluster', cluster, '--initial-cluster-state=existing']);
        return member.ready();
      },
    };
    const of = (id: string) => members.find((other) => other.id === id)?.lagMs ?? 0;
    if (relays) await startLagRelay(advertised, peerPort, { own: () => member.lagMs, of });
    defer(() => member.kill());
    members.push(member);
    return member;
  }

  while (members.length < count) await prepare();
  const cluster = members.map(({ name, peerUrl }) => `${name}=${peerUrl}`).join();
  for (const member of members) member.launch(['--initial-cluster', cluster]);
  await Promise.all(members.map((member) => member.ready()));
  const [{ url, ctl }] = members;

  const leader = () =>
    waitFor('a leader', async () => {
      for (const member of members.filter(({ process }) => process?.isRunning())) {
        const status = await member.ctl.run(['endpoint', 'status']);
        if (status.stdout.split(', ')[4] === 'true') return member;
      }
    });

  return {
    members,
    /** The first member's address and etcdctl. */
    url,
    ctl,
    prepare,
    leader,
    async makeLeader(member: EtcdMember) {
      const current = await leader();
      if (current !== member) await current.ctl.ok('move-leader', member.id);
    },
    /** Turns auth on. `root` may do all, and `app` may read and write under `prefix`. Returns their etcdctl flags. */
    async enableAuth(prefix: string) {
      await ctl.ok('user', 'add', 'root:root-password');
      await ctl.ok('user', 'add', 'app:app-password');
      await ctl.ok('role', 'add', 'app');
      await ctl.ok('role', 'grant-permission', 'app', '--prefix', 'readwrite', prefix);
      await ctl.ok('user', 'grant-role', 'app', 'app');
      await ctl.ok('auth', 'enable');
      return { root: ['--user=root:root-password'], app: ['--user=app:app-password'] };
    },
  };
}
