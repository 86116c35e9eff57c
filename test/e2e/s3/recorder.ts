// Stands between a sidecar and Swift. It keeps the head of each request, and can make it or its body late. Bytes pass
// as they are, stray ones included.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { closeLater, endpoint, freePort } from '../../lab/index.ts';

const REQUEST_HEAD = /^(GET|HEAD|PUT|POST|DELETE) \/\S* HTTP\/1\.1\r\n[^]*?\r\n\r\n/;

export type Recorder = Awaited<ReturnType<typeof startRecorder>>;

export async function startRecorder(upstream: string) {
  async function* record(chunks: AsyncIterable<Buffer>) {
    for await (const chunk of chunks) {
      const [head = ''] = REQUEST_HEAD.exec(chunk.toString('latin1', 0, 8192)) ?? [];
      if (head) {
        recorder.heads.push(head);
        await recorder.hooks.beforeHead?.(head);
        yield chunk.subarray(0, head.length);
        await recorder.hooks.beforeBody?.(head);
      }
      yield chunk.subarray(head.length);
    }
  }
  const server = createServer({ noDelay: true }, (caller) => {
    const { host, port } = endpoint(upstream);
    const swift = connect({ host, port, noDelay: true });
    pipeline(caller, record, swift, () => {});
    swift.on('error', () => caller.destroy()).pipe(caller);
  });
  closeLater(server);
  const port = await freePort();
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const recorder = {
    url: `http://127.0.0.1:${port}`,
    heads: [] as string[],
    hooks: {} as Partial<Record<'beforeHead' | 'beforeBody', (head: string) => unknown>>,
  };
  return recorder;
}
