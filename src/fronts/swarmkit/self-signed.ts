// A certificate made at start. SwarmKit's clients dial a socket with TLS and check nothing, so it only has to parse.
import { generateKeyPairSync, randomBytes, sign, X509Certificate } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import type { TlsMaterial } from '../../relay/tls.ts';

const [INTEGER, BIT_STRING, UTF8_STRING, UTC_TIME, GENERALIZED_TIME, SEQUENCE, SET] = [2, 3, 12, 23, 24, 48, 49];
const ECDSA_WITH_SHA256 = Buffer.from('300a06082a8648ce3d040302', 'hex');
const COMMON_NAME = Buffer.from('0603550403', 'hex');

/** Node can make keys and signatures but no certificate, and the libraries that can are larger than this front. */
export function selfSigned(): TlsMaterial {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const name = der(SEQUENCE, der(SET, der(SEQUENCE, COMMON_NAME, der(UTF8_STRING, Buffer.from('specgate')))));
  const serial = der(INTEGER, Buffer.of(1), randomBytes(15));
  const [from, to] = [
    der(UTC_TIME, Buffer.from('000101000000Z')),
    der(GENERALIZED_TIME, Buffer.from('99991231235959Z')),
  ];
  const subjectKey = publicKey.export({ type: 'spki', format: 'der' });
  const signed = der(SEQUENCE, serial, ECDSA_WITH_SHA256, name, der(SEQUENCE, from, to), name, subjectKey);
  const signature = der(BIT_STRING, Buffer.of(0), sign('sha256', signed, privateKey));
  const pem = {
    cert: new X509Certificate(der(SEQUENCE, signed, ECDSA_WITH_SHA256, signature)).toString(),
    key: privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
  return { ...pem, context: createSecureContext(pem) };
}

function der(tag: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat(parts);
  const { length } = content;
  const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.of(tag, ...size), content]);
}
