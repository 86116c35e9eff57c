// The client for a deploy's own calls. An undo's writes pass through no route, so they get their records here.
import { ROOT_CONTEXT } from '@opentelemetry/api';
import { type CallOptions, HttpClient } from '../../../relay/http/client.ts';
import type { HttpReply, HttpRequest } from '../../../relay/http/message.ts';
import { queryValue } from '../../../relay/http/target.ts';
import type { HttpObserver } from '../../../relay/observer.ts';
import { swarmObject } from '../../shared/swarm/objects.ts';
import { classify } from '../replies.ts';
import { recognise } from '../routes.ts';
import type { Engine } from '../write.ts';

export class UndoClient extends HttpClient {
  readonly #engine: Engine;

  constructor(engine: Engine, spans: HttpObserver) {
    super(engine.client.upstream, spans);
    this.#engine = engine;
  }

  override async fetch(request: HttpRequest, options: CallOptions = {}): Promise<HttpReply> {
    if (request.method === 'GET') return super.fetch(request, options);
    const { sidecar, bases } = this.#engine;
    const { ref: id, target } = recognise(request);
    const version = queryValue(target, 'version');
    const facts = { front: 'docker', object: swarmObject('service', id), version, verb: 'undo' };
    const record = sidecar.writes.begin(facts, options.context ?? ROOT_CONTEXT);
    record.describeWith(() => bases.names.find('service', id) ?? {});
    record.sending(version);
    const reply = await super.fetch(request, { ...options, context: record.context }).catch((error: unknown) => {
      record.unanswered('lost');
      throw error;
    });
    record.end({ outcome: 'forwarded', status: classify(reply).status, paths: [] });
    return reply;
  }
}
