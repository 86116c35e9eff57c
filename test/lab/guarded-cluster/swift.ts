// One Swift with three object servers, and three sidecars that share nothing else. Each sidecar has both fronts.
import { s3, swift } from '../client-drivers/state-backends.ts';
import { credentialsFile } from '../s3.ts';
import { startSwift } from '../swift.ts';
import { startMember } from './member.ts';
import { startSink } from './sink.ts';

/** A claim alone takes over 2 s, so the other clusters' limit would let almost no lock through. */
export const LOCK_TIMEOUT_MS = 8_000;

export type SwiftCluster = Awaited<ReturnType<typeof swiftCluster>>;

export async function swiftCluster() {
  const [store, sink] = await Promise.all([startSwift(), startSink()]);
  const backends = [swift, s3];
  const flags = ['--s3-credentials-file', credentialsFile(), '--write-timeout', `${LOCK_TIMEOUT_MS}ms`];
  const members = await Promise.all(
    [0, 1, 2].map((i) => {
      const daemon = { kill: () => store.stopObjectServer(i + 1), boot: () => store.startObjectServer(i + 1) };
      return startMember(
        i,
        daemon,
        backends.map((backend) => [backend, store.url]),
        flags,
        sink.env,
      );
    }),
  );
  return { name: 'swift', store, backends, members, sink };
}
