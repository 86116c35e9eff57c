// Writes V8's code cache for the bundle, for the Node that runs this file. A cache holds only the functions that have
// been called, so it is taken after one `specgate run` between a stand-in client, daemon and collector.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { BUNDLE_FILE, CACHE_FILE, compile, execute } from '../dist/launch/compile.js';

const SELF = fileURLToPath(import.meta.url);
const BIN = join(SELF, '../../dist/bin');
const SERVICE = { ID: 'a'.repeat(25), Version: { Index: 1 }, Spec: { Name: 'web', TaskTemplate: {} } };

async function daemonAndCollector() {
  const server = createServer((incoming, reply) => {
    const answer = incoming.url.endsWith('/services') ? [SERVICE] : incoming.method === 'GET' ? SERVICE : {};
    incoming.resume().on('end', () => reply.end(incoming.url.startsWith('/v1/') ? '' : JSON.stringify(answer)));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = `127.0.0.1:${server.address().port}`;
  // Nothing else is passed on, so the builder's own clusters and collector are out of reach.
  const env = {
    PATH: process.env.PATH,
    TMPDIR: process.env.TMPDIR,
    DOCKER_CONFIG: BIN,
    DOCKER_HOST: `tcp://${address}`,
    NOMAD_ADDR: `http://${address}`,
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://${address}`,
  };
  const child = spawn(process.execPath, [SELF, 'run', '--', process.execPath, SELF, 'client'], {
    env,
    stdio: 'inherit',
  });
  const [code] = await once(child, 'exit');
  process.exit(code ?? 1);
}

function sidecar() {
  const bundle = join(BIN, BUNDLE_FILE);
  const script = compile(bundle, readFileSync(bundle));
  process.on('exit', () => writeFileSync(join(BIN, CACHE_FILE), script.createCachedData()));
  execute(script, bundle, createRequire(bundle));
}

async function client() {
  const socketPath = process.env.DOCKER_HOST.replace('unix://', '');
  const service = `/v1.41/services/${SERVICE.ID}`;
  const calls = [
    ['GET', '/v1.41/services'],
    ['GET', service],
    ['POST', `${service}/update?version=1`, JSON.stringify({ ...SERVICE.Spec, Labels: { release: '2' } })],
  ];
  for (const [method, path, body] of calls) {
    const [reply] = await once(request({ socketPath, method, path }).end(body), 'response');
    await once(reply.resume(), 'end');
  }
}

const role = process.argv[2];
if (role === 'run') sidecar();
else if (role === 'client') await client();
else await daemonAndCollector();
