// Programs for a script's PATH.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** Does to the environment what sudo does under env_reset and secure_path. The lab is root already. */
export function installSudo(bin: string) {
  const script = `#!/bin/sh
reset=-i
while :; do case $1 in -E) reset= ;; -n) ;; -u) shift ;; *) break ;; esac; shift; done
exec env $reset HOME='${bin}' PATH='${bin}:/usr/bin:/bin' "$@"`;
  writeFileSync(join(bin, 'sudo'), script, { mode: 0o755 });
}
