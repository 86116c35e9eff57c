// Folds the command's writes into one change for each service.
import type { HttpClient } from '../../../relay/http/client.ts';
import type { RawHeaders } from '../../../relay/http/message.ts';
import { alwaysFailed, type Change, type UndoOptions } from '../../../release/contract.ts';
import { Daemon } from './daemon.ts';
import { Readings } from './readings.ts';
import type { Step } from './steps.ts';
import { Restoration, removeCreated } from './undo.ts';
import { followRollout } from './watch.ts';

interface Connection {
  readonly client: HttpClient;
  readonly pooled: HttpClient;
  readonly headers: RawHeaders;
}

export function toChanges(steps: readonly Step[], { client, pooled, headers }: Connection): Change[] {
  const readings = new Readings(client, headers);
  const daemonFor = ({ context, signal }: UndoOptions): Daemon => new Daemon(pooled, { headers, context, signal });
  const byService = new Map<string, Step[]>();
  for (const step of steps) byService.set(step.id, [...(byService.get(step.id) ?? []), step]);

  return [...byService].flatMap(([id, own]): Change[] => {
    const name = own[0]?.name ?? id;
    const creation = own.find((step) => step.did === 'create');
    const updates = own.filter((step) => step.did === 'update');
    if (own.some(({ did }) => did === 'remove')) return creation ? [] : [beyondReach(name, 'removed', 'it is gone')];
    const unknown = own.find((step) => step.did === 'unknown');
    const stored = (updates.at(-1) ?? creation)?.stored;
    if (unknown || !stored) return [beyondReach(name, 'changed', unknown?.reason ?? '')];

    const rollout = followRollout(readings, { id, stored, updates });
    if (!creation) {
      const restoration = new Restoration(id, updates, readings);
      const undo: Change['undo'] = (options) => restoration.run(daemonFor(options), options.gate);
      return [{ kind: 'service', name, action: 'changed', ...rollout, undo }];
    }
    const isReplacement = steps.some((step) => step.did === 'remove' && step.name === name && step.id !== id);
    const undo: Change['undo'] = async (options) =>
      isReplacement
        ? { outcome: 'left', reason: 'it stands in for a service that the command removed' }
        : removeCreated(daemonFor(options), options.gate, id, [creation, ...updates]);
    return [{ kind: 'service', name, action: 'created', ...rollout, undo }];
  });
}

/** A change that can be neither followed nor undone. */
function beyondReach(name: string, action: Change['action'], reason: string): Change {
  return {
    kind: 'service',
    name,
    action,
    watch: alwaysFailed(reason),
    undo: () => Promise.resolve({ outcome: 'left', reason }),
  };
}
