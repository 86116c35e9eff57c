// What the Engine API front says about each write in its record: updates, creates and removals.
import { classify } from '../../clusters/swarm/answers.ts';
import { comparable } from '../../clusters/swarm/compare.ts';
import { namedIn, updateVerb } from '../../clusters/swarm/names.ts';
import { asStored, without } from '../../clusters/swarm/predict-stored.ts';
import type { Sent } from '../../guard/contract.ts';
import { pick, text } from '../../json/in-place.ts';
import { equal, field, type Json, parseUnambiguous, word } from '../../json/value.ts';
import type { HttpReply } from '../../relay/http/message.ts';
import type { Exchange, Route } from '../../relay/http/route.ts';
import { editedPaths } from '../../spec/edited-paths.ts';
import { type Describe, type Description, inEffect, MAX_DESCRIBED_BYTES } from '../../telemetry/description.ts';
import type { Account } from '../../telemetry/writes.ts';
import { plainBody, refuseUnsent } from '../shared/http-write.ts';
import type { SwarmUpdate } from '../shared/swarm/api.ts';
import { holdBase, type SwarmKind, swarmObject } from '../shared/swarm/objects.ts';
import { type Engine, VIEWS } from './bases.ts';
import { isOwnConfig } from './own-configs.ts';
import type { Call } from './routes.ts';
import type { SentSpec } from './sent-spec.ts';
import { serviceWrite, type SideReads } from './side-reads.ts';

const CREATES_OR_REMOVES =
  /^(?:POST \/(service|secret|config)s\/create|DELETE \/(service|secret|config|node)s\/\{id\})$/;
const NETWORKS = 'TaskTemplate.Networks';
const ID = /^[a-z0-9]{25}$/;

/** The route of a call that creates or removes an object. It takes no turn, and is sent once as it came. */
export function turnlessRoute({ sidecar, client, bases }: Engine, method: string, call: Call): Route | undefined {
  const { template, ref } = call;
  const [, created, removed] = CREATES_OR_REMOVES.exec(`${method} ${template}`) ?? [];
  const kind = (created ?? removed) as SwarmKind | undefined;
  if (!kind) return undefined;
  const handle = async ({ request, context }: Exchange): Promise<HttpReply> => {
    const known = removed ? bases.names.find(kind, ref) : undefined;
    const object = swarmObject(kind, known?.id ?? ref);
    const record = sidecar.writes.begin({ front: 'docker', object, verb: created ? 'create' : 'remove' }, context);
    let reply: HttpReply | undefined;
    record.describeWith(() => {
      if (removed) {
        const named = known ?? { name: ID.test(ref) ? undefined : ref };
        return { ...named, isBookkeeping: isOwnConfig(kind, named.name, request) };
      }
      const named = namedIn(request.body.length <= MAX_DESCRIBED_BYTES ? parseUnambiguous(request.body) : undefined);
      const id = reply && text(pick(plainBody(reply), 'id').id);
      if (id) bases.names.note(kind, id, named);
      return { ...named, id, isBookkeeping: isOwnConfig(kind, named.name, request) };
    });
    const outgoing = {
      cluster: 'swarm',
      request: kind === 'service' ? serviceWrite(call, request, context) : undefined,
    };
    const message = { ...request, body: request.body.length > 0 ? request.body : undefined };
    const send = async (): Promise<Sent<HttpReply>> =>
      classify((reply = await client.fetch(message, { context, template })));
    return (await sidecar.guard.sendAtOnce(outgoing, record, send).catch(refuseUnsent)).reply;
  };
  return { mode: 'buffer', template, handle };
}

export function describeUpdate(
  engine: Engine,
  id: string,
  update: SwarmUpdate | undefined,
  sentSpec: SentSpec,
  reads: SideReads,
): Describe {
  const { kind, request } = reads.write;
  const { sidecar, bases } = engine;
  return (ending) => {
    const body = request.body.length <= MAX_DESCRIBED_BYTES ? sentSpec.get() : undefined;
    const { name, stack } = bases.names.find(kind.name, id) ?? namedIn(body);
    const rollsBack = update?.rollsBack ?? false;
    const entries = update
      ? VIEWS.flatMap((view) => holdBase(sidecar.ledger, update, update.version, [view])?.entry() ?? [])
      : [];
    const edits = entries.flatMap(({ Spec, PreviousSpec }) => {
      const sent = rollsBack ? PreviousSpec : body;
      if (!sent) return [];
      if (kind.name !== 'service')
        return { changed: editedPaths(Spec, kind.entry(asRead(kind.name, sent)).Spec, kind.shape) };
      const [before, after] = [comparable(asStored(Spec)), comparable(rollsBack ? asStored(sent) : sent)];
      return {
        changed: inEffect(editedPaths(before, after, kind.shape), ending),
        networks: networkPairs(before, after),
      };
    });
    // A version that was read in several views differs least from the body in the view that this client used.
    const [edit] = edits.sort((a, b) => a.changed.length - b.changed.length);
    // No object has version 0. A plan sends it to have Swarm check a spec, and this refusal means that the spec is good.
    const isCheck = update?.version === '0' && ending.status === 'stale';
    const describe = (changed: string[] | undefined): Account => ({
      isBookkeeping: isCheck || isOwnConfig(kind.name, name, request),
      name,
      stack,
      changed,
      verb: updateVerb(changed, rollsBack),
    });
    if (!edit || !('networks' in edit) || !edit.networks) return describe(edit?.changed);

    // A stack file names its networks where Swarm stores ids. They count as unchanged until the daemon says otherwise.
    const { changed, networks } = edit;
    const lookUp = async (deadline: AbortSignal): Promise<Description> => {
      const ids = await Promise.all(networks.map(({ sent }) => reads.networkId(sent, deadline)));
      return networks.some(({ stored }, i) => ids[i] !== undefined && ids[i] !== stored) ? describe(changed) : {};
    };
    return { ...describe(changed.filter((path) => path !== NETWORKS)), lookUp };
  };
}

/** A volume's update wraps its spec as a read does. */
function asRead(kind: SwarmKind, body: Json): { Spec: Json | undefined } {
  return { Spec: kind === 'volume' ? field(body, 'Spec') : body };
}

/** The names to look up, if the two lists of networks differ only in that one has names where the other has ids. */
function networkPairs(before: Json, after: Json): { sent: string; stored: string }[] | undefined {
  const [stored, sent] = [before, after].map((spec) => field(spec, ...NETWORKS.split('.')));
  if (!Array.isArray(stored) || !Array.isArray(sent)) return undefined;
  if (!equal(without(stored, ['*', 'Target']), without(sent, ['*', 'Target']))) return undefined;
  const pairs = sent
    .map((network, i) => ({ sent: word(network, 'Target'), stored: word(stored[i], 'Target') }))
    .filter((pair) => pair.sent !== pair.stored);
  return pairs.length > 0 && !pairs.some((pair) => ID.test(pair.sent)) ? pairs : undefined;
}
