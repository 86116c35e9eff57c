// Reads a request target as a Go server does, so that no spelling of a write looks like something else to us.

export interface Target {
  /** With its escapes decoded, `%2F` included. */
  readonly path: string;
  readonly rawPath: string;
  readonly rawQuery: string;
}

export function parseTarget(target: string): Target {
  // A request may name the host, as it would to a proxy.
  const relative = target.startsWith('/') ? target : target.replace(/^[a-z][a-z\d+.-]*:(\/\/[^/?]*)?/i, '');
  const mark = relative.indexOf('?');
  const rawPath = mark < 0 ? relative : relative.slice(0, mark);
  return { path: decode(rawPath), rawPath, rawQuery: mark < 0 ? '' : relative.slice(mark + 1) };
}

/** The first value of a parameter. Go skips a pair that holds a semicolon or a broken escape. */
export function queryValue({ rawQuery }: Target, name: string): string | undefined {
  return rawQuery
    .split('&')
    .map(decodePair)
    .find((pair) => pair?.[0] === name)?.[1];
}

/** The target with a new value for a parameter that it has, and every other byte as it was. */
export function withQueryValue({ rawPath, rawQuery }: Target, name: string, value: string): string {
  const replacement = `${name}=${encodeURIComponent(value)}`;
  const pairs = rawQuery.split('&').map((pair) => (decodePair(pair)?.[0] === name ? replacement : pair));
  return `${rawPath}?${pairs.join('&')}`;
}

/** Go's strconv.ParseBool, for which anything else is false or an error. */
export function isTrue(value: string | undefined): boolean {
  return value !== undefined && /^(1|t|T|true|True|TRUE)$/.test(value);
}

function decodePair(pair: string): [string, string] | undefined {
  if (/;|%(?![\da-f]{2})/i.test(pair)) return undefined;
  const [name = '', ...value] = pair.replaceAll('+', ' ').split('=');
  return [decode(name), decode(value.join('='))];
}

/** Node gives us one character for each byte. Unlike decodeURIComponent, Go accepts bytes that are not UTF-8. */
function decode(raw: string): string {
  if (!/[%\x80-\xff]/.test(raw)) return raw;
  const bytes = raw.replace(/%([\da-f]{2})/gi, (_escape, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  return Buffer.from(bytes, 'latin1').toString();
}
