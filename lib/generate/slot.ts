// A generation that has a place in the batch, with the native memory that it holds there.

import { Failed } from '../batching/settings/target.js';
import type { ResidentTensor } from '../values/tensor/resident.js';
import { disposeResident } from '../values/tree/resident-in.js';
import type { Decoder, StepInput, StepOutput } from './decoder.js';
import { bytesOf, KvCache } from './kv-cache.js';
import type { Match, Prefix, PrefixQuery, Turn } from './prefix-cache.js';
import type { Request, Sequence } from './request.js';
import type { Demand } from './schedule.js';

/** Where the rotary embedding depends on the text's length, a cache is right only for texts that get the same one. */
export function prefixQueryOf({ sequences, settings, prompt, promptLength, length }: Request): PrefixQuery {
  const { cacheKey, unscaledLength = Infinity, recomputesCache = false } = settings;
  const isScaled = (recomputesCache ? length : promptLength) > unscaledLength;
  return {
    tokens: (sequences[0] as Sequence).tokens,
    cacheKey,
    fits: (cache) => cache.isScaled === isScaled && (recomputesCache || !isScaled),
    decode: prompt.decoding?.decode,
  };
}

export class Slot implements Prefix {
  turns: readonly Turn[] = [];
  /** One for each of the request's sequences. */
  #caches: KvCache[];
  /** For a cache that a beam has yet to copy, the cache of its parent. */
  readonly #parents = new Map<KvCache, KvCache>();
  /** The encoder's output, which all beams share. Its size is remembered through a preemption. */
  #memory: ResidentTensor[] | undefined;
  #memoryBytes = 0;

  constructor(
    readonly request: Request,
    private readonly decoder: Decoder,
  ) {
    this.#caches = [this.#newCache()];
  }

  get cacheKey(): string | undefined {
    return this.request.settings.cacheKey;
  }

  /** Of several beams' caches, one that holds its own sequence. */
  get cache(): KvCache {
    return this.#caches.find((cache) => !this.#parents.has(cache)) as KvCache;
  }

  get bytes(): number {
    return this.#caches.reduce((sum, cache) => sum + cache.bytes, this.#memory ? this.#memoryBytes : 0);
  }

  get needsEncoding(): boolean {
    return this.request.prompt.inputs !== undefined && !this.#memory;
  }

  /** Whether another cache could spare it some of its prefill. A cache after an encoder depends on that encoder's input too. */
  get mayReuse(): boolean {
    return !this.request.prompt.inputs && this.#caches.length === 1 && this.#unread > 1;
  }

  get #unread(): number {
    return this.request.length - this.cache.tokens.length;
  }

  get demand(): Demand {
    const { length, promptLength, maxLength, settings, constraining } = this.request;
    const { beams = 1, unscaledLength = Infinity, recomputesCache } = settings;
    const read = this.cache.tokens.length;
    // After a preemption, each token of the answer must be read as it first was: as the last of its text.
    const end = length > unscaledLength && !recomputesCache ? Math.max(promptLength, read + 1) : length;
    return {
      unread: this.needsEncoding || constraining ? 0 : end - read,
      isPrefill: this.#unread > 1,
      columns: length,
      capacity: this.cache.capacity,
      maxColumns: maxLength - 1,
      bytesPerColumn: beams * bytesOf(this.decoder.cacheLayouts),
      fixedBytes: beams * bytesOf(this.decoder.stateLayouts) + this.#memoryBytes,
    };
  }

  async encode(): Promise<void> {
    this.#memory = await this.decoder.encode(this.request.prompt.inputs ?? []);
    this.#memoryBytes = bytesOf(this.#memory);
  }

  async reuse({ source, length }: Match, capacity: number): Promise<void> {
    this.turns = source.turns.filter(({ promptLength }) => promptLength <= length);
    await this.cache.assign(capacity, source.cache, length);
  }

  /** Gives each sequence a cache of its own with this many columns. */
  async reserve(capacity: number): Promise<void> {
    for (const cache of this.#caches) await cache.assign(capacity, this.#parents.get(cache));
    this.#parents.clear();
  }

  /** What each sequence reads in a step of `count` tokens. */
  inputs(count: number): StepInput[] {
    const { request } = this;
    return request.sequences.map(({ tokens }, index) => {
      const cache = this.#caches[index] as KvCache;
      const end = cache.tokens.length + count;
      return {
        tokens: tokens.slice(end - count, end),
        cache,
        memory: this.#memory ?? [],
        textLength: request.settings.recomputesCache ? tokens.length : Math.max(request.promptLength, end),
        sample: end === tokens.length ? request.sampleRequest(index) : undefined,
      };
    });
  }

  /** Takes over the outputs' states, even if it throws. */
  advance(inputs: readonly StepInput[], outputs: readonly (StepOutput | Failed)[]): void {
    const { request } = this;
    const failure = outputs.find((each) => each instanceof Failed);
    if (failure) {
      disposeResident(outputs.map((each) => (each instanceof Failed ? [] : each.state)));
      throw failure.error;
    }
    const { unscaledLength = Infinity, recomputesCache } = request.settings;
    for (const [index, { cache, tokens, textLength }] of inputs.entries()) {
      const { state, sample } = outputs[index] as StepOutput;
      cache.advance(tokens, state);
      cache.isScaled = textLength > unscaledLength;
      cache.isFinite = sample !== null;
    }
    if (!inputs[0]?.sample || request.isOver) return;
    request.advance((outputs as StepOutput[]).map(({ sample }) => sample));
    if (request.isOver) return;
    this.#followParents();
    // As Phi-3 does in transformers, when the text outgrows the short rotary embedding.
    if (recomputesCache && request.length > unscaledLength && !this.cache.isScaled) this.preempt();
  }

  /** Frees all its memory. The model will read the sequences again. */
  preempt(): void {
    for (const cache of this.#caches) cache.clear();
    disposeResident(this.#memory);
    this.#parents.clear();
    this.#memory = undefined;
  }

  /** Frees its memory, except for a cache that later prompts may start from, which it returns. */
  retire(): Prefix | undefined {
    const { cache, cacheKey, request } = this;
    const { promptLength, answer, prompt } = request;
    const isReusable = !prompt.inputs && cache.tokens.length > 0;
    if (isReusable) this.#caches = this.#caches.filter((each) => each !== cache);
    this.preempt();
    const turns = [...this.turns];
    if (answer.ids.length > 0) turns.push({ promptLength, answer: answer.ids, answerText: answer.text });
    if (isReusable && (turns.length > 0 || cacheKey !== undefined)) return { cache, cacheKey, turns };
    cache.clear();
    return undefined;
  }

  /** The first child of a beam takes over its cache. Any other gets the cache of a beam that died, to copy into. */
  #followParents(): void {
    const before = this.#caches;
    const parents = this.request.sequences.map(({ parent }) => parent);
    const spare = before.filter((_, index) => !parents.includes(index));
    this.#caches = parents.map((parent, index) => {
      const inherited = before[parent] as KvCache;
      if (parents.indexOf(parent) === index) return inherited;
      const cache = spare.pop() ?? this.#newCache();
      this.#parents.set(cache, inherited);
      return cache;
    });
    for (const cache of spare) cache.clear();
  }

  #newCache(): KvCache {
    return new KvCache(this.decoder.cacheLayouts, this.decoder.device);
  }
}
