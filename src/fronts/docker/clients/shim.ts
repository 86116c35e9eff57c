// A `docker` that stands first on a script's PATH. DOCKER_HOST outranks every way of choosing a context, so the shim
// takes it back, asks the real CLI where the call would go, and only then decides. It is sh because Node starts slowly.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { shellQuote } from '../../clients.ts';
import { CONTEXT_CHOSEN, ROUTING_VARIABLE, type Routing, TLS_VARIABLES } from './routing.ts';

export function writeShim(routing: Routing): void {
  mkdirSync(routing.folder);
  writeFileSync(join(routing.folder, 'docker'), script(routing), { mode: 0o700 });
}

// The script's own variables start with sg_, since assigning to one that the caller exported would change it for docker.
function script({ listener, folder, host, hidden, initial, guarded }: Routing): string {
  const restore = Object.entries(hidden).map(
    ([name, value]) => `[ "\${${name}+set}" ] || export ${name}=${shellQuote(value)}`,
  );
  return `#!/bin/sh
sg_listener=${shellQuote(listener)} sg_folder=${shellQuote(folder)} sg_own_host=${shellQuote(host ?? '')}
sg_initial=${shellQuote(initial)} sg_guarded=${shellQuote(guarded)}

# A wrapper further down PATH may itself look for docker, and must not find this one again.
sg_before=\${PATH%%"$sg_folder:"*} sg_after=\${PATH#*"$sg_folder:"}
sg_docker=$(PATH=$sg_after; command -v docker)
case $sg_docker in '' | "$sg_folder"/*) echo 'docker: command not found' >&2; exit 127 ;; esac
[ "$sg_after" = "$PATH" ] || PATH=$sg_before$sg_after

sg_guard() {
  unset ${TLS_VARIABLES.join(' ')}
  export DOCKER_HOST="$sg_listener" ${ROUTING_VARIABLE}=
  exec "$sg_docker" "$@"
}
sg_bypass() {
  printf 'specgate: this docker call is not guarded: %s\\n' "$sg_reason" >&2
  exec "$sg_docker" "$@"
}
sg_parse() {
  sg_config=\${DOCKER_CONFIG:-$HOME/.docker} sg_flag= sg_command=
  while [ $# -gt 0 ]; do
    case $1 in
      --config) sg_config=$2; [ $# -lt 2 ] || shift ;;
      --config=*) sg_config=\${1#*=} ;;
      -l | -Dl | --log-level) [ $# -lt 2 ] || shift ;;
      -[Hc] | -D[Hc] | --host | --context | --tlscacert | --tlscert | --tlskey) sg_flag="$sg_flag $1 $2"; [ $# -lt 2 ] || shift ;;
      -[Hc]* | -D[Hc]* | --host=* | --context=* | --tls*) sg_flag="$sg_flag $1" ;;
      -*) ;;
      *) sg_command="$1 $2"; return ;;
    esac
    shift
  done
}
sg_parse "$@"
case $sg_flag in
  *" --tls"*)
    # Certificates are for the daemon itself, so in \`--tlsverify -H "$DOCKER_HOST"\` the user's own address comes back.
    for sg_word; do
      shift
      case $sg_word in *"$sg_listener") [ -z "$sg_own_host" ] || sg_word=\${sg_word%"$sg_listener"}$sg_own_host ;; esac
      set -- "$@" "$sg_word"
    done
    sg_parse "$@" ;;
  *"$sg_listener") sg_guard "$@" ;;
esac

sg_chosen=
[ "$DOCKER_HOST" = "$sg_listener" ] || sg_chosen=yes
if [ -z "$sg_own_host" ] && { [ "$DOCKER_CONTEXT" ] || [ -e "$sg_folder/${CONTEXT_CHOSEN}" ]; }; then sg_chosen=yes; fi

if [ "$DOCKER_HOST" = "$sg_listener" ]; then
  ${host === undefined ? 'unset DOCKER_HOST' : 'DOCKER_HOST=$sg_own_host'}
fi
# A script that has cleared its whole environment would have cleared these too.
if [ "$${ROUTING_VARIABLE}" ]; then
  ${[...restore, `unset ${ROUTING_VARIABLE}`].join('\n  ')}
fi

# These reach no daemon, and must neither show nor store the listener's address.
case $sg_command in
  'context use')
    "$sg_docker" "$@" || exit
    [ "$DOCKER_HOST$DOCKER_CONTEXT" ] || : >"$sg_folder/${CONTEXT_CHOSEN}"
    exit ;;
  'context '* | '') exec "$sg_docker" "$@" ;;
esac
sg_reason="it has$sg_flag"
[ -z "$sg_flag" ] || sg_bypass "$@"

sg_context=default sg_host=$DOCKER_HOST
if [ -z "$sg_host" ]; then
  sg_found=$("$sg_docker" --config "$sg_config" context inspect --format '{{.Name}} {{.Endpoints.docker.Host}}' 2>/dev/null </dev/null)
  sg_context=\${sg_found%% *} sg_host=\${sg_found#* }
fi
sg_target=$sg_host
case $sg_host in
  unix:* | ssh:* | '') ;;
  *)
    if [ "$sg_context" != default ]; then sg_target="$sg_host $sg_context $sg_config"
    elif [ "$DOCKER_TLS_VERIFY" ]; then sg_target="$sg_host verified \${DOCKER_CERT_PATH:-$sg_config}"
    elif [ "$DOCKER_TLS" ]; then sg_target="$sg_host unverified \${DOCKER_CERT_PATH:-$sg_config}"
    fi ;;
esac

[ "$sg_target" != "$sg_guarded" ] || sg_guard "$@"
[ "$sg_target" != "$sg_initial" ] || [ "$sg_chosen" ] || sg_guard "$@"
case $sg_host in
  '') sg_reason='its context cannot be read' ;;
  "\${sg_guarded%% *}") sg_reason="it goes to $sg_host with TLS settings of its own" ;;
  *) sg_reason="it goes to \${sg_host##*@}" ;;
esac
sg_bypass "$@"
`;
}
