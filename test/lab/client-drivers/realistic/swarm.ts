// A web service as a stack file gives it, in the words of both Swarm APIs. It has no replicas, so nothing is scheduled.
import { grpcMethods } from '../../grpc.ts';
import { type CheckedDriver, jsonCall } from '../client-driver.ts';
import { docker } from '../docker.ts';
import { grpcCall } from '../protobuf.ts';
import { swarmkit } from '../swarmkit.ts';
import { count, layout, text } from './layout.ts';

const IMAGE = 'registry.example/shop/web:';
const RULE = 'traefik.http.routers.web.rule';
const ENV = ['TZ=UTC', 'DATABASE_URL=postgres://db:5432/shop', 'LOG_LEVEL=info'];
const PROBE = ['CMD', 'wget', '-qO-', 'http://localhost:8080/health'];
const labels = () => ({ 'com.docker.stack.namespace': 'shop', team: 'checkout' });

const CONTAINER = 'TaskTemplate.ContainerSpec';
const ENGINE_PLACES = {
  count: count('TaskTemplate.Placement.MaxReplicas', 'TaskTemplate.Placement.MaxReplicas'),
  image: text(`${CONTAINER}.Image`, 'image', IMAGE, `${IMAGE}1.4`),
  env: text(`${CONTAINER}.Env.RELEASE=`, `${CONTAINER}.Env.RELEASE`, 'RELEASE='),
  flag: text(`${CONTAINER}.Env.FEATURE=`, `${CONTAINER}.Env.FEAT*`, 'FEATURE='),
  mount: text(`${CONTAINER}.Mounts.Target=/srv/cache.Source`, `${CONTAINER}.Mounts`),
  port: text('EndpointSpec.Ports.PublishMode=host.Name', 'EndpointSpec.Ports'),
  label: text(['Labels', RULE], 'Labels.traefik.*'),
  log: text('TaskTemplate.LogDriver.Options.tag', 'TaskTemplate.LogDriver.Options.tag'),
  // No client writes these, since each replica would be a task. A client that keeps them sends another number.
  replicas: count('Mode.Replicated.Replicas', 'replicas', 0),
};

export const engineService = layout(ENGINE_PLACES, (Name) => ({
  Name,
  Labels: labels(),
  TaskTemplate: {
    ContainerSpec: {
      Args: ['serve', '--port', '8080'],
      Env: [...ENV],
      Mounts: [
        { Type: 'volume', Target: '/srv/cache' },
        { Type: 'bind', Source: '/etc/ssl', Target: '/etc/ssl', ReadOnly: true },
      ],
      Healthcheck: { Test: PROBE, Interval: 5e9 },
    },
    Resources: { Limits: { MemoryBytes: 2 ** 28 } },
    Placement: { Constraints: ['node.role==worker', 'node.labels.zone!=edge'] },
    LogDriver: { Name: 'json-file', Options: { 'max-size': '10m' } },
  },
  UpdateConfig: { Parallelism: 2, Order: 'start-first' },
  EndpointSpec: { Ports: [{ TargetPort: 8080, PublishMode: 'host' }] },
}));

const controlService = layout(
  {
    count: count('task.placement.max_replicas'),
    image: text('task.container.image', undefined, IMAGE, `${IMAGE}1.4`),
    env: text('task.container.env.RELEASE=', undefined, 'RELEASE='),
    flag: text('task.container.env.FEATURE=', undefined, 'FEATURE='),
    mount: text('task.container.mounts.target=/srv/cache.source'),
    port: text('endpoint.ports.0.name'),
    label: text(['annotations', 'labels', RULE]),
    log: text('task.log_driver.options.tag'),
    replicas: count('replicated.replicas', undefined, 0),
  },
  (name) => ({
    annotations: { name, labels: labels() },
    task: {
      container: {
        args: ['serve', '--port', '8080'],
        env: [...ENV],
        mounts: [
          { type: 1, target: '/srv/cache' },
          { source: '/etc/ssl', target: '/etc/ssl', readonly: true },
        ],
        healthcheck: { test: PROBE, interval: { seconds: 5 } },
      },
      resources: { limits: { memory_bytes: 2 ** 28 } },
      placement: { constraints: ['node.role==worker', 'node.labels.zone!=edge'] },
      log_driver: { name: 'json-file', options: { 'max-size': '10m' } },
    },
    update: { parallelism: 2, order: 1 },
    endpoint: { ports: [{ target_port: 8080, publish_mode: 1 }] },
  }),
);

const fields = Object.keys(ENGINE_PLACES).filter((field) => field !== 'replicas');
// Both fronts take the Engine API's spelling of a path.
const keepPaths = Object.fromEntries(Object.entries(ENGINE_PLACES).map(([field, { keep }]) => [field, keep]));

export const dockerService: CheckedDriver = {
  ...docker,
  fields,
  keepPaths,
  decode({ body }) {
    const { ID, Version, Spec } = JSON.parse(body.toString());
    /** As the CLI does in passing, this spells out a default and reorders a list. */
    const postedBack = () => {
      const { Spec: copy } = JSON.parse(body.toString());
      copy.TaskTemplate.ContainerSpec.StopGracePeriod = 10e9;
      copy.TaskTemplate.ContainerSpec.Mounts.reverse();
      return copy;
    };
    return {
      version: Version.Index,
      spec: engineService.read(Spec.Name, Spec),
      write: (spec, form) =>
        jsonCall(
          'POST',
          `/v1.41/services/${ID}/update?version=${Version.Index}`,
          form === 'file' ? engineService.file(Spec.Name, spec) : engineService.edit(postedBack(), spec),
        ),
    };
  },
  sent: ({ body }) => engineService.fieldsOf(JSON.parse(body.toString())),
};

export const swarmkitService: CheckedDriver = {
  ...swarmkit,
  fields,
  keepPaths,
  decode({ body }) {
    const { GetService, UpdateService } = grpcMethods('swarmkit');
    const service = () => GetService.responseDeserialize(body.subarray(5)).object;
    const { id, meta, spec: stored } = service();
    const { name } = stored.annotations;
    const postedBack = () => {
      const copy = service().spec;
      copy.task.container.stop_grace_period = { seconds: 10 };
      copy.task.container.env.reverse();
      return copy;
    };
    return {
      version: Number(meta.version.index),
      spec: controlService.read(name, stored),
      write(fields, form) {
        const spec = form === 'file' ? controlService.file(name, fields) : controlService.edit(postedBack(), fields);
        return grpcCall(UpdateService.path, UpdateService.requestSerialize({ id, version: meta.version, spec }));
      },
    };
  },
  sent: ({ body }) =>
    controlService.fieldsOf(grpcMethods('swarmkit').UpdateService.requestDeserialize(body.subarray(5)).spec),
};
