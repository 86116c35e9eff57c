// bare.js LISTEN UPSTREAM: the least that a node:http proxy can do, with no guard, telemetry or limit.
import { Agent, createServer, request } from 'node:http';

const [listen, socketPath] = process.argv.slice(2);
const agent = new Agent({ keepAlive: true });

createServer({ keepAliveTimeout: 0 }, (incoming, response) => {
  const { method, url: path, headers } = incoming;
  const outgoing = request({ socketPath, agent, method, path, headers }, (reply) =>
    reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
  );
  incoming.pipe(outgoing);
}).listen(listen);
