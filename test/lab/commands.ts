// Commands that look for upstreams as the CLIs do. They are never left to find the machine's own.
import { SPECGATE, specgate, start, tempDir } from './index.ts';

export const nowhere = () => ({ DOCKER_HOST: `unix://${tempDir()}/absent.sock`, NOMAD_ADDR: 'http://127.0.0.1:1' });

export function command(args: string[], env: NodeJS.ProcessEnv = {}, input?: string) {
  return specgate(args, { env: { ...nowhere(), ...env }, ...(input !== undefined && { input }) });
}

export function startCommand(args: string[], env: NodeJS.ProcessEnv = {}) {
  return start(process.execPath, [SPECGATE, ...args], { env: { ...nowhere(), ...env } });
}

export const SAVED_ONE = 'specgate: saved 1 write from a version conflict (1 rebased, 0 merged)\n';
