// Generated gRPC metadata on calls that pass through. Node's client would refuse to send much of it, so the frames are
// written by hand. SPELLINGS and SEED make a longer or another run.
import { expect, test } from 'vitest';
import { dial, startEtcd, startEtcdSidecar, type Wire } from '../../lab/index.ts';
import { type Random, seeded } from '../../lab/random.ts';
import { suite } from '../../lab/suite.ts';

const CASES = Number(process.env.SPELLINGS ?? 200);
const SEED = process.env.SEED ?? '1';
const FRAME = { data: 0, headers: 1, reset: 3, settings: 4, goAway: 7 };
const END_STREAM = 1;
const END_HEADERS = 4;

const USUAL = [
  [':method', 'POST'],
  [':scheme', 'http'],
  [':path', '/etcdserverpb.Maintenance/Status'],
  [':authority', 'lab'],
  ['content-type', 'application/grpc'],
];
const NAMES = `authorization user-agent te trailer content-length content-type cookie set-cookie host connection
  http2-settings __proto__ constructor x-bin grpc-timeout grpc-encoding grpc-status traceparent Upper`.split(/\s+/);
const VALUES = ['', 'x', ' x ', 'trailers', '5', '1S', 'gzip', 'a,b', 'caf\xc3\xa9', '\xff', 'a\tb', 'a\x01b'];

function frame(type: number, flags: number, stream: number, payload: string) {
  const head = Buffer.of(0, 0, 0, type, flags, 0, 0, 0, stream);
  head.writeUIntBE(payload.length, 0, 3);
  return head.toString('latin1') + payload;
}

/** HPACK's plainest form: no table and no Huffman code. Each text is under 127 bytes. */
const literal = ([name, value]: string[]) =>
  `\0${String.fromCharCode(name.length)}${name}${String.fromCharCode(value.length)}${value}`;

function spellMetadata(random: Random) {
  const names = Array.from({ length: random.between(1, 3) }, () => random.pick(NAMES));
  return names
    .flatMap((name) => (random.chance(0.3) ? [name, name] : [name]))
    .map((name) => [name, random.pick(VALUES)]);
}

/** Whether a message came before the call ended. Undefined while it goes on. */
function outcome({ received, ended, closed }: Wire) {
  const bytes = Buffer.from(received, 'latin1');
  let hasMessage = false;
  for (let at = 0; at + 9 <= bytes.length; at += 9 + bytes.readUIntBE(at, 3)) {
    const type = bytes[at + 3];
    if (type === FRAME.data) hasMessage = true;
    const isLast = type === FRAME.headers && (bytes[at + 4] & END_STREAM) !== 0;
    if (isLast || type === FRAME.reset || type === FRAME.goAway) return { hasMessage };
  }
  return ended || closed ? { hasMessage } : undefined;
}

async function call(url: string, metadata: string[][]) {
  const wire = await dial(url);
  wire.write(`PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n${frame(FRAME.settings, 0, 0, '')}`);
  wire.write(frame(FRAME.headers, END_HEADERS, 1, [...USUAL, ...metadata].map(literal).join('')));
  wire.write(frame(FRAME.data, END_STREAM, 1, '\0\0\0\0\0'));
  await new Promise<void>((resolve) => {
    const check = () => outcome(wire) && resolve();
    wire.socket.on('data', check).on('end', check).on('close', check);
  });
  wire.socket.destroy();
  return outcome(wire);
}

suite('generated metadata', ['namespace', 'etcd'], () => {
  test('never makes the sidecar throw or hang, and the next call is answered', async () => {
    const [{ url }] = (await startEtcd()).members;
    const sidecar = await startEtcdSidecar(url);
    let answered = 0;
    for (let i = 0; i < CASES; i++) {
      const { hasMessage } = await call(sidecar.url, spellMetadata(seeded(`${SEED} metadata ${i}`)));
      if (hasMessage) answered++;
    }
    // The rest break a rule of HTTP/2 or of gRPC, or repeat a name that Node sends only once.
    expect(answered).toBeGreaterThan(CASES / 10);
    expect(await call(sidecar.url, [])).toEqual({ hasMessage: true });
    expect(sidecar.logs('internal error')).toEqual([]);
  });
});
