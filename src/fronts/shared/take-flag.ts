// One flag of another program's command line.

/**
 * The flag's last value, and the arguments without the flag. `spelling` captures a value that is in the same word, and
 * otherwise the next word is the value. Flags end at `--`.
 */
export function takeFlag(args: readonly string[], spelling: RegExp): { value?: string; rest: string[] } {
  const words = [...args];
  const rest: string[] = [];
  let value: string | undefined;
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const match = spelling.exec(word);
    if (match) value = match.slice(1).find((joined) => joined !== undefined) ?? words.shift();
    else rest.push(word, ...(word === '--' ? words.splice(0) : []));
  }
  return { value, rest };
}
