import { type BatcherStats, Counters } from '../batching/settings/stats.js';
import { addon } from '../bridge/addon.js';
import { Method } from '../model/method.js';
import type { Model } from '../model/model.js';
import { TorchError } from '../support/errors.js';
import type { Tally } from './batch.js';
import { Decoder } from './decoder.js';
import { type Generation, TokenQueue } from './generation.js';
import { type GenerateOptions, type GeneratorOptions, type Prompt, readSettings, type Settings } from './options.js';
import { Planner } from './plan.js';
import { Request } from './request.js';
import { Scheduler } from './scheduler.js';
import { readModel } from './tokenizer.js';

const NO_GRAPHS =
  "A generator's steps run without CUDA graphs, because their cache is longer after every token. Load the model without cudaGraphs.";

/** Totals since the generator was made, except `running`, `queued` and `cacheBytes`. */
export interface GeneratorStats extends Omit<BatcherStats, 'checkCalls' | 'checkMs'> {
  /** Tokens of answers. */
  tokens: number;
  /** Tokens of prompts that the decoder has read. */
  promptTokens: number;
  /** Generations that have a place now. */
  running: number;
  /** The native memory that they hold now. */
  cacheBytes: number;
}

/** Streams tokens for many callers at once. Make one with `generator(model)`. */
export class TextGenerator {
  readonly #model: Model;
  readonly #settings: Settings;
  readonly #planner: Planner;
  /** One for each of the model's devices. */
  readonly #schedulers: Scheduler[];
  readonly #tally: Tally = { calls: new Counters(), promptTokens: 0, tokens: 0 };
  #isClosed = false;

  /** @internal */
  constructor(model: Model, options: unknown) {
    this.#model = model;
    this.#settings = readSettings(model.manifest, options);
    const decoders = model.devices.map((_, copy) => new Decoder(model, copy));
    this.#planner = new Planner(model, decoders[0] as Decoder, this.#settings);
    this.#schedulers = decoders.map((decoder) => new Scheduler(decoder, this.#settings, this.#tally));
    const { cudaGraphs, device } = Method.invokerOf(model.method('forward')).model.settings;
    if (cudaGraphs && device.startsWith('cuda')) process.emitWarning(NO_GRAPHS, { code: 'TORCH_NOT_CAPTURED' });
  }

  /** Starts at once, and reads its arguments before it returns. Any failure comes out of the iteration. */
  generate(prompt: Prompt, options?: GenerateOptions): Generation {
    const queue = new TokenQueue();
    try {
      const plan = this.#planner.plan(prompt, options);
      const scheduler = this.#schedulerWithRoom();
      plan.signal?.throwIfAborted();
      this.#tally.calls.requests++;
      if (plan.maxTokens === 0) queue.finish('length');
      else scheduler.add(new Request(plan, this.#settings, queue));
    } catch (error) {
      queue.fail(error);
    }
    return queue;
  }

  stats(): GeneratorStats {
    const total = (name: 'pending' | 'queued' | 'bytes') => this.#schedulers.reduce((sum, each) => sum + each[name], 0);
    const { calls, tokens, promptTokens } = this.#tally;
    const { checkCalls: _calls, checkMs: _ms, ...counted } = calls.read(total('queued'));
    return {
      ...counted,
      tokens,
      promptTokens,
      running: total('pending') - total('queued'),
      cacheBytes: total('bytes'),
    };
  }

  /** Refuses new generations, and waits for accepted ones to be made. The model stays loaded. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all(this.#schedulers.map((scheduler) => scheduler.whenIdle()));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #schedulerWithRoom(): Scheduler {
    if (this.#isClosed) throw new TorchError('ERR_TORCH_DISPOSED', 'This generator was closed. Make a new one.');
    // Throws once the model is disposed.
    this.#model.method('forward');
    const { maxQueueSize } = this.#settings;
    const lost = addon().lostDevices();
    const working = this.#schedulers.filter((_, copy) => !lost.includes(this.#model.devices[copy] as string));
    const candidates = working.length > 0 ? working : this.#schedulers;
    const scheduler = candidates.reduce((best, each) => (each.pending < best.pending ? each : best));
    if (scheduler.queued < maxQueueSize) return scheduler;
    const message = `${maxQueueSize} generations are waiting. Try again shortly, or raise maxQueueSize.`;
    throw new TorchError('ERR_TORCH_QUEUE_FULL', message);
  }
}

/** Generates with a decoder from `libtorch-node export`, or with one that has the same step. */
export function generator<A extends unknown[], R, N>(model: Model<A, R, N>, options?: GeneratorOptions): TextGenerator {
  return new TextGenerator(readModel(model), options);
}
