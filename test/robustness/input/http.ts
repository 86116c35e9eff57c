// Other ways to spell an HTTP write. Some mean the same to a Go server and some do not: the upstream is the judge.
import { dial } from '../../lab/index.ts';
import type { Random } from '../../lab/random.ts';
import type { Call } from '../../lab/client-drivers/transport.ts';
import { damage, replaceOne, some } from './mutate.ts';

const hex = (character: string, digits: number) => character.charCodeAt(0).toString(16).padStart(digits, '0');

/** For the same write by another route. `id` is the object's. */
const ROUTES: Record<string, (call: Call, id: string, random: Random) => Partial<Call>> = {
  docker({ path }, id, random) {
    const prefix = random.pick(['', '/v1.41', '/v1.24', '/v1.41.0', '/v01.041', '/v1.41.', '/V1.41', '/v1.41/v1.41']);
    return { path: path.replace('/v1.41', prefix).replace(id, random.pick([id, id, id.slice(0, 12)])) };
  },
  nomad(call, id, random) {
    const json = (value) => Buffer.from(JSON.stringify(value));
    const { Job } = JSON.parse(call.body.toString());
    const scope = random.pick([
      '',
      '',
      '?namespace=default',
      '?namespace=',
      '?namespace=*',
      '?region=global',
      '?region=',
    ]);
    const {
      path,
      body = call.body,
      method = random.pick(['PUT', 'POST']),
    } = random.pick<Partial<Call>>([
      { path: '/v1/jobs' },
      { path: `/v1/job/${id}` },
      { path: '/v1/jobs', body: json({ Job: { ...Job, Namespace: random.pick(['', null, 'other']), Region: null } }) },
      { path: '/v1/jobs', body: json({ Job, Namespace: random.pick(['', 'default']), Region: 'global' }) },
      { path: `/v1/job/${id}/scale`, body: json({ Count: 1, Target: { Group: 'web', Job: random.pick([id, '']) } }) },
      { path: `/v1/job/${id}/revert`, body: json({ JobID: id, JobVersion: Math.max(0, Job.Version - 1) }) },
      { path: `/v1/job/${id}`, method: 'DELETE' },
    ]);
    return { method, path: path + scope, body };
  },
};

function target(path: string, random: Random) {
  const one = (pattern: RegExp, change: (match: string) => string) => (text: string) =>
    replaceOne(text, pattern, random, change);
  const query = (text: string, pair: string) => `${text}${text.includes('?') ? '&' : '?'}${pair}`;
  return some(
    path,
    [
      one(/\w/g, (character) => `%${hex(character, 2)}`),
      one(/\w/g, (character) => `%${hex(character, 2).toUpperCase()}`),
      one(/[a-z]/g, (letter) => letter.toUpperCase()),
      one(/(?!^)\//g, () => random.pick(['%2F', '%2f', '//', '/./', '/x/../', '\\', '%252F'])),
      one(/\?|$/g, (end) => random.pick(['/', '%20', '%00', '#x', ';x', '/.']) + end),
      one(/=/g, () => random.pick(['=0', '=+', '=%2B', '=%20', '==', '=0x'])),
      one(/\?/g, () => random.pick(['?&', '?x=%zz&', '?x;', '?version=&', '?version=%&', '??', '?namespace=x;&'])),
      (text) => query(text, random.pick(['version=1', 'namespace=other', 'x=;', '%', 'é=ü', 'pretty', 'stale'])),
      (text) => random.pick(['http://docker', 'HTTP://u:p@[::1]:80', 'x://', 'http:', 'https://h?x=']) + text,
    ],
    random,
  );
}

export function spellJson(body: Buffer, random: Random) {
  const name = (pattern: RegExp, change: (match: string) => string) => (text: string) =>
    replaceOne(text, pattern, random, change);
  const IDENTITY = /"(Job|ID|JobID|Namespace|Region|Name|Target|Labels|Meta)":/g;
  const text = some(
    body.toString(),
    [
      name(IDENTITY, (key) => random.pick([key.toLowerCase(), key.toUpperCase(), key.replace('s', 'ſ')])),
      name(IDENTITY, (key) => `"\\u${hex(key[1], 4)}${key.slice(2)}`),
      name(
        IDENTITY,
        (key) => `${random.pick([key, key.toLowerCase()])}${random.pick(['"decoy"', 'null', '{}'])},${key}`,
      ),
      name(/"(ID|Namespace|Region)":"[^"]*"/g, (pair) => `${pair},${pair.split(':')[0].toLowerCase()}:null`),
      name(/\}$/g, () => random.pick([',"job":{}}', ',"job":{"Priority":51}}', ',"x":1e999}', ',"x":"\\ud800"}'])),
      (all) => all + random.pick([' junk', '{}', '\0', '\n]', '{"Job":{"ID":"decoy"}}']),
      (all) => random.pick([' \r\n\t', '\ufeff']) + all,
    ],
    random,
  );
  return random.chance(0.2) ? damage(Buffer.from(text), random) : Buffer.from(text);
}

/** The bytes of one request, as latin1. */
export function spellHttp(front: string, plain: Call, id: string, random: Random) {
  const call = { ...plain, ...ROUTES[front](plain, id, random) };
  const body = spellJson(call.body, random).toString('latin1');
  const method = random.chance(0.1) ? random.pick(['PUT', 'POST', 'PATCH', 'GET', 'post']) : call.method;
  const chunked = random.chance(0.2) && body.length > 0;
  const headers = some(
    [chunked ? 'Transfer-Encoding: chunked' : `Content-Length: ${body.length}`, 'Host: lab', 'Connection: close'],
    [
      'Connection: Upgrade\r\nUpgrade: tcp',
      'Connection: Upgrade\r\nUpgrade: websocket',
      'Expect: 100-continue',
      'Content-Type: application/x-www-form-urlencoded',
      'Content-Encoding: gzip',
      'X-HTTP-Method-Override: GET',
      'X-Nomad-Namespace: other',
    ].map((line) => (lines: string[]) => [...lines, line]),
    random,
  );
  const path = Buffer.from(target(call.path, random)).toString('latin1');
  const framed = chunked ? `${body.length.toString(16)};x=y\r\n${body}\r\n0\r\n\r\n` : body;
  return `${method} ${path} HTTP/1.${random.chance(0.1) && !chunked ? 0 : 1}\r\n${headers.join('\r\n')}\r\n\r\n${framed}`;
}

export async function sendHttp(url: string, request: string) {
  const wire = await dial(url);
  wire.write(request);
  return wire.all().finally(() => wire.socket.destroy());
}
