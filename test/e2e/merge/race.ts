// Runs real CLI commands from one base: each reads, and then their writes are let through one at a time.
import { EventEmitter, once } from 'node:events';
import { Agent, createServer, type IncomingMessage, request } from 'node:http';
import { join } from 'node:path';
import { pipeline, type Readable } from 'node:stream';
import { type Cli, closeLater, docker, endpoint, tempDir } from '../../lab/index.ts';

/** A relay to `host`, and its address. An update goes on when `onUpdate` gives back its body. */
export async function gate(host: string, onUpdate: (incoming: IncomingMessage) => Promise<Readable>) {
  // A server that was asked to close may do so before the empty write with which Node ends a piped body: EPIPE.
  const agent = new Agent({ keepAlive: true });
  const server = createServer((incoming, response) => {
    const { method, url: path, headers } = incoming;
    const pass = (body: Readable) => {
      const outgoing = request({ ...endpoint(host), method, path, headers, agent }, (reply) => {
        response.writeHead(reply.statusCode, reply.headers).flushHeaders();
        pipeline(reply, response, () => {});
      });
      body.pipe(outgoing.on('error', () => response.destroy()));
    };
    if (/\/update\?/.test(path)) void onUpdate(incoming).then(pass);
    else pass(incoming);
  });
  const socket = join(tempDir(), 'gate.sock');
  closeLater(server.on('close', () => agent.destroy()));
  await once(server.listen(socket), 'listening');
  return `unix://${socket}`;
}

/** Starts a command and holds its first update. The result lets all of them go and gives the command's outcome. */
export async function held(host: string, cli: Cli, args: string[]) {
  const events = new EventEmitter();
  const released = once(events, 'release');
  const gated = await gate(host, async (incoming) => {
    events.emit('write');
    await released;
    return incoming;
  });
  const outcome = docker(gated, cli).run(args);
  const early = await Promise.race([once(events, 'write').then(() => undefined), outcome]);
  if (early) throw new Error(`docker ${args.join(' ')} ended before it wrote: ${early.stderr}`);
  return () => (events.emit('release'), outcome);
}

export async function race(host: string, ...commands: [Cli, string[]][]) {
  const outcomes = [];
  for (const write of await Promise.all(commands.map(([cli, args]) => held(host, cli, args))))
    outcomes.push(await write());
  return outcomes;
}
