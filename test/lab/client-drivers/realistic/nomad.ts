// A service job of two groups, as sparse as the CLI sends a file.
import { type CheckedDriver, jsonCall } from '../client-driver.ts';
import { nomad } from '../nomad.ts';
import { count, layout, text } from './layout.ts';

const IMAGE = 'registry.example/shop/web:';
const WEB = 'TaskGroups.Name=web';
const APP = `${WEB}.Tasks.Name=app`;
const WORKER = 'TaskGroups.Name=worker';

const PLACES = {
  count: count(`${WORKER}.Count`, 'replicas'),
  image: text(`${APP}.Config.image`, 'image', IMAGE, `${IMAGE}1.4`),
  env: text(`${APP}.Env.RELEASE`, 'TaskGroups.web.Tasks.app.Env.RELEASE'),
  flag: text(`${WORKER}.Tasks.Name=queue.Env.FEATURE`, 'TaskGroups.*.Tasks.*.Env.FEAT*'),
  port: count(`${WEB}.Networks.0.DynamicPorts.Label=http.To`, 'TaskGroups.web.Networks'),
  service: text(`${WEB}.Services.Name=web.Meta.release`, 'TaskGroups.web.Services.web.Meta'),
  template: text(`${APP}.Templates.DestPath=local/conf.EmbeddedTmpl`, 'TaskGroups.web.Tasks.app.Templates', 'v=', 'v='),
  meta: text('Meta.commit', 'Meta.commit'),
};

export const job = layout(PLACES, (ID) => ({
  ID,
  Update: { MaxParallel: 2 },
  Datacenters: ['nowhere'],
  Meta: { team: 'checkout' },
  Constraints: [{ LTarget: '${attr.kernel.name}', RTarget: 'linux', Operand: '=' }],
  TaskGroups: [
    {
      Name: 'web',
      Networks: [{ DynamicPorts: [{ Label: 'http' }, { Label: 'metrics' }] }],
      // Nomad adds a constraint for the service, which a merge has to tell from the file's own.
      Services: [{ Name: 'web', Provider: 'nomad', PortLabel: 'http', Tags: ['public'] }],
      Tasks: [
        {
          Name: 'app',
          Driver: 'docker',
          Config: { ports: ['http', 'metrics'] },
          Env: { TZ: 'UTC', LOG_LEVEL: 'info' },
          Templates: [{ DestPath: 'local/conf' }],
          Resources: { MemoryMB: 256 },
        },
      ],
    },
    {
      Name: 'worker',
      Scaling: { Min: 1, Max: 20_000 },
      Tasks: [{ Name: 'queue', Driver: 'exec', Config: { command: '/bin/worker' }, Env: { QUEUE: 'orders' } }],
    },
  ],
}));

export const nomadJob: CheckedDriver = {
  ...nomad,
  fields: Object.keys(PLACES),
  keepPaths: Object.fromEntries(Object.entries(PLACES).map(([field, { keep }]) => [field, keep])),
  decode({ body }) {
    const stored = JSON.parse(body.toString());
    const { ID, JobModifyIndex, Version } = stored;
    if (!JobModifyIndex) throw new Error('no job');
    const check = { EnforceIndex: true, JobModifyIndex };
    return {
      // Under `authored` the index may be that of an older version, so it cannot put reads in order.
      version: Version,
      ordinal: Version,
      spec: job.read(ID, stored),
      write(spec, form) {
        const Job = form === 'file' ? job.file(ID, spec) : job.edit(JSON.parse(body.toString()), spec);
        return jsonCall('PUT', '/v1/jobs', { Job, ...check });
      },
      scale: (id) =>
        jsonCall('PUT', `/v1/job/${ID}/scale`, {
          Count: PLACES.count.store(id),
          Target: { Group: 'worker' },
          ...check,
        }),
    };
  },
  sent({ body }) {
    const { Job, Count } = JSON.parse(body.toString());
    return job.fieldsOf(Job ?? { TaskGroups: [{ Name: 'worker', Count }] });
  },
};
