// A model of the Engine API's configs, as far as a deploy lock uses them. There is one lock, so at most one config.
import type { Process } from './process.ts';

const reply = (status: number, body: unknown = {}) => ({
  status,
  headers: [],
  body: Buffer.from(JSON.stringify(body)),
});
const OUT_OF_SEQUENCE = reply(500, { message: 'rpc error: code = Unknown desc = update out of sequence' });

export class Configs {
  #config: { ID: string; Version: { Index: number }; Spec: any } | undefined;
  #index = 0;

  get holder(): string | undefined {
    return this.#config?.Spec.Labels['specgate.lock.holder'];
  }

  /** What the real lock needs of an HttpClient. */
  clientFor(process: Process): any {
    return {
      upstream: { endpoint: { url: 'the model of Swarm' } },
      fetch: (request, { signal }) => process.request(() => this.#serve(request), signal),
    };
  }

  #serve({ method, target, body }) {
    const config = this.#config;
    if (method === 'GET') return reply(200, config ? [config] : []);
    const [, id, version] = /^\/configs\/(\w+)(?:\/update\?version=(\d+))?$/.exec(target);
    if (id === 'create') return config ? reply(409) : reply(201, this.#store(`config${this.#index}`, body));
    if (config?.ID !== id) return reply(404);
    if (method === 'DELETE') {
      this.#config = undefined;
      return reply(204);
    }
    return Number(version) === config.Version.Index ? reply(200, this.#store(id, body)) : OUT_OF_SEQUENCE;
  }

  #store(ID: string, body: Buffer) {
    this.#config = { ID, Version: { Index: ++this.#index }, Spec: JSON.parse(body.toString()) };
    return { ID };
  }
}
