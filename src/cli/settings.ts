// The settings that belong to no one front. Each limit is far above real use, and has its reason in its help.
import { POLICIES } from '../guard/decide.ts';
import { LOG_FORMATS, LOG_LEVELS } from '../telemetry/log.ts';
import { bytes, count, duration, endpoint, fileMode, group, oneOf, onOff } from './parsers.ts';
import type { Setting } from './setting.ts';

export const GENERAL = {
  policy: {
    flag: 'policy',
    placeholder: 'NAME',
    fallback: 'spec',
    parse: oneOf(POLICIES),
    help: `when a stale write is accepted: ${POLICIES.join(', ')}`,
  },
  coalesce: {
    flag: 'coalesce',
    parse: onOff,
    help: 'fold queued, disjoint edits of a Swarm service into one write; makes merge the default policy',
  },
  follow: {
    flag: 'follow',
    placeholder: 'on|off',
    fallback: 'on',
    parse: onOff,
    help: "learn Swarm's versions from its events too",
  },
  adminListen: {
    flag: 'admin-listen',
    placeholder: 'URL',
    parse: endpoint(['http'], 'http://127.0.0.1:9470'),
    help: 'where to serve /livez, /readyz and /metrics',
  },
  logLevel: {
    flag: 'log-level',
    placeholder: 'LEVEL',
    fallback: 'info',
    parse: oneOf(LOG_LEVELS),
    help: LOG_LEVELS.join(', '),
  },
  logFormat: {
    flag: 'log-format',
    placeholder: 'FORMAT',
    fallback: 'auto',
    parse: oneOf(LOG_FORMATS),
    help: 'json, text, or auto: text on a terminal',
  },
} as const satisfies Record<string, Setting<unknown>>;

export const ACCESS = {
  socketMode: {
    flag: 'socket-mode',
    placeholder: 'MODE',
    parse: fileMode,
    help: "of unix listeners, such as 660; by default as open as the upstream's socket, and never more",
  },
  socketGroup: {
    flag: 'socket-group',
    placeholder: 'GROUP',
    parse: group,
    help: 'of unix listeners, by name or number',
  },
  insecureListen: {
    flag: 'insecure-listen',
    parse: onOff,
    help: 'allow a listener beyond loopback that asks for no client certificate',
  },
} as const satisfies Record<string, Setting<unknown>>;

export const LIMITS = {
  maxBodyBytes: {
    flag: 'max-body',
    placeholder: 'SIZE',
    fallback: '32MiB',
    parse: bytes,
    help: 'the largest guarded body, also after gunzip',
  },
  maxBufferedBytes: {
    flag: 'max-buffered',
    placeholder: 'SIZE',
    fallback: '128MiB',
    parse: bytes,
    help: 'all guarded bodies in memory at once',
  },
  maxDepth: {
    flag: 'max-depth',
    placeholder: 'N',
    fallback: '100',
    parse: count,
    help: 'the deepest nesting in a guarded body',
  },
  maxQueue: {
    flag: 'max-queue',
    placeholder: 'N',
    fallback: '1024',
    parse: count,
    help: 'writes waiting for one object',
  },
  maxWaitMs: {
    flag: 'max-wait',
    placeholder: 'TIME',
    fallback: '90s',
    parse: duration,
    help: 'how long a write waits for its turn',
  },
  maxAttempts: {
    flag: 'max-attempts',
    placeholder: 'N',
    fallback: '10',
    parse: count,
    help: 'how often one write is sent, if each send is refused as stale',
  },
  maxConnections: {
    flag: 'max-connections',
    placeholder: 'N',
    fallback: '4096',
    parse: count,
    help: 'open connections to one listener',
  },
  readTimeoutMs: {
    flag: 'read-timeout',
    placeholder: 'TIME',
    fallback: '60s',
    parse: duration,
    help: 'how long a client may take to send headers, or a guarded body',
  },
  writeTimeoutMs: {
    flag: 'write-timeout',
    placeholder: 'TIME',
    fallback: '60s',
    parse: duration,
    help: 'how long a write may hold its turn',
  },
  flushTimeoutMs: {
    flag: 'flush-timeout',
    placeholder: 'TIME',
    fallback: '2s',
    parse: duration,
    help: 'how long an exit waits for the collector to take the last spans and metrics',
  },
  ledgerBytes: {
    flag: 'ledger-size',
    placeholder: 'SIZE',
    fallback: '24MiB',
    parse: bytes,
    help: 'memory for the specs that Swarm clients have read',
  },
} as const satisfies Record<string, Setting<number>>;

export type Limits = Record<keyof typeof LIMITS, number>;
