// Whom a TLS connection trusts. The upstreams and their CLIs are written in Go, so a set-up that Go accepts must work here.
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { unlessThrown } from '../unless-thrown.ts';

/** Where systems keep their CAs. The first file that exists is read, and every folder. */
const SYSTEM_FILES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/pki/tls/cacert.pem',
  '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const SYSTEM_FOLDERS = ['/etc/ssl/certs', '/etc/pki/tls/certs'];
const CERTIFICATE = /-+BEGIN CERTIFICATE-+([^-]*)-+END CERTIFICATE-+/g;
/** What OpenSSL appends to a certificate to mark it as trusted for any purpose. */
const TRUSTED_FOR_ANY_PURPOSE = Buffer.from('300830060604551d2500', 'hex');

/**
 * Go trusts every certificate in a CA file, also an intermediate whose root is absent, which is how Vault's PKI writes
 * it. OpenSSL does that only for a certificate that carries its own mark of trust.
 */
export function trustAnchors(pem: string): string[] {
  const bodies = new Set([...pem.matchAll(CERTIFICATE)].map(([, body = '']) => body.replace(/\s/g, '')));
  return [...bodies].map((body) => {
    const marked = Buffer.concat([Buffer.from(body, 'base64'), TRUSTED_FOR_ANY_PURPOSE]).toString('base64');
    return `-----BEGIN TRUSTED CERTIFICATE-----\n${marked.replace(/.{1,64}/g, '$&\n')}-----END TRUSTED CERTIFICATE-----\n`;
  });
}

/** The system's CAs, where Go looks for them, and those that Node is told to add. Node's own serve a system that has none. */
export function systemAnchors(env: NodeJS.ProcessEnv): string[] {
  const file = env.SSL_CERT_FILE || SYSTEM_FILES.find((path) => existsSync(path));
  const folders = env.SSL_CERT_DIR ? env.SSL_CERT_DIR.split(delimiter) : SYSTEM_FOLDERS;
  const system = [file, ...folders.flatMap(filesIn)].map(readIfPossible).join('\n');
  const isChosen = Boolean(env.SSL_CERT_FILE || env.SSL_CERT_DIR);
  const roots = isChosen || system.includes('CERTIFICATE') ? system : rootCertificates.join('\n');
  return trustAnchors(`${roots}\n${readIfPossible(env.NODE_EXTRA_CA_CERTS)}`);
}

function filesIn(folder: string): string[] {
  return unlessThrown(() => readdirSync(folder))?.map((name) => join(folder, name)) ?? [];
}

/** Go passes over a file of the system's that it cannot read. */
function readIfPossible(path: string | undefined): string {
  return unlessThrown(() => (path !== undefined && statSync(path).isFile() ? readFileSync(path, 'latin1') : '')) ?? '';
}
