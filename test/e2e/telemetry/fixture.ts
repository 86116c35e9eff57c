// What the telemetry tests share.
import { api, freePort } from '../../lab/index.ts';

/** The flags for an admin listener, and its /metrics as text or as a map from each series to its value. */
export async function adminListener() {
  const url = `http://127.0.0.1:${await freePort()}`;
  const scrape = () => api(url).get('/metrics');
  const series = async (): Promise<Record<string, number>> => {
    const samples = (await scrape()).text.matchAll(/^([^#\n].*) (\S+)$/gm);
    return Object.fromEntries([...samples].map(([, name, value]) => [name, Number(value)]));
  };
  return { args: ['--admin-listen', url], scrape, series };
}
