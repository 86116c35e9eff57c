// GetService on control.sock, beside HAProxy. Both proxies speak TLS and HTTP/2 on both sides.
import { once } from 'node:events';
import { join } from 'node:path';
import {
  CONTROL,
  createService,
  grpcFrame,
  grpcMethods,
  must,
  program,
  rawGrpc,
  startSwarm,
  startSwarmkitSidecar,
  tempDir,
} from '../lab/index.ts';
import { startHaproxy } from './proxies.ts';
import { interleave } from './measure.ts';
import type { Workload } from './report.ts';

export const grpcReads: Workload = async ({ pace, sidecar, report }) => {
  const swarm = await startSwarm();
  const pem = join(tempDir(), 'haproxy.pem');
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench'.split(' ');
  await must(program('openssl'), [...request, '-out', pem, '-keyout', `${pem}.key`]);
  const haproxy = await startHaproxy(swarm.controlSocket, {
    bind: `ssl crt ${pem} alpn h2`,
    server: 'ssl verify none alpn h2',
  });
  const direct = `unix://${swarm.controlSocket}`;
  const specgate = await startSwarmkitSidecar(direct, [], sidecar);

  const id = (await createService(swarm.api)).ID;
  const body = grpcFrame(grpcMethods('swarmkit').GetService.requestSerialize({ id }));
  const headers = {
    ':method': 'POST',
    ':path': `${CONTROL}/GetService`,
    'content-type': 'application/grpc',
    te: 'trailers',
  };
  const callers = async (name: string, url: string, pid?: number) => {
    const { session } = await rawGrpc(url);
    const call = async () => {
      let status: unknown;
      const stream = session.request(headers).on('trailers', (trailers) => (status = trailers['grpc-status']));
      await once(stream.end(body).resume(), 'close');
      if (status !== '0') throw new Error(`${name}: GetService failed`);
    };
    return { name, pid, workers: Array(16).fill(call) };
  };
  const figures = await interleave(
    [
      await callers('direct', direct),
      await callers('HAProxy', haproxy.host, haproxy.pid),
      await callers('specgate', specgate.url, specgate.pid),
    ],
    pace,
  );
  report.table('gRPC GetService, 16 calls at a time', figures);
  report.bound('gRPC, CPU per call, to HAProxy', figures.specgate.cpu / figures.HAProxy.cpu);
};
