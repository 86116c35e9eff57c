// Which user of this machine holds the other end of a loopback connection. Linux lists each socket's owner in /proc/net.
import { readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { isIPv4, type Socket } from 'node:net';
import { endianness } from 'node:os';
import { unlessThrown } from '../unless-thrown.ts';

/**
 * A client may reach an IPv4 listener from an IPv6 socket, as Java does. The second file is absent without IPv6. For each
 * reading the kernel walks all of the machine's sockets, so the second is read only if the first lacks the peer.
 */
const TABLES = ['/proc/net/tcp', '/proc/net/tcp6'].map(sharedReader);
/** A table comes a page at a time, and can skip a row if other sockets close meanwhile. */
const READINGS = 3;
/** A row's own address, its peer's, its owner and its inode. */
const ROW = /^ *\d+: (\S+ \S+)(?: +\S+){4} +(\d+) +\S+ +(\d+)/gm;
/** How IPv6 spells the start of an IPv4 address, in the tables' form. */
const MAPPED = new RegExp(`\\b${inWords(Buffer.from('00000000000000000000ffff', 'hex'))}`, 'g');

export function canFindPeerUser(): boolean {
  // In a user namespace, all users from outside it show as one number, which must not be our own.
  const mapsEveryone = /^\s*0\s+0\s+4294967295\s*$/.test(readOr('/proc/self/uid_map', '0 0 4294967295'));
  const outsider = Number(readOr('/proc/sys/kernel/overflowuid', '65534'));
  return readOr('/proc/net/sockstat', '') !== '' && (mapsEveryone || process.geteuid?.() !== outsider);
}

/** Undefined if no process of this network namespace holds the other end. It rejects if the tables cannot be read. */
export async function findPeerUser(socket: Socket): Promise<number | undefined> {
  const { remoteAddress, remotePort, localAddress, localPort } = socket;
  if (!remoteAddress || !remotePort || !localAddress || !localPort) return undefined;
  const ends = `${spelled(remoteAddress, remotePort)} ${spelled(localAddress, localPort)}`.replace(MAPPED, '');
  for (let reading = 0; reading < READINGS && !socket.destroyed; reading++) {
    for (const readOwners of TABLES) {
      const uid = (await readOwners()).get(ends);
      if (uid !== undefined) return uid;
    }
  }
  return undefined;
}

/** The uid of each socket, by its own address and its peer's. */
function parseOwners(table: string): Map<string, number> {
  const owners = new Map<string, number>();
  for (const [, ends = '', uid, inode] of table.matchAll(ROW)) {
    // A socket that its process has closed has no inode, and shows as root's whoever made it.
    if (inode !== '0') owners.set(ends.replace(MAPPED, ''), Number(uid));
  }
  return owners;
}

/** Each call gets a reading that begins after it. One runs at a time, and all who ask meanwhile share the following one. */
function sharedReader(path: string): () => Promise<Map<string, number>> {
  let current: Promise<unknown> = Promise.resolve();
  let next: Promise<Map<string, number>> | undefined;
  return () => {
    if (!next) {
      next = current.then(async () => {
        next = undefined;
        return parseOwners(await readTable(path));
      });
      current = next.then(ignore, ignore);
    }
    return next;
  };
}

function readTable(path: string): Promise<string> {
  return readFile(path, 'latin1').catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'ENOENT') return '';
    throw error;
  });
}

function spelled(address: string, port: number): string {
  return `${inWords(bytesOf(address))}:${port.toString(16).toUpperCase().padStart(4, '0')}`;
}

function bytesOf(address: string): Buffer {
  if (isIPv4(address)) return Buffer.from(address.split('.').map(Number));
  // URL turns a dotted ending into groups of hex digits. It takes no zone.
  const { hostname } = new URL(`http://[${address.replace(/%.*/, '')}]`);
  const [head = '', tail = ''] = hostname.slice(1, -1).split('::').map(paddedGroups);
  return Buffer.from(head + tail.padStart(32 - head.length, '0'), 'hex');
}

function paddedGroups(groups: string): string {
  return groups.replace(/(\w+):?/g, (_all, group: string) => group.padStart(4, '0'));
}

/** The kernel prints an address as 32-bit numbers in the machine's own byte order. */
function inWords(bytes: Buffer): string {
  return (endianness() === 'LE' ? bytes.swap32() : bytes).toString('hex').toUpperCase();
}

export function readOr(path: string, fallback: string): string {
  return unlessThrown(() => readFileSync(path, 'latin1')) ?? fallback;
}

function ignore(): void {}
