// The settings that belong to no one front, and the groups in which --help-all and the manual show every setting.
import { tlsSettingsOf } from '../../fronts/definition.ts';
import { FRONTS } from '../../fronts/index.ts';
import { COALESCE } from '../../fronts/shared/flags.ts';
import { parseKeep } from '../../fronts/shared/keep-paths.ts';
import { POLICIES } from '../../guard/decide.ts';
import { bytes, count, duration, endpoint, fileMode, group, oneOf, onOff, path } from '../../settings/parsers.ts';
import type { CommandName, Setting } from '../../settings/setting.ts';
import { LOG_FORMATS, LOG_LEVELS } from '../../telemetry/log.ts';
import { actorName } from '../actor.ts';
import { RELEASE } from './release.ts';

/** Settings by their heading, in the order shown. */
type SettingGroups = Readonly<Record<string, readonly Setting<unknown>[]>>;

export const GENERAL = {
  policy: {
    flag: 'policy',
    placeholder: 'NAME',
    fallback: 'spec',
    parse: oneOf(POLICIES),
    help: 'when a write with an old version is accepted: strict (never), spec (if the spec is unchanged) or merge (if the edits do not overlap)',
  },
  keep: {
    flag: 'keep',
    placeholder: 'PATH',
    repeatable: true,
    parse: (text: string): string[] =>
      parseKeep(
        text,
        FRONTS.flatMap(({ fields }) => fields ?? []),
      ),
    help: "a field that updates leave at its live value: replicas, image, or a path such as 'Labels.traefik.*'; repeatable",
  },
  adminListen: {
    flag: 'admin-listen',
    placeholder: 'URL',
    parse: endpoint(['http'], 'http://127.0.0.1:9470'),
    help: 'where to serve /livez, /readyz and /metrics (http://)',
  },
  history: {
    flag: 'history',
    parse: onOff,
    help: 'keep recent writes, and show them to anyone who can reach the admin listener: /history, and a page at /',
  },
  actor: {
    flag: 'actor',
    placeholder: 'NAME',
    parse: actorName,
    fallbackHelp: 'none; under run, the CI job or user@host',
    help: 'the author shown on locks and releases, and on requests with no Specgate-Actor header',
  },
  logLevel: {
    flag: 'log-level',
    placeholder: 'LEVEL',
    fallback: 'info',
    runFallback: 'warn',
    parse: oneOf(LOG_LEVELS),
    help: `${LOG_LEVELS.join(', ')}; run logs writes only if this is given`,
  },
  logFormat: {
    flag: 'log-format',
    placeholder: 'FORMAT',
    fallback: 'auto',
    parse: oneOf(LOG_FORMATS),
    help: 'json, text, or auto, which is text on a terminal; logs go to stderr',
  },
} as const satisfies Record<string, Setting<unknown>>;

export const ACCESS = {
  socketMode: {
    flag: 'socket-mode',
    placeholder: 'MODE',
    parse: fileMode,
    fallbackHelp: "the upstream's",
    help: "the mode of unix listeners, such as 660; never more open than the upstream's socket",
  },
  socketGroup: {
    flag: 'socket-group',
    placeholder: 'GROUP',
    parse: group,
    fallbackHelp: "the upstream's",
    help: 'the group of unix listeners, by number or by a name in /etc/group; implies mode 660',
  },
  takeOver: {
    flag: 'take-over',
    parse: onOff,
    help: 'let serve take a unix socket from the sidecar that listens there, so that an upgrade refuses no connection',
  },
  insecureListen: {
    flag: 'insecure-listen',
    parse: onOff,
    help: "serve anyone who can reach a TCP listener: other machines, and other users where it lends the sidecar's rights",
  },
} as const satisfies Record<string, Setting<unknown>>;

