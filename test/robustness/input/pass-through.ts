// Requests that no front guards, and replies to them: valid HTTP, with the headers and framing that are seldom seen.
import type { Random } from '../../lab/random.ts';

export interface Message {
  /** The bytes, as latin1. */
  text: string;
  /** The header lines that must arrive as they are. */
  endToEnd: string[];
  body: string;
  trailers: string[];
}

const HIGH_BYTES = ['caf\xc3\xa9', '\xe9', '\xff\xfe', '\xe2\x82\xac'];

function endToEndHeaders(random: Random) {
  const high = random.pick(HIGH_BYTES);
  const lines = [
    `Content-Disposition: attachment; filename="${high}"`,
    `X-Text: ${high}`,
    'X-Empty: ',
    'X-Tab: a\tb',
    "!#$%&'*+-.^_`|~: token",
    '__proto__: x',
    'constructor: x',
    'Cookie: a=1',
    'cookie: b=2',
    'Set-Cookie: a=1',
    'TE: trailers, chunked',
    'Content-Encoding: identity',
    'traceparent: 00-zz',
    'tracestate: =,,',
    `X-Long: ${'x'.repeat(20_000)}`,
  ];
  return random.shuffle(lines).slice(0, random.between(0, 5));
}

function message(first: string, fixed: string[], framing: string, random: Random, bodyless = false): Message {
  const body = framing === 'none' ? '' : random.pick(['', 'x', '{"a":"\xff"}', 'y'.repeat(70_000)]);
  const trailers = framing === 'chunked' && random.chance(0.5) ? [`X-Sum: ${random.pick(['42', ...HIGH_BYTES])}`] : [];
  const endToEnd = endToEndHeaders(random);
  const headers = [...fixed, ...endToEnd];
  if (random.chance(0.4)) headers.push(random.pick(['Trailer: X-Sum', 'trailer: X-Sum, X-Other', 'Trailer: ']));
  if (framing === 'length') headers.push(`Content-Length: ${body.length}`);
  if (framing === 'chunked') headers.push(`Transfer-Encoding: ${random.pick(['chunked', 'Chunked'])}`);
  const head = `${[first, ...random.shuffle(headers)].join('\r\n')}\r\n\r\n`;
  if (bodyless) return { text: head, endToEnd, body: '', trailers: [] };
  const chunk = body && `${body.length.toString(16)}\r\n${body}\r\n`;
  const framed = framing === 'chunked' ? `${chunk}${['0', ...trailers].join('\r\n')}\r\n\r\n` : body;
  return { text: head + framed, endToEnd, body, trailers };
}

/** A request for one of `paths`, after which the connection closes. */
export function spellRequest(paths: string[], random: Random) {
  const method = random.pick(['GET', 'GET', 'GET', 'HEAD', 'POST', 'PUT', 'DELETE', 'OPTIONS', 'PATCH']);
  const version = random.chance(0.25) ? '1.0' : '1.1';
  const query = random.pick(['', '', '?', '?x=%zz', '?x=%c3%a9', '?x="{|}"']);
  const framings = version === '1.1' ? ['none', 'none', 'length', 'chunked'] : ['none', 'length'];
  const framing = random.pick(framings);
  const fixed = ['Host: lab', 'Connection: close'];
  if (random.chance(0.2)) fixed.push('Expect: 100-continue');
  const upgrades = random.chance(0.15);
  if (upgrades) fixed.push('Connection: Upgrade', 'Upgrade: tcp');
  const line = `${method} ${random.pick(paths)}${query} HTTP/${version}`;
  return { method, version, upgrades, ...message(line, fixed, framing, random) };
}

/** A reply, after which the connection closes. */
export function spellReply(method: string, random: Random) {
  const status = random.pick([200, 200, 200, 201, 204, 304, 404, 500, 999]);
  const reason = random.pick(['OK', '', 'Two Words', 'caf\xe9', 'a\x01b', 'a\x7fb']);
  const framing = status === 204 ? 'none' : random.pick(['length', 'chunked', 'chunked', 'close']);
  const fixed = random.chance(0.1) ? ['Connection: close', 'Expect: 100-continue'] : ['Connection: close'];
  const bodyless = method === 'HEAD' || status === 204 || status === 304;
  return { status, ...message(`HTTP/1.1 ${status} ${reason}`, fixed, framing, random, bodyless) };
}

/** Takes a whole message apart, past any `100 Continue`. Undefined while more of it is due. */
export function parseMessage(received: string, bodyless = false) {
  const text = received.replace(/^HTTP\/1.1 100 Continue\r\n\r\n/, '');
  const headEnd = text.indexOf('\r\n\r\n');
  if (headEnd < 0) return undefined;
  const [first, ...headers] = text.slice(0, headEnd).split('\r\n');
  const head = { first, status: Number(first.split(' ')[1]), headers };
  let rest = text.slice(headEnd + 4);
  if (bodyless || !headers.some((line) => /^transfer-encoding: chunked$/i.test(line))) {
    const length = bodyless ? 0 : Number(headers.find((line) => /^content-length:/i.test(line))?.split(':')[1] ?? 0);
    return rest.length < length ? undefined : { ...head, chunked: false, body: rest, trailers: [] };
  }
  if (!/(^|\r\n)0\r\n(.+\r\n)*\r\n$/.test(rest)) return undefined;
  let body = '';
  for (let size = Number.parseInt(rest, 16); size > 0; size = Number.parseInt(rest, 16)) {
    const start = rest.indexOf('\r\n') + 2;
    body += rest.slice(start, start + size);
    rest = rest.slice(start + size + 2);
  }
  return { ...head, chunked: true, body, trailers: rest.split('\r\n').slice(1, -2) };
}
