// What a running process uses, from /proc.
import { readdirSync, readFileSync } from 'node:fs';

export function usage(pid: number) {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const mib = (name: string) => Math.round(Number(new RegExp(`${name}:\\s+(\\d+)`).exec(status)[1]) / 1024);
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ').slice(11, 13);
  return {
    rssMiB: mib('VmRSS'),
    peakMiB: mib('VmHWM'),
    descriptors: readdirSync(`/proc/${pid}/fd`).length,
    /** The kernel counts in hundredths of a second. */
    cpuMs: 10 * (Number(user) + Number(system)),
  };
}
