// The pieces of a release's record are configs, whose name and data never change. docs/formats.md has the format.
import { parsePieceName, type Piece, type PieceId, pieceName, type PieceStore } from '../../release/lock-contract.ts';
import { type Config, hashOf, type LockConfigs } from './lock-configs.ts';
import { SWARM } from './names.ts';

const FORMAT = '1';
const NAME = /^specgate-(journal|release)-([\da-f]{24})-(.*)$/;
const LABELS = { format: 'specgate.release.format', name: 'specgate.release.name' } as const;

export class ConfigRecords implements PieceStore {
  /** Older engines allow a config 500 KB. */
  readonly maxBytes = 480_000;

  constructor(private readonly configs: LockConfigs) {}

  list(name: string, signal: AbortSignal): Promise<Piece[]> {
    return this.#list(
      ['journal', 'release'].map((kind) => `specgate-${kind}-${hashOf(name)}-`),
      signal,
    );
  }

  listAll(kinds: readonly PieceId['kind'][], signal: AbortSignal): Promise<Piece[]> {
    return this.#list(
      kinds.map((kind) => `specgate-${kind}-`),
      signal,
    );
  }

  async add(name: string, id: PieceId, data: Buffer, signal: AbortSignal): Promise<Piece | undefined> {
    const Name = `specgate-${id.kind}-${hashOf(name)}-${pieceName(id)}`;
    const Labels = { [LABELS.format]: FORMAT, [LABELS.name]: name };
    const ID = await this.configs.create(Name, Labels, data, signal);
    return ID === undefined ? undefined : this.#pieceOf({ ID, Spec: { Name, Labels } });
  }

  async #list(prefixes: string[], signal: AbortSignal): Promise<Piece[]> {
    return (await this.configs.list({ name: prefixes }, signal)).flatMap((config) => this.#pieceOf(config) ?? []);
  }

  /** A list carries the data, so a read costs no call. */
  #pieceOf({ ID, Spec }: Pick<Config, 'ID' | 'Spec'>): Piece | undefined {
    const [, kind = '', group = '', rest = ''] = NAME.exec(Spec.Name) ?? [];
    const id = parsePieceName(kind, rest);
    const read = async (): ReturnType<Piece['read']> => ({
      name: Spec.Labels?.[LABELS.name] ?? '',
      data: Buffer.from(Spec.Data ?? '', 'base64'),
    });
    return (
      id && {
        ...id,
        group,
        place: SWARM,
        label: `config ${Spec.Name}`,
        read,
        remove: (signal) => this.configs.remove(ID, signal),
      }
    );
  }
}
