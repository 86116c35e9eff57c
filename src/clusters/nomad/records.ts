// The pieces of a release's record are variables below its lock's path. docs/formats.md has the format.
import { parsePieceName, type Piece, type PieceId, pieceName, type PieceStore } from '../../release/lock-contract.ts';
import { placeFor } from './api.ts';
import { DEPLOYS_FOLDER, type LockVariables, pathOf, type Variable } from './lock-variables.ts';

const FORMAT = '1';
const PATH = new RegExp(`^${DEPLOYS_FOLDER}([\\da-f]{64})/(journal|release)/(.*)$`);

export class VariableRecords implements PieceStore {
  /** A variable holds 64 KiB, and its items are text. */
  readonly maxBytes = 47_000;

  /** `isChosen` says that the user named the namespace. */
  constructor(
    private readonly variables: LockVariables,
    private readonly isChosen: boolean,
  ) {}

  async list(name: string, signal: AbortSignal): Promise<Piece[]> {
    return (await this.variables.list(`${pathOf(name)}/`, signal)).flatMap((variable) => this.#pieceOf(variable) ?? []);
  }

  async listAll(kinds: readonly PieceId['kind'][], signal: AbortSignal): Promise<Piece[]> {
    const listed = await this.variables.listEverywhere(signal, this.isChosen);
    return listed.flatMap((variable) => this.#pieceOf(variable) ?? []).filter(({ kind }) => kinds.includes(kind));
  }

  async add(name: string, id: PieceId, data: Buffer, signal: AbortSignal): Promise<Piece | undefined> {
    const Path = `${pathOf(name)}/${id.kind}/${pieceName(id)}`;
    const Items = { format: FORMAT, name, data: data.toString('base64') };
    const { status } = await this.variables.put(Path, { cas: '0' }, { Items }, signal);
    return status === 200 ? this.#pieceOf({ Path, Namespace: this.variables.caller.namespace }) : undefined;
  }

  #pieceOf({ Path, Namespace }: Pick<Variable, 'Path' | 'Namespace'>): Piece | undefined {
    const variables = this.variables.in(Namespace);
    const [, group = '', kind = '', rest = ''] = PATH.exec(Path) ?? [];
    const id = parsePieceName(kind, rest);
    const read: Piece['read'] = async (signal) => {
      const { name = '', data = '' } = (await variables.read(Path, signal))?.Items ?? {};
      // A name that does not belong to this path would lend the record to another release.
      return { name: Path.startsWith(`${pathOf(name)}/`) ? name : '', data: Buffer.from(data, 'base64') };
    };
    const remove: Piece['remove'] = (signal) => variables.delete(Path, undefined, signal);
    return id && { ...id, group, place: placeFor(variables.caller), label: `variable ${Path}`, read, remove };
  }
}
