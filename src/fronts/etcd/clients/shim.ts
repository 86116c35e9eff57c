// An `etcdctl` that stands first on a script's PATH. etcdctl refuses --endpoints beside the variable that `run` has set,
// and would not use its own certificates at the listener. So a call with such flags gets the user's variable back.
// Otherwise it applies the rules of redirect.ts in sh.
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { type Launch, shellQuote } from '../../clients.ts';
import { PER_ENDPOINT, SWITCHES, TLS_VARIABLES } from './etcdctl.ts';

/** A script that tests whether etcdctl is installed must get the true answer, so without one PATH stays as it is. */
export function pathWithShim(launch: Launch, listeners: string): string | undefined {
  const { PATH } = launch.env;
  if (!PATH?.split(delimiter).some((folder) => existsSync(join(folder, 'etcdctl')))) return PATH;
  const folder = join(launch.folder, 'etcd-bin');
  mkdirSync(folder);
  writeFileSync(join(folder, 'etcdctl'), script(launch, folder, listeners), { mode: 0o700 });
  return `${folder}${delimiter}${PATH}`;
}

/** The flags that the sidecar cannot stand in for. */
function ownFlags({ env, upstream, givenUpstream }: Launch): string[] {
  const addresses = ['--endpoints', '--discovery-srv', '-d'];
  if (givenUpstream || /^\s*http:/i.test(env.ETCDCTL_ENDPOINTS ?? '')) return addresses;
  const { ca, cert } = upstream.tls?.() ?? {};
  return [
    ...addresses,
    ...(ca ? [] : ['--cacert']),
    ...(cert ? [] : ['--cert']),
    ...(upstream.secure ? [] : ['--insecure-transport']),
    ...(upstream.skipVerify ? [] : ['--insecure-skip-tls-verify']),
  ];
}

function script(launch: Launch, folder: string, listeners: string): string {
  const own = launch.env.ETCDCTL_ENDPOINTS;
  const restore = own === undefined ? 'unset ETCDCTL_ENDPOINTS' : `ETCDCTL_ENDPOINTS=${shellQuote(own)}`;
  const withoutScheme = `unset ${TLS_VARIABLES.join(' ')}; ETCDCTL_ENDPOINTS=\${sg_listeners#http://}`;
  return `#!/bin/sh
sg_folder=${shellQuote(folder)} sg_listeners=${shellQuote(listeners)}

# A wrapper further down PATH may itself look for etcdctl, and must not find this one again.
sg_before=\${PATH%%"$sg_folder:"*} sg_after=\${PATH#*"$sg_folder:"}
sg_etcdctl=$(PATH=$sg_after; command -v etcdctl)
case $sg_etcdctl in '' | "$sg_folder"/*) echo 'etcdctl: command not found' >&2; exit 127 ;; esac
[ "$sg_after" = "$PATH" ] || PATH=$sg_before$sg_after

sg_flag= sg_command= sg_is_value=
for sg_word; do
  if [ "$sg_is_value" ]; then sg_is_value=; continue; fi
  case \${sg_word%%=*} in ${ownFlags(launch).join(' | ')}) sg_flag=\${sg_flag:-\${sg_word%%=*}} ;; esac
  [ -z "$sg_command" ] || [ "$sg_word" = -- ] || continue
  case $sg_word in
    --) break ;;
    -*=* | ${SWITCHES.map((name) => `--${name}`).join(' | ')}) ;;
    --* | -[dw]) sg_is_value=yes ;;
    -*) ;;
    *) sg_command=$sg_word ;;
  esac
done
case $sg_command in ${PER_ENDPOINT.join(' | ')}) sg_per_endpoint=yes ;; *) sg_per_endpoint= ;; esac

if [ "$ETCDCTL_ENDPOINTS" = "$sg_listeners" ]; then
  if [ "$sg_flag" ]; then ${restore}
  elif [ "$sg_per_endpoint" ]; then ${launch.givenUpstream ? withoutScheme : restore}
  fi
fi
case "$*" in *"$sg_listeners"*) sg_flag= ;; esac
if [ "$sg_flag" ] && [ -z "$sg_per_endpoint" ]; then
  echo "specgate: this etcdctl call is not guarded: it has $sg_flag; set the ETCDCTL_ variable before specgate run instead" >&2
fi
exec "$sg_etcdctl" "$@"
`;
}
