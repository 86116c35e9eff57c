// A daemon's address, which over TCP may end in the path at which a gateway serves the API.
import { posix } from 'node:path';
import type { Endpoint } from '../../../relay/endpoint.ts';

/** Makes a parser of addresses take such a path too. */
export function withBasePath(parse: (text: string) => Endpoint): (text: string) => Endpoint {
  return (text) => {
    const [, origin = text, path = ''] = /^(tcp:\/\/[^/]*)(.*)$/is.exec(text) ?? [];
    const endpoint = parse(origin);
    if (!/^[\w/.~%:@+=,-]*$/.test(path)) throw new Error('its path cannot have a query or a space');
    const basePath = posix.normalize(`/${path}`).replace(/\/$/, '');
    return basePath && endpoint.transport === 'tcp'
      ? { ...endpoint, url: endpoint.url + basePath, basePath }
      : endpoint;
  };
}
