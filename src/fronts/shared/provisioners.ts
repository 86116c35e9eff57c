// The tools that keep a state of their own, and reach a cluster through a provider.
import { basename } from 'node:path';

export const PROVISIONERS = ['terraform', 'tofu', 'terragrunt', 'pulumi'] as const;

export type Provisioner = (typeof PROVISIONERS)[number];

export function provisionerOf(program: string): Provisioner | undefined {
  return PROVISIONERS.find((name) => name === basename(program));
}
