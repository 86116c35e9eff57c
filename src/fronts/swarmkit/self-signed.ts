// A certificate made at start. SwarmKit's clients dial a socket with TLS and check nothing, so it only has to parse.
import { generateKeyPairSync, randomBytes, sign, X509Certificate } from 'node:crypto';
import type { TlsMaterial } from '../../relay/tls.ts';

// DER's tags.
const INTEGER = 0x02;
const BIT_STRING = 0x03;
const UTF8_STRING = 0x0c;
const UTC_TIME = 0x17;
const GENERALIZED_TIME = 0x18;
const SEQUENCE = 0x30;
const SET = 0x31;

const ECDSA_WITH_SHA256 = Buffer.from('300a06082a8648ce3d040302', 'hex');
const COMMON_NAME = Buffer.from('0603550403', 'hex');

/** Node can make keys and signatures but no certificate, and the libraries that can are larger than this front. */
export function selfSigned(): TlsMaterial {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const name = der(SEQUENCE, der(SET, der(SEQUENCE, COMMON_NAME, der(UTF8_STRING, Buffer.from('specgate')))));
  const serial = der(INTEGER, Buffer.of(1), randomBytes(15));
  const from = der(UTC_TIME, Buffer.from('000101000000Z'));
  const to = der(GENERALIZED_TIME, Buffer.from('99991231235959Z'));
  const subjectKey = publicKey.export({ type: 'spki', format: 'der' });
  const signed = der(SEQUENCE, serial, ECDSA_WITH_SHA256, name, der(SEQUENCE, from, to), name, subjectKey);
  const signature = der(BIT_STRING, Buffer.of(0), sign('sha256', signed, privateKey));
  return {
    cert: new X509Certificate(der(SEQUENCE, signed, ECDSA_WITH_SHA256, signature)).toString(),
    key: privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}

function der(tag: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat(parts);
  return Buffer.concat([Buffer.of(tag, ...derLength(content.length)), content]);
}

/** DER writes a length under 128 as one byte, and a longer one after a byte that counts its bytes. */
function derLength(length: number): number[] {
  if (length < 0x80) return [length];
  if (length < 0x100) return [0x81, length];
  return [0x82, length >> 8, length & 0xff];
}
