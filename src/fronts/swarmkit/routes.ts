// SwarmKit's methods: which write a versioned object, which show one, and which stream.
import { GetRequest } from '../../generated/swarmkit/control.ts';
import type { GrpcRoute, GrpcRouter } from '../../relay/grpc/route.ts';
import { CONTROL, KINDS, WATCH } from './kinds.ts';
import { PLAIN, WITH_DEFAULTS } from './bases.ts';
import { type Control, writeObject } from './write.ts';

const STREAMS = ['Logs/SubscribeLogs', 'LogBroker/ListenSubscriptions', 'LogBroker/PublishLogs'];
const PLAIN_CALLS = `Control/GetTask Control/ListTasks Control/RemoveTask Control/ListServiceStatuses Control/GetNetwork
  Control/ListNetworks Control/CreateNetwork Control/RemoveNetwork Control/GetExtension Control/CreateExtension
  Control/RemoveExtension Health/Check CA/GetRootCACertificate CA/GetUnlockKey`.split(/\s+/);
const UNKNOWN: GrpcRoute = { mode: 'pass', known: false };

export function createRouter(control: Control): GrpcRouter {
  const { bases } = control;
  const routes = new Map<string, GrpcRoute>();
  for (const name of STREAMS) routes.set(`docker.swarmkit.v1.${name}`, { mode: 'pass', known: true, endless: true });
  for (const name of PLAIN_CALLS) routes.set(`docker.swarmkit.v1.${name}`, { mode: 'pass', known: true });
  routes.set(WATCH, { mode: 'watch', known: true, endless: true, watch: (message) => bases.recordEvents(message) });
  for (const kind of Object.values(KINDS)) {
    const shows: GrpcRoute = {
      mode: 'watch',
      known: true,
      watch: (reply) => void bases.record(kind, PLAIN, 'read', reply),
    };
    for (const name of [`Get${kind.title}`, `List${kind.title}s`, `Create${kind.title}`])
      routes.set(`${CONTROL}/${name}`, shows);
    routes.set(`${CONTROL}/Remove${kind.title}`, { mode: 'pass', known: true });
    routes.set(`${CONTROL}/Update${kind.title}`, {
      mode: 'buffer',
      known: true,
      handle: (exchange) => writeObject(control, kind, exchange),
    });
  }
  routes.set(`${CONTROL}/GetService`, {
    mode: 'watch',
    known: true,
    watch(reply, request) {
      if (!request) return;
      bases.record(KINDS.service, GetRequest.decode(request).insert_defaults ? WITH_DEFAULTS : PLAIN, 'read', reply);
    },
  });
  return ({ method }) => routes.get(method) ?? UNKNOWN;
}
