// The version in an Engine update, as the guard needs it: what it depends on, and how to read and merge it.
import type { Context } from '@opentelemetry/api';
import { same } from '../../guard/compare.ts';
import type { Snapshot } from '../../guard/decide.ts';
import { type Json, parseUnambiguous } from '../../guard/json.ts';
import type { Precondition } from '../../guard/write.ts';
import { NO_BYTES } from '../../relay/sockets.ts';
import type { HttpReply } from '../../relay/http/message.ts';
import type { Exchange } from '../../relay/http/route.ts';
import { queryValue } from '../../relay/http/target.ts';
import type { SwarmContext } from '../shared/swarm/flags.ts';
import { isDuplicate } from './duplicate.ts';
import type { Entry, Kind } from './kinds.ts';
import type { Memory } from './memory.ts';
import { batchKey, bringsCredentials, rollsBackByItself, vetoedPaths } from './merging.ts';
import type { Reader } from './reader.ts';
import { jsonBody } from './replies.ts';
import type { Call } from './routes.ts';
import { PLAIN } from './views.ts';

export interface Update {
  readonly call: Call;
  readonly request: Exchange['request'];
  readonly kind: Kind;
  readonly id: string;
  readonly version: string;
  readonly reader: Reader;
  /** The write's span. */
  readonly context: Context;
}

export function precondition(
  update: Update,
  memory: Memory,
  { ledger, coalesce }: SwarmContext,
): Precondition<HttpReply> {
  const { call, request, kind, id, version, reader, context } = update;
  const isService = kind.name === 'service';
  const usesPrevious =
    isService &&
    (!['', 'none'].includes(queryValue(call.target, 'rollback') ?? '') ||
      queryValue(call.target, 'registryAuthFrom') === 'previous-spec');
  const snapshot = (at: string, { Spec, PreviousSpec = null, JobIteration }: Entry): Snapshot => {
    const pins = { ...(usesPrevious && { PreviousSpec }), ...(JobIteration !== undefined && { JobIteration }) };
    return { version: at, spec: Spec, pinned: Object.keys(pins).length > 0 ? pins : undefined };
  };
  let base = memory.base(kind, id, version);
  let body: Json | undefined;
  let sameObject = true;
  const baseSnapshot = (): Snapshot | undefined => (base && sameObject ? snapshot(version, base.entry()) : undefined);

  return {
    version,
    shape: kind.shape,
    async read(deadline) {
      base ??= memory.base(kind, id, version);
      const current = await reader.current(kind, base?.view ?? PLAIN, context, deadline);
      // A name may have been given to another object since.
      sameObject = current.id === id;
      if (!base && current.version !== version) ledger.countMiss();
      return { base: baseSnapshot(), current: snapshot(current.version, current.entry) };
    },
    edit: {
      spec: () => (body ??= parseUnambiguous(request.body)),
      veto: isService ? (was, is) => vetoedPaths(call, request, was, is) : undefined,
    },
    async acknowledge(merged, { spec }, deadline) {
      if (bringsCredentials(request)) return undefined;
      const duplicate = isService
        ? await isDuplicate(merged, spec, (name) => reader.networkId(name, context, deadline), call)
        : same(merged, spec, kind.shape);
      return duplicate
        ? { status: 200, headers: reader.replyHeaders, body: isService ? jsonBody({ Warnings: null }) : NO_BYTES }
        : undefined;
    },
    // The members of a batch share one reading, so their bases must be of one view.
    batch:
      coalesce && isService && base?.view === PLAIN
        ? { key: batchKey(call, request), base: baseSnapshot, allows: (spec) => !rollsBackByItself(spec) }
        : undefined,
  };
}
