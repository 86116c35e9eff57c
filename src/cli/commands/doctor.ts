// `specgate doctor`: tries what a deploy and `serve` would need, binds and stores nothing, and says what to fix.
import type { Finding, Front } from '../../fronts/front.ts';
import type { Values } from '../../settings/setting.ts';
import { createLogger } from '../../telemetry/log.ts';
import { startTelemetry } from '../../telemetry/start.ts';
import { readConfig, readRecoverToken } from '../flags/config.ts';
import type { FrontConfig } from '../flags/front-config.ts';
import { lendsRights } from '../listener-access.ts';
import { selectServeFronts } from '../select-fronts.ts';
import { createCore } from '../sidecar.ts';
import { print } from '../terminal.ts';
import { VERSION } from '../version.ts';
import { diagnoseOtlp } from './doctor-otlp.ts';

/** A check is some twenty calls, one after another, perhaps from far away. */
const TIMEOUT_MS = 20_000;

export async function doctor(values: Values): Promise<number> {
  const config = readConfig(values);
  const recoverToken = readRecoverToken(values);
  const fronts = await selectServeFronts(values);
  const log = await createLogger('silent', 'json');
  const core = createCore(config, await startTelemetry(log, VERSION));
  const sections = await Promise.all(
    fronts.map(async (front) => {
      const { definition, upstream, source } = front;
      const title = `${definition.name}: ${upstream.endpoint.url}${source ? `, from ${source}` : ''}`;
      const findings = await diagnoseUpstream(front, await front.create({ ...core, upstream }));
      return { title, findings: [...findings, ...diagnoseListener(front)] };
    }),
  );
  const nomad = fronts.find(({ definition }) => definition.name === 'nomad');
  if (nomad && recoverToken !== undefined) {
    const env = { ...values.env, NOMAD_TOKEN: recoverToken, NOMAD_NAMESPACE: undefined };
    const create = nomad.definition.configure(values.withEnv(env));
    const findings = await diagnoseUpstream(nomad, await create({ ...core, upstream: nomad.upstream }));
    sections.push({ title: 'nomad, with the token in --recover-token-file', findings });
  }
  sections.push({ title: 'telemetry', findings: await diagnoseOtlp(values.env, log) });
  for (const { title, findings } of sections) await print(process.stdout, [title, ...findings.flatMap(show)]);
  return sections.some(({ findings }) => findings.some(({ level }) => level === 'fail')) ? 1 : 0;
}

async function diagnoseUpstream(config: FrontConfig, front: Front): Promise<Finding[]> {
  const deadline = AbortSignal.timeout(TIMEOUT_MS);
  try {
    await front.probe(deadline);
    return await front.diagnose(deadline);
  } catch (error) {
    const { message } = error as Error;
    const text = deadline.aborted ? `the checks got no answer within ${TIMEOUT_MS / 1000} s` : message;
    return [{ level: 'fail', text, fix: remedy(message, config) }];
  }
}

function remedy(message: string, { definition, upstream, source }: FrontConfig): string {
  const flag = `--${definition.upstream.address.flag}`;
  if (message.includes('EACCES')) return "run as a user in the socket's group, or as root";
  if (/CERT|SSL|TLS|VERIFY|EPROTO|certificate/.test(message))
    return `check the scheme, and the CA, certificate and key (${flag}-ca, -cert, -key)`;
  if (upstream.endpoint.transport === 'ssh') return 'check that ssh logs in there, and that its user can run docker';
  return `check that it is running and healthy, or correct ${source ?? flag}`;
}

/** A TCP listener that asks for no certificate can be allowed, but an operator should know what it grants. */
function diagnoseListener({ definition, listen, listenTls, ownUserOnly, upstream }: FrontConfig): Finding[] {
  if (!lendsRights(upstream) || listen.transport === 'unix' || listenTls?.().ca) return [];
  if (ownUserOnly) return [{ level: 'ok', text: `${listen.url} serves only the sidecar's own user and root` }];
  const text = `whoever can reach ${listen.url} acts with the sidecar's rights`;
  return [{ level: 'warn', text, fix: `require client certificates (--${definition.listen.ca.flag})` }];
}

/** The further lines of a fix are not indented, so that they can be pasted into a shell. */
function show(finding: Finding): string[] {
  const line = `  ${finding.level.padEnd(4)}  ${finding.text}`;
  return finding.level === 'ok' ? [line] : [line, ...`        fix: ${finding.fix}`.split('\n')];
}
