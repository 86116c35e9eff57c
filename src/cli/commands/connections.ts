// The clusters that a command asks by itself, with no proxy.
import type { Connection, FrontDefinition } from '../../fronts/definition.ts';
import { HttpClient } from '../../relay/http/client.ts';
import { UsageError, type Values } from '../../settings/setting.ts';
import { selectServeFronts } from '../select-fronts.ts';

export interface Reached extends Connection {
  readonly definition: FrontDefinition;
  readonly url: string;
}

export async function connect(values: Values): Promise<Reached[]> {
  const fronts = (await selectServeFronts(values)).flatMap(({ definition, upstream }) => {
    const connecting = definition.deploy?.connect(new HttpClient(upstream), values);
    return connecting?.then((connection) => ({ ...connection, definition, url: upstream.endpoint.url })) ?? [];
  });
  if (fronts.length === 0) throw new UsageError('give --docker-upstream or --nomad-upstream');
  return Promise.all(fronts);
}
