// The connections through which a deploy reads its services and puts them back.
import type { HttpClient } from '../../../relay/http/client.ts';
import type { RawHeaders } from '../../../relay/http/message.ts';
import type { Watch } from '../../../release/contract.ts';
import { type CallScope, Daemon } from './daemon.ts';
import type { RolloutJudge } from './judge.ts';
import { LocalNode } from './local-node.ts';
import { Readings } from './readings.ts';
import { Limiter } from '../../shared/limiter.ts';

/** An undo writes to every service at once, and over ssh each connection is a login. sshd allows ten at a time. */
const MAX_CALLS = 6;

export class Cluster {
  readonly client: HttpClient;
  readonly slots = new Limiter(MAX_CALLS);
  readonly node = new LocalNode(() => this.daemon(), this.slots);
  /** For the waits. */
  readonly readings: Readings;
  /** For the undo, whose writes must not queue behind a wait's reading. */
  readonly undoReadings: Readings;
  /** Those of the command's latest write. The wait and the undo carry them, and so have no rights but the command's. */
  headers: RawHeaders = [];

  constructor(client: HttpClient) {
    this.client = client;
    this.readings = new Readings(this, { followsEvents: true });
    this.undoReadings = new Readings(this, { followsEvents: false });
  }

  daemon(scope: Omit<CallScope, 'headers'> = {}): Daemon {
    return new Daemon(this.client, { ...scope, headers: this.headers });
  }

  watch(id: string, judge: RolloutJudge): Watch {
    return {
      look: async (excused, signal) => judge.judge(await this.readings.next(id, signal), excused),
      // The readings set the pace.
      pause: () => Promise.resolve(),
    };
  }
}
