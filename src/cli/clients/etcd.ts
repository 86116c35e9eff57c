// etcdctl takes ETCDCTL_ENDPOINTS and its TLS variables.
import { type Clients, variable } from './clients.ts';

const TLS_VARIABLES = ['ETCDCTL_CACERT', 'ETCDCTL_CERT', 'ETCDCTL_KEY'];

export const etcdClients: Clients = {
  // The etcd on this machine may be Kubernetes' own, which nobody asked to have guarded.
  usual: false,
  find(env) {
    const text = variable(env, 'ETCDCTL_ENDPOINTS');
    if (text?.includes(','))
      throw new Error('ETCDCTL_ENDPOINTS lists several members; choose one with --etcd-upstream');
    const [ca, cert, key] = TLS_VARIABLES.map((name) => variable(env, name));
    const given = text ?? '127.0.0.1:2379';
    const address = given.includes('://') ? given : `${ca || cert ? 'https' : 'http'}://${given}`;
    const secure = /^https:/i.test(address);
    return { address, source: text && 'ETCDCTL_ENDPOINTS', tls: secure ? { ca, cert, key } : undefined };
  },
  // The TLS variables stay for a script that names another cluster: etcdctl ignores them for an http:// endpoint.
  // It refuses --endpoints by itself while the variable is set.
  point: ({ listener }) => ({ env: { ETCDCTL_ENDPOINTS: listener.url } }),
};
