// The Nomad front's flags and clients, and how to load it.
import { count, oneOf, onOff, path } from '../../settings/parsers.ts';
import type { Setting } from '../../settings/setting.ts';
import { readToken } from '../../settings/token-file.ts';
import { variable } from '../clients.ts';
import { type FrontDefinition, listenSettings, upstreamSettings } from '../definition.ts';
import { COALESCE } from '../shared/flags.ts';
import { isNomadCli, nomadClients, variablesOfFlags } from './clients.ts';
import type { NomadOptions } from './context.ts';
import { cliCaller, detach } from './deploy-command.ts';
import { JOB_FIELDS } from './fields.ts';

const SCHEMES = ['http', 'https', 'unix'];

const NOMAD = {
  index: {
    flag: 'nomad-index',
    placeholder: 'live|authored',
    fallbackHelp: 'in run, authored for Terraform and Pulumi; else live',
    parse: oneOf(['live', 'authored']),
    help: "the index that jobs show; authored ignores rollbacks and an autoscaler's counts",
  },
  shared: {
    flag: 'nomad-shared',
    parse: onOff,
    fallbackHelp: 'taken where it is needed and allowed',
    help: "refuse a write that cannot take its job's lock, which other sidecars share through Nomad Variables",
    negatedHelp: 'keep no locks or notes in Nomad Variables, which is faster for a lone sidecar',
  },
  tokenFile: {
    flag: 'nomad-token-file',
    placeholder: 'FILE',
    parse: path,
    fallbackHelp: "the caller's token",
    help: "the sidecar's own ACL token, used for its Nomad Variables alone",
  },
  maxConnections: {
    flag: 'nomad-max-connections',
    placeholder: 'N',
    parse: count,
    help: "Nomad's limits.http_max_conns_per_client, if it is not 100",
  },
} as const satisfies Record<string, Setting<unknown>>;

export const nomad: FrontDefinition = {
  name: 'nomad',
  cluster: 'Nomad',
  autoStart: 'default-address',
  listen: listenSettings('nomad', {
    schemes: SCHEMES,
    example: 'http://127.0.0.1:4747',
    help: 'where Nomad clients connect',
  }),
  upstream: upstreamSettings('nomad', { schemes: SCHEMES, example: 'http://127.0.0.1:4646', help: 'the Nomad agent' }),
  clients: nomadClients,
  deploy: {
    isClient: isNomadCli,
    detach,
    async connect(client, values) {
      const caller = cliCaller(values.env, values.get(nomad.upstream.address));
      const { NomadCluster } = await import('../../clusters/nomad/cluster.ts');
      const { findSubjects } = await import('../../clusters/nomad/explain/subjects.ts');
      return {
        cluster: NomadCluster.forReading(client, caller),
        findSubjects: (name, signal) => findSubjects(client, caller, name, signal),
      };
    },
  },
  fields: JOB_FIELDS,
  settings: Object.values(NOMAD),
  configure(values, command) {
    const tokenFile = values.get(NOMAD.tokenFile);
    const isShared = values.get(NOMAD.shared);
    const options: NomadOptions = {
      index: values.get(NOMAD.index),
      command,
      coalesce: values.get(COALESCE) ?? false,
      shared: isShared === undefined ? 'where-possible' : isShared ? 'required' : 'off',
      token: tokenFile === undefined ? undefined : watchToken(tokenFile),
      maxConnections: values.get(NOMAD.maxConnections),
      user: { token: variable(values.env, 'NOMAD_TOKEN'), namespace: variable(values.env, 'NOMAD_NAMESPACE') },
      cli: cliCaller({ ...values.env, ...variablesOfFlags(command) }, values.get(nomad.upstream.address), command),
    };
    return async (context) => (await import('./front.ts')).createNomadFront(context, options);
  },
};

/** Reads the file at each use, since tokens are rotated. */
function watchToken(file: string): () => string {
  let token = readToken(file, NOMAD.tokenFile);
  return () => {
    try {
      token = readToken(file, NOMAD.tokenFile);
    } catch {
      // The file is being replaced, so the last good token stays.
    }
    return token;
  };
}
