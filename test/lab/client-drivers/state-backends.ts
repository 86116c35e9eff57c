// Terraform's two backends on Swift, as far as a lock and its state go.
import { s3Client } from '../s3.ts';
import { SWIFT_USERS } from '../swift.ts';
import type { TappedApi } from './client-driver.ts';
import type { Answer, Transport } from './transport.ts';

/** Above a write's time in the queue, the claim and the write itself. */
const TIMEOUT_MS = 30_000;

/** One run's requests. `path` is /CONTAINER/OBJECT. It rejects if no answer comes. */
export type Run = (method: string, path: string, body?: string, headers?: Record<string, string>) => Promise<Answer>;

export interface StateBackend extends TappedApi {
  lockSuffix: string;
  beginRun(url: string, send: Transport): Promise<Run>;
}

const forTaps: Pick<StateBackend, 'protocol' | 'isWrite' | 'verdict'> = {
  protocol: 'http',
  isWrite: ({ method }) => method === 'PUT' || method === 'DELETE',
  verdict: ({ status }) => (status < 300 ? 'applied' : 'unknown'),
};

const bytes = (body?: string) => (body === undefined ? undefined : Buffer.from(body));

export const swift: StateBackend = {
  ...forTaps,
  front: 'swift',
  lockSuffix: '.lock',
  async beginRun(_url, send) {
    const { user, key } = SWIFT_USERS.tester;
    const login = { method: 'GET', path: '/auth/v1.0', headers: { 'x-auth-user': user, 'x-auth-key': key } };
    const { headers: granted } = await send(login, TIMEOUT_MS);
    const account = new URL(granted['x-storage-url']).pathname;
    const usual = { 'x-auth-token': granted['x-auth-token'], 'x-newest': 'true' };
    return (method, path, body, headers) =>
      send({ method, path: account + path, headers: { ...usual, ...headers }, body: bytes(body) }, TIMEOUT_MS);
  },
};

export const s3: StateBackend = {
  ...forTaps,
  front: 's3',
  lockSuffix: '.tflock',
  async beginRun(url, send) {
    const { sign } = s3Client(url);
    return (method, path, body, headers) =>
      send({ method, path, headers: sign(method, path, body, headers), body: bytes(body) }, TIMEOUT_MS);
  },
};
