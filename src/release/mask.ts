// A cluster's error or a log line can quote a spec's variables and arguments, and those can be passwords.

/** A shorter value, such as `true` or `8080`, would blot out ordinary words. */
const MIN_LENGTH = 8;

/** Replaces each of the values, also as Go quotes it in an error. */
export function mask(text: string, values: readonly string[]): string {
  const spellings = values
    .filter((value) => value.length >= MIN_LENGTH)
    .flatMap((value) => [value, quoted(value), quoted(quoted(value))]);
  // The longest goes first, so that no part of it is left around a shorter value that it contains.
  return spellings.sort((a, b) => b.length - a.length).reduce((rest, value) => rest.replaceAll(value, '***'), text);
}

function quoted(value: string): string {
  return JSON.stringify(value).slice(1, -1);
}
