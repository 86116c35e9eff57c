// A model of the Engine API's configs, as far as a deploy lock and its queue use them.
import type { Process } from './process.ts';

const reply = (status: number, body: unknown = {}) => ({
  status,
  headers: [],
  body: Buffer.from(JSON.stringify(body)),
});
const OUT_OF_SEQUENCE = reply(500, { message: 'rpc error: code = Unknown desc = update out of sequence' });

export class Configs {
  readonly #configs = new Map<string, { ID: string; Version: { Index: number }; Spec: any }>();
  #index = 0;

  /** There is one lock. */
  get holder(): string | undefined {
    return this.#named('specgate-lock-')[0]?.Spec.Labels['specgate.lock.holder'];
  }

  /** What the real lock needs of an HttpClient. */
  clientFor(process: Process): any {
    return {
      upstream: { endpoint: { url: 'the model of Swarm' } },
      fetch: (request, { signal }) => process.request(() => this.#serve(request), signal),
    };
  }

  #serve({ method, target, body }) {
    if (method === 'GET') return reply(200, this.#named(JSON.parse(decodeURIComponent(target.split('=')[1])).name[0]));
    const [, id, version] = /^\/configs\/(\w+)(?:\/update\?version=(\d+))?$/.exec(target);
    const spec = body && JSON.parse(body.toString());
    if (id === 'create')
      return this.#named(spec.Name).length > 0 ? reply(409) : reply(201, this.#store(`config${this.#index}`, spec));
    const config = this.#configs.get(id);
    if (!config) return reply(404);
    if (method === 'DELETE') {
      this.#configs.delete(id);
      return reply(204);
    }
    return Number(version) === config.Version.Index ? reply(200, this.#store(id, spec)) : OUT_OF_SEQUENCE;
  }

  #named(prefix: string) {
    return [...this.#configs.values()].filter(({ Spec }) => Spec.Name.startsWith(prefix));
  }

  #store(ID: string, Spec: object) {
    this.#configs.set(ID, { ID, Version: { Index: ++this.#index }, Spec });
    return { ID };
  }
}
