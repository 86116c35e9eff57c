// The connections through which a deploy reads its services and puts them back.
import { setTimeout as sleep } from 'node:timers/promises';
import { listAt, word } from '../../json/value.ts';
import { Limiter } from '../../limiter.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import type { HttpReply, RawHeaders } from '../../relay/http/message.ts';
import type { Finding, UndoOptions, Watch } from '../../release/contract.ts';
import { Batcher } from '../batcher.ts';
import { type CallScope, Daemon, type DaemonCall, MAX_FILTER_IDS, type Service } from './daemon.ts';
import type { RolloutJudge } from './judge.ts';
import { LocalNode } from './local-node.ts';
import { type Reading, Readings, type Rest } from './readings.ts';
import type { Survey } from './survey.ts';
import { hasEnded, isRunning, isUnplaced } from './tasks.ts';
import { declaredIn } from './workload.ts';

/** An undo writes to every service at once, and over ssh each connection is a login. sshd allows ten at a time. */
const MAX_CALLS = 6;
/** The replies to writes that were sent side by side arrive a few milliseconds apart. */
const GATHER_MS = 15;
/** So many connections are opened ahead of a plan's writes. A local socket connects at no cost. */
const OPENED_AHEAD: Partial<Record<string, number>> = { unix: 0, ssh: 3, tcp: 24 };

/** Takes an undo's write through the guard, which calls `send` when it may go. */
export type SendUndo = (
  call: DaemonCall,
  options: UndoOptions,
  send: (options: UndoOptions) => Promise<HttpReply>,
) => Promise<HttpReply>;

export class Session {
  readonly client: HttpClient;
  readonly slots = new Limiter(MAX_CALLS);
  readonly node = new LocalNode(() => this.daemon(), this.slots);
  /** What the command's writes have stored, read together. */
  readonly services: Batcher<Service>;
  /** The registry credentials that the command has sent, by registry. A service that is created again needs them. */
  readonly credentials = new Map<string, string>();
  /** For the waits. */
  readonly readings: Readings;
  /** For the undo, whose writes must not queue behind a wait's reading. */
  readonly undoReadings: Readings;
  /** Those of the command's latest write. The wait and the undo carry them, and so have no rights but the command's. */
  headers: RawHeaders = [];

  readonly #send: SendUndo;
  readonly #networks = new Map<string, string>();

  constructor(client: HttpClient, send: SendUndo) {
    this.#send = send;
    this.client = client;
    const read = async (id: string[]): Promise<Map<string, Service>> => {
      const services = await this.daemon().list<Service>('services', { id });
      this.readings.offer(services);
      return new Map(services.map((service) => [service.ID, service]));
    };
    const requestsAtOnce = client.upstream.endpoint.transport === 'ssh' ? 1 : MAX_CALLS;
    this.services = new Batcher(MAX_FILTER_IDS, read, { gatherMs: GATHER_MS, requestsAtOnce });
    this.readings = new Readings(this, { followsEvents: true });
    this.undoReadings = new Readings(this, { followsEvents: false });
  }

  daemon(scope: Omit<CallScope, 'headers'> = {}): Daemon {
    return new Daemon(this.client, { ...scope, headers: this.headers, networks: this.#networks });
  }

  /**
   * While the CLI makes its own reads one after another, gets what the plan would otherwise wait for: the stack, the ids
   * of its networks, and connections. Whatever fails here is tried again when it is needed.
   */
  async prepareForPlan(surveyStack: () => Promise<readonly Survey[]>): Promise<void> {
    // The CLI's own request is to have the connection that is open already.
    await sleep(0);
    this.#networks.clear();
    const noteNetwork = async (id: string): Promise<void> => {
      const network = await this.slots.run(() => this.daemon().network(id));
      if (network?.Id === id) this.#networks.set(network.Name, id);
    };
    const noted = surveyStack().then((surveys) => {
      const used = surveys.flatMap(({ service }) => listAt(service.Spec.TaskTemplate, 'Networks'));
      return Promise.all([...new Set(used.map((network) => word(network, 'Target')))].map(noteNetwork));
    });
    const length = OPENED_AHEAD[this.client.upstream.endpoint.transport] ?? 0;
    await Promise.allSettled([noted, ...Array.from({ length }, () => this.daemon().call({ route: 'GET /_ping' }))]);
  }

  /** Call it in one of the slots. */
  write(call: DaemonCall, options: UndoOptions): Promise<HttpReply> {
    const sending = this.#send(call, options, (inner) => this.daemon(inner).call(call));
    return sending.finally(() => this.readings.forgetOffers());
  }

  watch(id: string, judge: RolloutJudge): Watch {
    const { readings } = this;
    let rest: Rest | undefined;
    return {
      async look(excused, signal) {
        const reading = await readings.next(id, signal);
        const [finding, earlier] = [judge.judge(reading, excused), rest];
        rest = restOf(reading, finding);
        if (earlier === 'unplaced' && rest !== earlier) readings.wakeUnplaced();
        return finding;
      },
      // The readings set the pace.
      pause: async (hurry) => rest && readings.rest(id, rest, hurry),
    };
  }
}

/** Only a server rests, since the verdict on a task that may end by itself can hang on having seen it start. */
function restOf({ service, tasks }: Reading, { state }: Finding): Rest | undefined {
  if (!service || declaredIn(service.Spec) !== 'long-running') return undefined;
  if (state === 'healthy') return state;
  const coming = tasks.filter((task) => !hasEnded(task) && !isRunning(task));
  return state === 'starting' && coming.length > 0 && coming.every(isUnplaced) ? 'unplaced' : undefined;
}
