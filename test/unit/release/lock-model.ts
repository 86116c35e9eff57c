// One place's lock and queue in memory. Like Swarm's, it has an atomic version check and no expiry of its own.
import { sleep } from '../../../src/abort.ts';

export function lockModel(clock, place = 'here') {
  const model = {
    lock: undefined,
    tickets: new Map<string, any>(),
    cutOff: new Set<string>(),
    /** How long each call takes. */
    delayMs: (_actor: string) => 0,
    /** How far the clock that stamps a renewal is behind the one that tells the time. */
    skewMs: 0,
    calls: 0,
    storeFor,
  };
  let index = 0;
  const stamp = () => ({ version: String(++index), at: clock.monotonicMs() });
  const shown = (stored) => ({ ...stored, idleMs: clock.monotonicMs() - stored.at + model.skewMs });

  function storeFor(actor: string): any {
    const call =
      (serve) =>
      async (...args) => {
        const [signal, delayMs] = [args.at(-1), model.delayMs(actor)];
        if (delayMs > 0) await sleep(clock, delayMs, signal);
        if (model.cutOff.has(actor) || signal.aborted) throw new Error('no route');
        model.calls++;
        return serve(...args);
      };
    const attempt = (name, holder, isFree: boolean) => {
      if (!isFree && model.lock.holder.id !== holder.id) return { outcome: 'busy', state: shown(model.lock) };
      const write = () => (model.lock = { name, holder, ...stamp() });
      const isOurs = () => model.lock?.holder.id === holder.id;
      write();
      const renew = call(() => (isOurs() && write() ? 'renewed' : 'lost'));
      return { outcome: 'held', lock: { renew, release: call(() => isOurs() && (model.lock = undefined)) } };
    };
    const ticketOf = (stored) => ({
      ...shown(stored),
      renew: call(() => Object.assign(stored, stamp())),
      remove: call(() => model.tickets.delete(stored.id)),
    });
    const add = (_name, { id, rank = index + 1 }) =>
      model.tickets.has(id) || model.tickets.set(id, { id, rank, ...stamp() });
    return {
      place,
      namespace: place === 'here' ? undefined : { name: place },
      comesAfter: (held) => held.place < place,
      tickets: { list: call(() => [...model.tickets.values()].map(ticketOf)), add: call(add) },
      holder: call(() => model.lock?.holder),
      acquire: call((name, holder) => attempt(name, holder, !model.lock)),
      takeOver: call((state, holder) =>
        attempt(state.name, holder, !model.lock || model.lock.version === state.version),
      ),
    };
  }
  return model;
}
