// The real etcdctl, pointed at a member or at a sidecar, and a sidecar with an etcd front.
import { freePort } from './basics.ts';
import { must, type Options, run, start } from './process.ts';
import { program } from './programs.ts';
import { type SidecarOptions, startSidecar } from './sidecar.ts';

export type Etcdctl = ReturnType<typeof etcdctl>;
export type EtcdSidecar = Awaited<ReturnType<typeof startEtcdSidecar>>;

/** Later flags win, so a test can set a shorter `--command-timeout`. */
export function etcdctl(url: string, flags: string[] = []) {
  const all = (args: string[]) => [
    '--endpoints',
    url,
    '--dial-timeout=30s',
    '--command-timeout=30s',
    ...flags,
    ...args,
  ];
  const ok = (...args: string[]) => must(program('etcdctl'), all(args));
  return {
    url,
    ok,
    with: (...more: string[]) => etcdctl(url, [...flags, ...more]),
    run: (args: string[], options?: Options) => run(program('etcdctl'), all(args), options),
    start: (args: string[], options?: Options) => start(program('etcdctl'), all(args), options),
    value: (key: string) => ok('get', key, '--print-value-only'),
    /** Returns the key's new mod_revision. */
    put: async (...args: string[]): Promise<number> => JSON.parse(await ok('put', ...args, '-wjson')).header.revision,
    /** Returns its id, in hexadecimal. */
    lease: async (seconds = 600) => (await ok('lease', 'grant', String(seconds))).split(' ')[1],
    /** What etcdctl prints: SUCCESS or FAILURE, then the results. */
    txn: (compares: string[], success: string[], failure: string[] = []) =>
      must(program('etcdctl'), all(['txn']), {
        input: [...compares, '', ...success, '', ...failure, '', ''].join('\n'),
      }),
  };
}

export async function startEtcdSidecar(upstream: string, args: string[] = [], options: SidecarOptions = {}) {
  const url = `${args.includes('--etcd-listen-cert') ? 'https' : 'http'}://127.0.0.1:${await freePort()}`;
  const sidecar = await startSidecar(['--etcd-listen', url, '--etcd-upstream', upstream, ...args], options);
  return Object.assign(sidecar, { url, ctl: etcdctl(url) });
}
