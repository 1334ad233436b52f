// Embeds texts in a process that has run nothing else. Prints its figures in one line.
import { readFileSync } from 'node:fs';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as delay } from 'node:timers/promises';

type Embed = (texts: string[]) => Promise<ArrayLike<number>[]>;

async function ours(file: string, precision: string): Promise<Embed> {
  const { load } = require('../../dist/index.js') as typeof import('../../dist/index.js');
  const { embedder } = require('../../dist/tasks/index.js') as typeof import('../../dist/tasks/index.js');
  const model = await load(file, { device: 'cpu', ...(precision === 'int8' && { quantize: 'int8' }) });
  return (texts) => embedder(model).embed(texts);
}

/** Sorting by length keeps the padding small. */
async function transformersJs(folder: string, precision: string, library: string, size: number): Promise<Embed> {
  const options = { dtype: precision === 'int8' ? 'q8' : 'fp32', local_files_only: true };
  const extract = await require(library).pipeline('feature-extraction', folder, options);
  return async (texts) => {
    const sorted = [...texts.entries()].sort(([, a], [, b]) => a.length - b.length);
    const vectors: Float32Array[] = [];
    for (let start = 0; start < sorted.length; start += size) {
      const batch = sorted.slice(start, start + size);
      const rows = await extract(
        batch.map(([, text]) => text),
        { pooling: 'mean', normalize: true },
      );
      for (const [row, [index]] of batch.entries()) vectors[index] = rows[row].data;
      // A service would let other requests in here.
      await delay(0);
    }
    return vectors;
  };
}

const peakMiB = () => process.resourceUsage().maxRSS / 1024;

/** Texts a second, peak memory, the event loop's longest stall, and a value of the first vector. */
async function once(embed: Embed, texts: string[]): Promise<number[]> {
  await embed(texts.slice(0, 2));
  const stalls = monitorEventLoopDelay({ resolution: 1 });
  stalls.enable();
  const start = performance.now();
  const [first] = await embed(texts);
  return [(1000 * texts.length) / (performance.now() - start), peakMiB(), stalls.max / 1e6, first?.[0] ?? NaN];
}

/** Peak memory after 10,000 and after 100,000 texts, which are short so that this takes about a minute. */
async function sustained(embed: Embed, texts: string[]): Promise<number[]> {
  const peaks: number[] = [];
  for (let done = 0; done < 100_000; done += 1000) {
    await embed(
      Array.from({ length: 1000 }, (_, index) => `${done + index} ${texts[index % texts.length]?.slice(0, 24)}`),
    );
    peaks.push(peakMiB());
  }
  return [peaks[9] ?? NaN, peakMiB()];
}

async function main(
  corpus: string,
  way: string,
  model: string,
  precision: string,
  library?: string,
  size?: string,
): Promise<void> {
  const embed = await (library ? transformersJs(model, precision, library, Number(size)) : ours(model, precision));
  console.log(...(await (way === 'sustained' ? sustained : once)(embed, JSON.parse(readFileSync(corpus, 'utf8')))));
}

void main(...(process.argv.slice(2) as [string, string, string, string, string?, string?]));
