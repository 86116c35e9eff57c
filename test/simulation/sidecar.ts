// A sidecar's real guard, and the tap that records what it sends. A subclass plays the front, without HTTP.
import { NotSent, type Write } from '../../src/guard/contract.ts';
import { Guard, type GuardLimits } from '../../src/guard/guard.ts';
import type { Policy, Send, Verdict, Via } from '../lab/guarded-cluster/history.ts';
import { Process } from './process.ts';
import { outcomeCounter } from './telemetry.ts';
import type { Stored, Upstream } from './upstream.ts';

export interface Settings extends GuardLimits {
  coalesce: boolean;
  /** The callers do not own the number of replicas. */
  keep: boolean;
  /** Several sidecars write to one Nomad. */
  shared: boolean;
}

export interface Request {
  id: string;
  policy: Policy;
  version: number;
  spec: any;
  hangUp: AbortSignal;
}

export type FrontPart = Omit<Write<any, any>, 'policy' | 'hangUp' | 'observer'>;

const VERDICTS = { applied: 'applied', stale: 'conflict' };

export abstract class Sidecar {
  readonly process: Process;
  readonly via: Via;
  protected readonly upstream: Upstream;
  protected readonly settings: Settings;
  /** The sends that the upstream is still working on, although their connection has broken. */
  protected readonly cutSends = new Set<Send>();
  readonly #guard: Guard;
  readonly #observer: ReturnType<typeof outcomeCounter>;

  constructor(upstream: Upstream, settings: Settings, via: Via) {
    this.process = new Process(upstream.world);
    this.via = via;
    this.upstream = upstream;
    this.settings = settings;
    this.#guard = new Guard(settings, this.process.timer);
    this.#observer = outcomeCounter(upstream.world);
  }

  protected abstract describe(request: Request): FrontPart;

  read(deadline?: AbortSignal): Promise<Stored> {
    return this.process.request(() => this.upstream.current, deadline);
  }

  async write(request: Request): Promise<Verdict> {
    const { policy, hangUp } = request;
    const write = Object.assign(this.describe(request), { policy, hangUp, observer: this.#observer });
    try {
      return VERDICTS[(await this.#guard.write(write)).status];
    } catch (error) {
      if (error instanceof NotSent) return 'unsent';
      throw error;
    }
  }

  protected sideRead<T>({ id }: Request, reading: Promise<T>): Promise<T> {
    const { world, history } = this.upstream;
    const start = world.now;
    return reading.catch((error) => {
      history.failedReads.push({ object: history.object, by: id, start, end: world.now });
      throw error;
    });
  }

  /** The checker takes one fault for each send, so a later one must not hide that its lock had already expired. */
  protected orphan(send: Send, cause: Send['orphaned']['cause']) {
    const { world, history } = this.upstream;
    const held = history.locks.findLastIndex(({ member, at }) => member === send.member && at <= send.start);
    const next = history.locks
      .slice(held + 1)
      .find(({ member, action }) => member === send.member || action === 'granted');
    if (!next || next.member === send.member) send.orphaned ??= { cause, at: world.now };
  }

  protected async send(by: string, { version, spec }: Pick<Request, 'version' | 'spec'>, signal?: AbortSignal) {
    const { world, history, kind } = this.upstream;
    const send: Send = {
      object: history.object,
      member: this.via.member,
      by,
      carries: Object.values(kind.fields(spec)),
      start: world.now,
      end: world.now,
      answered: 'unknown',
      heard: 'unknown',
      orphaned: undefined,
    };
    history.sends.push(send);
    const orphan = () => this.orphan(send, 'sidecar killed');
    this.process.onKill.add(orphan);
    const serve = () => this.upstream.write(version, spec);
    send.heard = await this.process.request(serve, signal, {
      cut: () => this.cutSends.add(send),
      ended: (verdict) => {
        send.end = world.now;
        // A send that never arrived counts as refused, so that it cannot excuse a lost edit.
        send.answered = verdict ?? 'conflict';
        this.cutSends.delete(send);
        this.process.onKill.delete(orphan);
      },
    });
    return send.heard;
  }
}
