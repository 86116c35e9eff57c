// etcdctl takes ETCDCTL_ENDPOINTS and its TLS variables.
import { type Clients, variable } from '../clients.ts';

const TLS_VARIABLES = ['ETCDCTL_CACERT', 'ETCDCTL_CERT', 'ETCDCTL_KEY'];

export const etcdClients: Clients = {
  findTarget(env) {
    const text = variable(env, 'ETCDCTL_ENDPOINTS');
    if (text?.includes(','))
      throw new Error('ETCDCTL_ENDPOINTS lists several members; choose one with --etcd-upstream');
    const [ca, cert, key] = TLS_VARIABLES.map((name) => variable(env, name));
    const given = text ?? '127.0.0.1:2379';
    const defaultScheme = ca || cert ? 'https' : 'http';
    const address = given.includes('://') ? given : `${defaultScheme}://${given}`;
    const secure = /^https:/i.test(address);
    return { address, source: text && 'ETCDCTL_ENDPOINTS', tls: secure ? { ca, cert, key } : undefined };
  },
  // The TLS variables stay for a script that names another cluster: etcdctl ignores them for an http:// endpoint.
  // etcdctl itself refuses --endpoints while the variable is set.
  redirect: ({ listener }) => ({ env: { ETCDCTL_ENDPOINTS: listener.url } }),
};
