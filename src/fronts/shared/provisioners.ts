// The tools that keep a state of their own, and reach a cluster through a provider.
import { basename } from 'node:path';

export const PROVISIONERS = ['terraform', 'tofu', 'terragrunt', 'pulumi'] as const;

export type Provisioner = (typeof PROVISIONERS)[number];

/** Also under a name such as terraform-0.13 or opentofu. */
export function provisionerOf(program: string): Provisioner | undefined {
  const plain = basename(program).replace(/^open(?=tofu)|[-_.]?v?\d[\d.]*$/g, '');
  return PROVISIONERS.find((name) => name === plain);
}
