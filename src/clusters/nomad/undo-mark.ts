// Marks specgate's own undo in the source that Nomad stores with it, so that every sidecar takes it for a rollback.
// The mark is a comment among the source's variables, the one part that Terraform does not compare with its file.
import { digits, pick, slices, text, replace } from '../../json/in-place.ts';

const MARK = /\n?# specgate undid job modify index (\d+), format 1\n/g;

/** A register that has a check-index and a Submission, marked as the undo of the version at that index. */
export function markedAsUndo(register: Buffer): Buffer {
  const index = digits(pick(register, 'jobmodifyindex').jobmodifyindex);
  const last = [...slices(register, ['submission'])].at(-1);
  const submission = last && (JSON.parse(last.bytes.toString()) as { Variables?: string } | null);
  if (!submission || index === undefined) return register;
  const own = (submission.Variables ?? '').replace(MARK, '');
  // Variables in JSON can hold no comment.
  if (own.trimStart().startsWith('{')) return register;
  const Variables = `${own}\n# specgate undid job modify index ${index}, format 1\n`;
  return replace(register, [last, JSON.stringify({ ...submission, Variables })]);
}

/** The index that a stored source says was undone. A later scale copies the mark, so it holds only right after that index. */
export function undoneIndex(submission: Buffer): string | undefined {
  return [...text(pick(submission, 'variables').variables).matchAll(MARK)].at(-1)?.[1];
}
