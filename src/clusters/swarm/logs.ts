// The last lines that a task wrote.
import type { HttpClient } from '../../relay/http/client.ts';
import type { RawHeaders } from '../../relay/http/message.ts';
import { field } from '../../json/value.ts';
import type { Task } from './daemon.ts';
import { masked } from './specs.ts';

const MAX_BYTES = 256 * 1024;
const MAX_LINE_CHARS = 500;
/** Without a terminal, each piece of output follows a header whose last four bytes give its length. */
const FRAME_HEADER_BYTES = 8;

export async function lastLinesOf(
  task: Task,
  count: number,
  { client, headers }: { readonly client: HttpClient; readonly headers: RawHeaders },
  signal: AbortSignal,
): Promise<string[]> {
  const target = `/tasks/${encodeURIComponent(task.ID)}/logs?stdout=1&stderr=1&tail=${count}`;
  const chunks: Buffer[] = [];
  let bytes = 0;
  await new Promise((resolve) => {
    const request = client.open({ method: 'GET', target, headers }, { signal });
    request.on('error', resolve).on('close', resolve);
    request.on('response', (reply) => {
      reply.on('error', resolve).on('data', (chunk: Buffer) => {
        if (reply.statusCode === 200) chunks.push(chunk);
        if ((bytes += chunk.length) > MAX_BYTES) request.destroy();
      });
    });
    request.end();
  });
  const output = Buffer.concat(chunks);
  const text = (field(task.Spec, 'ContainerSpec', 'TTY') ? output : unframed(output)).toString();
  const lines = masked(text, task.Spec).split(/\r?\n/);
  // What follows the last line break is empty, or was cut short and may end in part of a value.
  if (bytes > MAX_BYTES || lines.at(-1) === '') lines.pop();
  return lines.slice(-count).map((line) => line.slice(0, MAX_LINE_CHARS));
}

function unframed(stream: Buffer): Buffer {
  const pieces: Buffer[] = [];
  for (let at = 0; at + FRAME_HEADER_BYTES <= stream.length; ) {
    const start = at + FRAME_HEADER_BYTES;
    at = start + stream.readUInt32BE(start - 4);
    pieces.push(stream.subarray(start, at));
  }
  return Buffer.concat(pieces);
}
