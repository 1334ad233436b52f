// Embeds a corpus once, in a process that has run nothing else. Prints texts a second and the peak resident MiB.
import { readFileSync } from 'node:fs';
import { load, tensor } from '../../dist/index.js';
import { realPath } from '../../scripts/real.js';

const CALLERS = 32;

async function main(corpus: string, way: string, precision: string): Promise<void> {
  const texts: number[][] = JSON.parse(readFileSync(corpus, 'utf8'));
  const requests = texts.map((ids) => ({
    input_ids: tensor(BigInt64Array.from(ids, BigInt), [1, ids.length]),
    attention_mask: tensor(new BigInt64Array(ids.length).fill(1n), [1, ids.length]),
  }));
  const model = await load(realPath('minilm.pt'), { device: 'cpu', ...(precision === 'int8' && { quantize: 'int8' }) });
  const batcher = model.batcher();
  const waiting = requests.values();
  const caller = async () => {
    for (const request of waiting) await (way === 'plain' ? model.forward(request) : batcher.call(request));
  };
  const start = performance.now();
  if (way === 'batch') await model.batch(requests.map((request) => [request]));
  else await Promise.all(Array.from({ length: CALLERS }, caller));
  console.log((1000 * texts.length) / (performance.now() - start), process.resourceUsage().maxRSS / 1024);
}

void main(...(process.argv.slice(2) as [string, string, string]));
