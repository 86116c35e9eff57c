// What a nomad command line says about a whole deploy.

export function detach(_program: string, _args: readonly string[]): readonly string[] | undefined {
  return undefined;
}
