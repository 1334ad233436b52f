import { type BatcherStats, Counters } from '../batching/settings/stats.js';
import { addon } from '../bridge/addon.js';
import { leastBusy } from '../model/core/copies.js';
import { Method } from '../model/method.js';
import type { Model } from '../model/model.js';
import { untilAborted } from '../support/abort.js';
import { TorchError } from '../support/errors.js';
import { Decoder } from './decoder.js';
import { Engine, type Totals } from './engine.js';
import { type Generation, TokenQueue } from './generation.js';
import {
  type GenerateOptions,
  type GeneratorOptions,
  type GeneratorSettings,
  type Prompt,
  readGeneratorSettings,
  readSettings,
  type Settings,
} from './options.js';
import { type PreparedPrompt, PromptReader } from './prompt.js';
import { Request } from './request.js';
import { Constraint } from './schema/constraint.js';
import { readModel, TOKENIZER_FILE } from './tokenizer.js';

const NO_GRAPHS =
  "A generator's steps run without CUDA graphs, because their cache is longer after every token. Load the model without cudaGraphs.";

/** Totals since the generator was made, except `running`, `queued` and `cacheBytes`. */
export interface GeneratorStats extends Omit<BatcherStats, 'checkCalls' | 'checkMs'> {
  /** Tokens of answers. */
  tokens: number;
  /** Tokens of prompts that the decoder has read. */
  promptTokens: number;
  /** Tokens of prompts that it did not have to read, because an earlier generation had. */
  reusedTokens: number;
  /** Generations that have a place now. */
  running: number;
  /** The native memory of their KV caches and of the reusable prefixes. */
  cacheBytes: number;
}

/** Streams tokens for many callers at once. Make one with `generator(model)`. */
export class TextGenerator {
  readonly #model: Model;
  readonly #settings: GeneratorSettings;
  readonly #decoder: Decoder;
  /** One for each of the model's devices. */
  readonly #engines: Engine[];
  readonly #totals: Totals = { calls: new Counters(), promptTokens: 0, reusedTokens: 0, tokens: 0 };
  /** Accepted generations whose text is still being tokenised. */
  readonly #tokenising = new Set<Promise<void>>();
  #isClosed = false;

  /** @internal */
  constructor(model: Model, options: unknown) {
    this.#model = model;
    this.#settings = readGeneratorSettings(model.manifest, options);
    const decoders = model.devices.map((_, copy) => new Decoder(model, copy));
    this.#decoder = decoders[0] as Decoder;
    this.#engines = decoders.map((decoder) => new Engine(decoder, this.#settings, this.#totals));
    const native = Method.invokerOf(model.method('forward')).model;
    for (const engine of this.#engines) native.closeOnDispose(engine);
    const { cudaGraphs, device } = native.settings;
    if (cudaGraphs && device.startsWith('cuda')) process.emitWarning(NO_GRAPHS, { code: 'TORCH_NOT_CAPTURED' });
  }

  /** Starts at once, and reads its arguments before it returns. Any failure comes out of the iteration. */
  generate(prompt: Prompt, options?: GenerateOptions): Generation {
    const queue = new TokenQueue();
    try {
      const given = readSettings(this.#settings, options);
      given.signal?.throwIfAborted();
      const prepared = new PromptReader(this.#model, this.#decoder, given).read(prompt);
      // Its failure is reported below, unless the generation is refused first.
      if (prepared instanceof Promise) prepared.catch(() => {});
      const tokenizerFile = this.#model.extraFiles[TOKENIZER_FILE];
      const { schema, endTokens } = given;
      const constraint = schema === undefined ? undefined : new Constraint(tokenizerFile, schema, endTokens);
      const settings = constraint ? { ...given, endTokens: constraint.endTokens } : given;
      this.#assertRoom();
      const start = (ready: PreparedPrompt) => this.#start(ready, settings, constraint, queue);
      if (prepared instanceof Promise) {
        const starting: Promise<void> = untilAborted(prepared, given.signal)
          .finally(() => this.#tokenising.delete(starting))
          .then(start)
          .catch((error) => queue.fail(error));
        this.#tokenising.add(starting);
      } else {
        start(prepared);
      }
    } catch (error) {
      queue.fail(error);
    }
    return queue;
  }

  #start(prompt: PreparedPrompt, settings: Settings, constraint: Constraint | undefined, queue: TokenQueue): void {
    settings.signal?.throwIfAborted();
    queue.promptTokens = (prompt.source ?? prompt.tokens).length;
    if (settings.maxTokens === 0) queue.finish('length');
    // The reader may also have left while its text was being tokenised.
    if (!queue.isOver) {
      const request = new Request(prompt, settings, constraint, queue);
      const engines = this.#workingEngines();
      const warm = engines.length > 1 ? engines.find((engine) => engine.isWarmFor(request)) : undefined;
      (warm ?? leastBusy(engines, ({ pending }) => pending)).add(request);
    }
    this.#totals.calls.requests++;
  }

  stats(): GeneratorStats {
    const { calls, ...tokens } = this.#totals;
    const queued = this.#queuedOn(this.#engines);
    const { checkCalls: _calls, checkMs: _ms, ...counted } = calls.read(queued);
    const cacheBytes = this.#engines.reduce((sum, { bytes }) => sum + bytes, 0);
    return { ...counted, ...tokens, running: this.#pendingOn(this.#engines) - queued, cacheBytes };
  }

  /** Refuses new generations, waits for the accepted ones, and frees the reusable prefixes. The model stays loaded. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all(this.#tokenising);
    await Promise.all(this.#engines.map((engine) => engine.close()));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #pendingOn(engines: readonly Engine[]): number {
    return engines.reduce((sum, { pending }) => sum + pending, this.#tokenising.size);
  }

  #queuedOn(engines: readonly Engine[]): number {
    return Math.max(this.#pendingOn(engines) - engines.length * this.#settings.maxBatchSize, 0);
  }

  #workingEngines(): Engine[] {
    const lost = addon().lostDevices();
    const working = this.#engines.filter((_, copy) => !lost.includes(this.#model.devices[copy] as string));
    return working.length > 0 ? working : this.#engines;
  }

  #assertRoom(): void {
    if (this.#isClosed) throw new TorchError('ERR_TORCH_DISPOSED', 'This generator was closed. Make a new one.');
    // Throws once the model is disposed.
    this.#model.method('forward');
    const { maxQueueSize } = this.#settings;
    const engines = this.#workingEngines();
    if (this.#queuedOn(engines) < engines.length * maxQueueSize) return;
    const message = `${maxQueueSize} generations are waiting. Try again shortly, or raise maxQueueSize.`;
    throw new TorchError('ERR_TORCH_QUEUE_FULL', message);
  }
}

/** Generates with a decoder from `libtorch-node export`, or with one that has the same step. */
export function generator<A extends unknown[], R, N>(model: Model<A, R, N>, options?: GeneratorOptions): TextGenerator {
  return new TextGenerator(readModel(model), options);
}