/** Each default is far above real use. docs/configuration.md says what a caller gets past one. */
export const LIMITS = {
  maxBodyBytes: {
    flag: 'max-body',
    placeholder: 'SIZE',
    fallback: '32MiB',
    parse: bytes,
    help: 'the largest body of a guarded write, also once it is unzipped',
  },
  maxBufferedBytes: {
    flag: 'max-buffered',
    placeholder: 'SIZE',
    fallback: '128MiB',
    parse: bytes,
    help: 'memory for all bodies, replies, large headers and slow streams together',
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
    help: 'how many writes may wait for one object',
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
    help: 'how many connections one listener keeps open',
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
  historyBytes: {
    flag: 'history-size',
    placeholder: 'SIZE',
    fallback: '8MiB',
    parse: bytes,
    help: 'memory for the records that --history keeps',
  },
  ledgerBytes: {
    flag: 'ledger-size',
    placeholder: 'SIZE',
    fallback: '24MiB',
    parse: bytes,
    help: 'memory for the specs that Swarm and Nomad clients have read',
  },
} as const satisfies Record<string, Setting<number>>;

export type Limits = Record<keyof typeof LIMITS, number>;

export const RECOVERY = {
  recover: { flag: 'recover', parse: onOff, help: 'finish or undo each deploy that was killed halfway' },
  tokenFile: {
    flag: 'recover-token-file',
    placeholder: 'FILE',
    parse: path,
    fallbackHelp: 'no token',
    help: 'a file with the Nomad token that --recover uses to read releases and write jobs',
  },
} as const satisfies Record<string, Setting<unknown>>;

/** For `serve` and `doctor`. It holds every setting but those of a whole deploy. */
export const SETTINGS: SettingGroups = {
  Addresses: FRONTS.flatMap(({ listen, upstream }) => [listen.address, upstream.address]),
  Policy: [GENERAL.policy, GENERAL.keep, COALESCE],
  ...settingsByCluster(),
  'Logs and metrics': [GENERAL.logLevel, GENERAL.logFormat, GENERAL.adminListen, GENERAL.history, GENERAL.actor],
  'Interrupted releases': Object.values(RECOVERY),
  'Who may connect': Object.values(ACCESS),
  Limits: Object.values(LIMITS),
  TLS: FRONTS.flatMap(tlsSettingsOf),
};

/** For the manual. */
export const ALL_SETTINGS: SettingGroups = { 'A whole deploy': Object.values(RELEASE), ...SETTINGS };

const DEPLOY_UPSTREAMS = FRONTS.filter(({ deploy }) => deploy).map(({ upstream }) => upstream);

const CLUSTER_SETTINGS: SettingGroups = {
  'Which cluster to ask': DEPLOY_UPSTREAMS.map(({ address }) => address),
  TLS: DEPLOY_UPSTREAMS.flatMap(({ cert, key, ca }) => [cert, key, ca]),
};

export const EXPLAIN = {
  json: { flag: 'json', parse: onOff, help: 'print JSON, with the whole timeline' },
  sidecar: {
    ...GENERAL.adminListen,
    help: 'the admin listener of a sidecar with --history, which knows authors and refused writes',
  },
} as const satisfies Record<string, Setting<unknown>>;

export const JSON_OUTPUT = { ...EXPLAIN.json, help: 'print JSON' } as const;

const FINISHING = [RELEASE.lockTimeout, RELEASE.waitTimeout, RELEASE.logs, RELEASE.maxReleases, GENERAL.actor];

export const COMMAND_SETTINGS: Readonly<Record<CommandName, SettingGroups>> = {
  // Few people place the listeners of `run`, so those come late.
  run: {
    'A whole deploy': Object.values(RELEASE),
    Policy: [GENERAL.policy, GENERAL.keep, COALESCE],
    'Which cluster to guard': FRONTS.map(({ upstream }) => upstream.address),
    ...settingsByCluster(),
    'Logs and metrics': [GENERAL.logLevel, GENERAL.logFormat, GENERAL.adminListen, GENERAL.history, GENERAL.actor],
    Limits: Object.values(LIMITS),
    Listeners: [...FRONTS.map(({ listen }) => listen.address), ...Object.values(ACCESS)],
    TLS: FRONTS.flatMap(tlsSettingsOf),
  },
  releases: { Options: [JSON_OUTPUT, RELEASE.logs], ...CLUSTER_SETTINGS },
  rollback: { Options: [RELEASE.dryRun, RELEASE.verify, RELEASE.report, ...FINISHING], ...CLUSTER_SETTINGS },
  recover: { Options: FINISHING, ...CLUSTER_SETTINGS },
  explain: { Options: [...Object.values(EXPLAIN), RELEASE.logs], ...CLUSTER_SETTINGS },
  locks: { Options: [JSON_OUTPUT], ...CLUSTER_SETTINGS },
  doctor: SETTINGS,
  serve: SETTINGS,
  health: { Options: [{ ...GENERAL.adminListen, help: 'the admin listener of the sidecar to ask (http://)' }] },
};

/** A setting that two fronts of one cluster share is listed once. */
function settingsByCluster(): SettingGroups {
  const groups: Record<string, Setting<unknown>[]> = {};
  for (const { cluster, settings, clusterSettings = [] } of FRONTS) {
    const earlier = groups[cluster] ?? [];
    groups[cluster] = [...new Set([...earlier, ...clusterSettings, ...settings])];
  }
  return groups;
}
