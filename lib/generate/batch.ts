import type { Counters } from '../batching/settings/stats.js';
import { type Draw, sample } from '../bridge/kept.js';
import { Tensor } from '../values/tensor/tensor.js';
import type { Decoder } from './decoder.js';
import type { Request } from './request.js';
import { RowStore } from './row-store.js';

export interface Tally {
  readonly calls: Counters;
  promptTokens: number;
  tokens: number;
}

function integers(rows: number, columns: number, at: (row: number, column: number) => number): Tensor {
  const data = new BigInt64Array(rows * columns);
  // Token ids and positions fit the low halves, and a mask has too many elements to make a bigint for each.
  const halves = new Uint32Array(data.buffer);
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) halves[2 * (row * columns + column)] = at(row, column);
  }
  return new Tensor('int64', [rows, columns], data);
}

/** Generations that share their model calls, with a row of the cache each. */
export class Batch {
  readonly requests: Request[] = [];
  readonly #cache: RowStore;
  readonly #memory: RowStore | undefined;

  constructor(
    private readonly decoder: Decoder,
    private readonly maxRows: number,
    private readonly tally: Tally,
  ) {
    const { cacheLayouts, memoryLayouts, device } = decoder;
    this.#cache = new RowStore(cacheLayouts, true, maxRows, device);
    this.#memory = decoder.encoder && new RowStore(memoryLayouts, false, maxRows, device);
  }

  get bytes(): number {
    return this.#cache.bytes + (this.#memory?.bytes ?? 0);
  }

  get isStarted(): boolean {
    return this.#cache.lengths.length > 0;
  }

  /** Runs the encoder for a batch's first request, and makes room for its prompt. */
  async start(): Promise<void> {
    const { plan, acceptedAt } = this.requests[0] as Request;
    this.tally.calls.queueMs += performance.now() - acceptedAt;
    this.#cache.adopt({ tensors: [], length: 0 });
    this.#memory?.adopt(await this.decoder.encode(plan.inputs ?? []));
    await this.#cache.reserve(plan.prompt.length);
  }

  /** Copies a row of another batch. After a failure this batch is as it was. */
  async add(other: Batch, index: number): Promise<void> {
    await this.#cache.add(other.#cache.row(index));
    try {
      if (other.#memory) await this.#memory?.add(other.#memory.row(index));
    } catch (error) {
      await this.#cache.remove(this.requests.length);
      throw error;
    }
    this.requests.push(other.requests[index] as Request);
  }

  /** A batch of that one row. */
  async copyOf(index: number): Promise<Batch> {
    const single = new Batch(this.decoder, this.maxRows, this.tally);
    try {
      await single.add(this, index);
      return single;
    } catch (error) {
      single.dispose();
      throw error;
    }
  }

  /** Frees the rows of the generations that are over. */
  async dropFinished(): Promise<void> {
    if (this.requests.every(({ isOver }) => isOver)) this.requests.length = 0;
    for (let index = this.requests.length - 1; index >= 0; index--) {
      if (!this.requests[index]?.isOver) continue;
      await this.#cache.remove(index);
      await this.#memory?.remove(index);
      this.requests[index] = this.requests.at(-1) as Request;
      this.requests.pop();
    }
  }

  /**
   * Has each row read up to `limit` tokens, and draws the next where the prompt has run out. Several rows read one
   * each. Returns how many a row has read. After a failure the same step can be made again.
   */
  async step(limit: number): Promise<number> {
    const { requests, decoder, tally } = this;
    const unread = requests.map((request) => request.unread(limit));
    const count = unread[0]?.length ?? 0;
    await this.#cache.reserve(count);
    const { lengths, longest } = this.#cache;
    const startedAt = performance.now();
    const logits = await decoder.step({
      tokens: integers(requests.length, count, (row, column) => unread[row]?.[column] as number),
      positions: integers(requests.length, count, (row, column) => (lengths[row] as number) + column),
      mask: integers(
        requests.length,
        longest + count,
        (row, column) => +(column >= longest - (lengths[row] as number)),
      ),
      cache: this.#cache.window(count),
      memory: this.#memory?.window() ?? [],
    });
    try {
      const draws = requests.map((request) => request.drawAfter(count));
      const drawn = draws.includes(undefined) ? [] : await sample(logits, draws as Draw[], decoder.device);
      this.#cache.advance(count);
      tally.calls.modelCall(requests.length, performance.now() - startedAt);
      for (const [row, request] of requests.entries()) {
        const before = request.generated;
        if (before === 0) tally.promptTokens += count;
        request.advance(count, drawn[row]);
        tally.tokens += request.generated - before;
      }
      return count;
    } finally {
      logits.dispose();
    }
  }

  dispose(): void {
    this.#cache.dispose();
    this.#memory?.dispose();
  }
}
