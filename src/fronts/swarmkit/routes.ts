// SwarmKit's methods: which write a versioned object, which show one, and which stream.
import { GetRequest } from '../../generated/swarmkit/control.ts';
import { GrpcError, Status } from '../../relay/grpc/message.ts';
import type { GrpcBufferRoute, GrpcRoute, GrpcRouter } from '../../relay/grpc/route.ts';
import { type Control, PLAIN, WITH_DEFAULTS } from './bases.ts';
import { CONTROL, KINDS, WATCH } from './kinds.ts';
import { sendRecorded } from './records.ts';
import { NAMED_METHODS } from './span-names.ts';
import { writeObject } from './write.ts';

const STREAMS = ['Logs/SubscribeLogs', 'LogBroker/ListenSubscriptions', 'LogBroker/PublishLogs'];
const SERVICE_WRITES = ['Create', 'Update', 'Remove'].map((verb) => `${CONTROL}/${verb}Service`);
const UNKNOWN: GrpcRoute = { mode: 'pass', known: false };

export function createRouter(control: Control): GrpcRouter {
  const { bases } = control;
  const routes = new Map<string, GrpcRoute>();
  for (const name of STREAMS) routes.set(`docker.swarmkit.v1.${name}`, { mode: 'pass', known: true, endless: true });
  for (const name of NAMED_METHODS) routes.set(`docker.swarmkit.v1.${name}`, { mode: 'pass', known: true });
  routes.set(WATCH, { mode: 'watch', known: true, endless: true, watch: (message) => bases.recordEvents(message) });
  for (const kind of Object.values(KINDS)) {
    const recordsReply: GrpcRoute = {
      mode: 'watch',
      known: true,
      watch: (reply) => void bases.record(kind, PLAIN, 'read', reply),
    };
    for (const name of [`Get${kind.title}`, `List${kind.title}s`]) routes.set(`${CONTROL}/${name}`, recordsReply);
    const buffer = (method: string, handle: GrpcBufferRoute['handle']): void =>
      void routes.set(`${CONTROL}/${method}${kind.title}`, { mode: 'buffer', known: true, handle });
    buffer('Create', (exchange) => sendRecorded(control, kind, 'create', exchange));
    buffer('Remove', (exchange) => sendRecorded(control, kind, 'remove', exchange));
    buffer('Update', (exchange) => writeObject(control, kind, exchange));
  }
  // This replaces the route set above: only GetService can ask for defaults, which makes its reply another view.
  routes.set(`${CONTROL}/GetService`, {
    mode: 'watch',
    known: true,
    watch(reply, request) {
      if (!request) return;
      const view = GetRequest.decode(request).insert_defaults ? WITH_DEFAULTS : PLAIN;
      bases.record(KINDS.service, view, 'read', reply);
    },
  });
  return ({ method }) => routes.get(method) ?? UNKNOWN;
}

/** A whole deploy follows services through the Engine API alone. */
export function refusingServiceWrites(route: GrpcRouter, onRefused: (sentence: string) => void): GrpcRouter {
  return (call) => {
    if (!SERVICE_WRITES.includes(call.method)) return route(call);
    const sentence =
      `${call.method.slice(CONTROL.length + 1)} through SwarmKit's API was refused, since a deploy cannot await or ` +
      'undo it; make that change with docker';
    onRefused(sentence);
    const handle = (): Promise<never> => Promise.reject(new GrpcError(Status.FAILED_PRECONDITION, sentence));
    return { mode: 'buffer', known: true, handle };
  };
}
