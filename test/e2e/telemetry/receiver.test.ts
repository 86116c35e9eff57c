// The Collector's own OTLP receiver, as otel-tui embeds it. It is a terminal program, so tmux reads its screen.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { api, freePort, must, program, start, tempDir } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { startPlainSidecar, warnings } from '../../lab/telemetry.ts';

suite('a real OTLP receiver', ['otel-tui', 'tmux', 'namespace'], () => {
  test('shows the spans and metrics sent over each protocol', async () => {
    const ports = { 'http/protobuf': await freePort(), grpc: await freePort() };
    const socket = ['-S', join(tempDir(), 'tmux'), '-f', '/dev/null'];
    const server = start(program('tmux'), [...socket, '-D']);
    // With -N a client fails where it would start a server of its own.
    const tmux = (...args: string[]) => must(program('tmux'), [...socket, '-N', ...args]);
    const flags = `--host 127.0.0.1 --http ${ports['http/protobuf']} --grpc ${ports.grpc} --disable-internal-metrics`;
    await server.until('tmux', () => tmux('start-server').then(() => true));
    await tmux('new-session', '-d', '-x', '300', '-y', '60', program('otel-tui'), ...flags.split(' '));
    await server.until('the receiver', () => api(`http://127.0.0.1:${ports['http/protobuf']}`).get('/'), 60_000);

    for (const [protocol, port] of Object.entries(ports)) {
      const sidecar = await startPlainSidecar({
        OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${port}`,
        OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
        OTEL_SERVICE_NAME: `by-${protocol}`,
      });
      await sidecar.api.get('/containers/web/json');
      await sidecar.stop();
      expect(warnings(sidecar)).toEqual([]);
    }

    const shown = async (text: string) => {
      const lines = () => tmux('capture-pane', '-p').then((screen) => screen.split('\n'));
      for (const protocol of Object.keys(ports)) {
        const isRow = (line: string) => line.includes(`by-${protocol}`) && line.includes(text);
        await server.until(`${text} by ${protocol}`, async () => (await lines()).some(isRow));
      }
    };
    await shown('GET /containers/{name}/json');
    await tmux('send-keys', 'Tab');
    await shown('specgate.queue.depth');
    await tmux('send-keys', 'C-c');
    await server.until('otel-tui to end', async () => (await tmux('list-sessions')) === '');
  });
});
