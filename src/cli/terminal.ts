// Much of what the CLI prints was chosen by others, such as a name or a task's error, and must not steer the terminal.

/** Control characters, line breaks and the marks that reverse the direction of text become spaces. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]+/gu, ' ');
}

export function say(text: string): void {
  process.stderr.write(`specgate: ${text}\n`);
}
