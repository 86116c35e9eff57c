// Tells from a shell script's text whether it goes on after a call has failed, without having looked at how that ended.
import { INCLUDING, type Script } from './scripts.ts';

const ERREXIT = /\b(set|(ba|da|z|k)?sh)[ \t]+-[a-z]*e|\berrexit\b/;
const TESTED = /\|\||(^|\s)(if|elif|while|until)\s/;
const BLOCK_END = /^\s*(\}|\)|fi\b|done\b)/;
const QUOTED = /"(\\.|[^"\\])*"|'[^']*'/g;
/** `set -e` does not end a script for a call before `&&` or `&`. The `&` of a redirection is neither. */
const ESCAPES_ERREXIT = /(?<![<>|])&(?!>)/;

/** `verb` is as in `service update`, and `names` are the services or jobs that the call was given. */
export function ignoresFailureOf(
  scripts: readonly Script[],
  cli: string,
  verb: string,
  names: readonly string[],
): boolean {
  // The CLI's name may be in a variable.
  const call = new RegExp(
    String.raw`^(.*\s)?(${cli}|"?\$[\w{(]\S*)\s(.*\s)?${verb.replaceAll(' ', String.raw`\s+`)}(\s|$)`,
  );
  const calls = scripts.flatMap((script) =>
    statementsOf(script).flatMap((statement, at, all) =>
      call.test(statement) ? [{ script, statement, next: all[at + 1] ?? '' }] : [],
    ),
  );
  // A statement that spells out the name is the one that failed. Without one, any of them may be.
  const named = calls.filter(({ statement }) => statement.split(/[\s"'=]+/).some((word) => names.includes(word)));
  return (named.length > 0 ? named : calls).some(({ script, statement, next }) => {
    if (TESTED.test(statement) || next.includes('PIPESTATUS')) return false;
    const shell = shellTextOf(script, scripts);
    const operators = statement.replace(call, '').replace(QUOTED, '');
    if (operators.includes('|') && !shell.includes('pipefail')) return true;
    // The last call of a function gives the function its exit code, which is read where that is called.
    if ((BLOCK_END.test(next) ? shell : next).includes('$?')) return false;
    // A plain call would have ended a script with `set -e`, unless the script chose to go on.
    return !ERREXIT.test(shell) || ESCAPES_ERREXIT.test(operators);
  });
}

function statementsOf({ text }: Script): string[] {
  return text
    .replaceAll(/(\\|(?<=&&|\|)[ \t]*)\r?\n/g, ' ')
    .split(/[\n;]/)
    .filter((statement) => statement.trim() !== '');
}

/** What may set the options of the shell that runs a script: its text, the files that are sourced, and `sh -e FILE`. */
function shellTextOf(script: Script, scripts: readonly Script[]): string {
  const statements = scripts.flatMap(statementsOf);
  const mentions = ({ name }: Script): string[] => statements.filter((statement) => statement.includes(name));
  const isSourced = (each: Script): boolean => mentions(each).some((statement) => INCLUDING.test(statement));
  const shared = isSourced(script) ? scripts : [script, ...scripts.filter(isSourced)];
  return [...shared.map(({ text }) => text), ...mentions(script)].join('\n');
}
