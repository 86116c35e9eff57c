// The Engine API: the fields are a service's labels.
import { type ClientDriver, httpVerdict, jsonCall } from './client-driver.ts';

export const docker: ClientDriver = {
  front: 'docker',
  protocol: 'http',
  read: (id) => ({ method: 'GET', path: `/v1.41/services/${id}` }),
  decode({ body }) {
    const { ID, Version, Spec } = JSON.parse(body.toString());
    const update = `/v1.41/services/${ID}/update?version=${Version.Index}`;
    return {
      version: Version.Index,
      spec: Spec.Labels,
      write: (Labels) => jsonCall('POST', update, { ...Spec, Labels }),
    };
  },
  isWrite: ({ method }) => method === 'POST',
  verdict: (answer) => httpVerdict(answer, 'update out of sequence'),
};
