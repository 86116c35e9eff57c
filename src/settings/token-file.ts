// A file that holds one ACL token. No error shows any of its content.
import { readFileSync } from 'node:fs';
import { asUsageError, type Setting } from './setting.ts';

/** A Secret ID or a workload's JWT. Quotes, commas and `NOMAD_TOKEN=` would only be refused later, as an unknown token. */
const TOKEN = /^[\w.-]+$/;

export function readToken(file: string, { flag }: Setting<unknown>): string {
  return asUsageError(`--${flag} cannot be used: `, () => {
    const token = readFileSync(file, 'utf8').trim();
    if (token === '') throw new Error(`${file} is empty`);
    if (!TOKEN.test(token)) throw new Error(`${file} must hold a token's Secret ID and nothing else, as UTF-8 text`);
    return token;
  });
}
