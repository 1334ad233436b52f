// Runs the generations of one copy of the model, a step at a time. docs/internals/generation.md has the reasons.
import { setTimeout as delay } from 'node:timers/promises';
import type { Counters } from '../batching/settings/stats.js';
import { TorchError } from '../support/errors.js';
import { LinkedList } from '../support/linked-list.js';
import type { Decoder } from './decoder.js';
import type { GeneratorSettings } from './options.js';
import { PrefixCache } from './prefix-cache.js';
import type { Request } from './request.js';
import { type Decision, schedule } from './schedule.js';
import { prefixQueryOf, Slot } from './slot.js';

export interface Totals {
  readonly calls: Counters;
  promptTokens: number;
  reusedTokens: number;
  tokens: number;
}

type Grant = Extract<Decision, { action: 'run' }>;

/** What finished generations may leave behind, where `maxCacheBytes` is not given. */
const DEFAULT_PREFIX_BYTES = 512 * 2 ** 20;
/** A step waits this long for a caller's schema, and then goes on without that caller. */
const MAX_SCHEMA_WAIT_MS = 10;

export class Engine {
  /** Generations that were accepted and are not over. */
  pending = 0;
  readonly #waiting = new LinkedList<Request>();
  /** The oldest first. */
  #slots: Slot[] = [];
  readonly #prefixes = new PrefixCache();
  #loop: Promise<void> | undefined;
  #wake: () => void = () => {};

  constructor(
    private readonly decoder: Decoder,
    private readonly settings: GeneratorSettings,
    private readonly totals: Totals,
  ) {}

  get bytes(): number {
    return this.#slots.reduce((sum, slot) => sum + slot.bytes, this.#prefixes.bytes);
  }

  /** Whether it has a free place, and a cache that the request could start from. */
  isWarmFor(request: Request): boolean {
    return this.pending < this.settings.maxBatchSize && Boolean(this.#prefixes.find(prefixQueryOf(request)));
  }

  add(request: Request): void {
    const link = this.#waiting.add(request);
    this.pending++;
    request.onOver = () => {
      this.pending--;
      if (link.previous || this.#waiting.first === link) this.#waiting.remove(link);
      this.#wake();
    };
    this.#wake();
    // It starts a moment later, so that callers who come together start together.
    this.#loop ??= Promise.resolve().then(() => this.#run());
  }

  /** Waits for the accepted generations, and frees all caches. */
  async close(): Promise<void> {
    await this.#loop;
    this.#prefixes.trim(0);
  }

  async #run(): Promise<void> {
    while (this.pending > 0 || this.#slots.length > 0) {
      this.#admit();
      await this.#waitForSchemas();
      let grants = this.#decide();
      // An encoder's call is long and cannot be cut into chunks, so a step has at most one.
      const unencoded = [...grants.keys()].find((slot) => slot.needsEncoding);
      if (unencoded) {
        await unencoded.encode().catch((error) => unencoded.request.fail(error));
        grants = this.#decide();
      }
      if (await this.#reserve(grants)) grants = this.#decide();
      await this.#step(grants);
      this.#retire();
    }
    this.#loop = undefined;
  }

  #admit(): void {
    this.#retire();
    while (this.#slots.length < this.settings.maxBatchSize && this.#waiting.size > 0) {
      const request = this.#waiting.take() as Request;
      this.totals.calls.queueMs += performance.now() - request.acceptedAt;
      this.#slots.push(new Slot(request, this.decoder));
    }
  }

  #retire(): void {
    const over = this.#slots.filter(({ request }) => request.isOver);
    if (over.length === 0) return;
    this.#slots = this.#slots.filter(({ request }) => !request.isOver);
    const prefixes = over.flatMap((slot) => slot.retire() ?? []);
    for (const prefix of prefixes) this.#prefixes.add(prefix);
    // With `maxCacheBytes`, prefixes give way when running generations need their room. Without it, the newest stays
    // whatever its size, so that a long chat with a large model is not read again either.
    const limit = this.settings.maxCacheBytes === Infinity ? DEFAULT_PREFIX_BYTES : Infinity;
    if (prefixes.length > 0) this.#prefixes.trim(limit, prefixes.at(-1));
  }

  /** Without this wait, a caller with a schema would miss every other step. */
  async #waitForSchemas(): Promise<void> {
    const answering = this.#slots.filter(({ request }) => request.length > request.promptLength);
    const waits = answering.flatMap(({ request }) => request.constraining ?? []);
    if (waits.length > 0) await Promise.race([Promise.all(waits), delay(MAX_SCHEMA_WAIT_MS, 0, { ref: false })]);
  }

  /** Carries out the preemptions and refusals, and returns what the others are granted. */
  #decide(): Map<Slot, Grant> {
    this.#retire();
    const { promptChunk, maxCacheBytes } = this.settings;
    const demands = this.#slots.map((slot) => slot.demand);
    const grants = new Map<Slot, Grant>();
    for (const [index, decision] of schedule(demands, { tokens: promptChunk, bytes: maxCacheBytes }).entries()) {
      const slot = this.#slots[index] as Slot;
      if (decision.action === 'run') grants.set(slot, decision);
      else slot.preempt();
      if (decision.action === 'refuse') slot.request.fail(tooLarge(slot.request, decision.bytes));
    }
    return grants;
  }

  /** Makes the caches of those that are to read something. Returns whether any started from a prefix. */
  async #reserve(grants: Map<Slot, Grant>): Promise<boolean> {
    const free = [...grants.values()].reduce((left, { bytes }) => left - bytes, this.settings.maxCacheBytes);
    let hasReused = false;
    for (const [slot, { capacity, count }] of grants) {
      const { request } = slot;
      try {
        const known = slot.cache.tokens.length;
        const match = slot.mayReuse ? this.#prefixes.find(prefixQueryOf(request), this.#slots, known) : undefined;
        this.#prefixes.trim(free, match?.source);
        if (match) {
          await slot.reuse(match, capacity);
          this.#prefixes.used(match);
          if (request.length === request.promptLength) this.totals.reusedTokens += match.length - known;
          hasReused = true;
        } else if (count > 0 || slot.cache.capacity > 0) {
          await slot.reserve(capacity);
        }
      } catch (error) {
        slot.preempt();
        request.fail(error);
      }
      this.#prefixes.trim(free);
    }
    return hasReused;
  }

  async #step(grants: Map<Slot, Grant>): Promise<void> {
    const runs = [...grants]
      .filter(([slot, { count }]) => count > 0 && !slot.request.isOver && slot.cache.capacity >= slot.request.length)
      .map(([slot, { count }]) => ({ slot, count, inputs: slot.inputs(count) }));
    if (runs.length === 0) return this.#idle(grants);
    const startedAt = performance.now();
    const outcomes = await this.decoder.step(runs.flatMap(({ inputs }) => inputs));
    this.totals.calls.modelCall(runs.length, performance.now() - startedAt);
    for (const { slot, count, inputs } of runs) {
      const { request } = slot;
      const yielded = request.answer.ids.length;
      const promptLeft = Math.max(request.promptLength - slot.cache.tokens.length, 0);
      // Whatever goes wrong for one caller, in the model or in the detokenizer, ends that generation alone.
      try {
        slot.advance(inputs, outcomes.splice(0, inputs.length));
      } catch (error) {
        request.fail(error);
      }
      this.totals.promptTokens += Math.min(count, promptLeft);
      this.totals.tokens += request.answer.ids.length - yielded;
    }
  }

  /** With nothing to read, waits for a schema or for a caller to come or go. */
  async #idle(grants: Map<Slot, Grant>): Promise<void> {
    const waits = [...grants.keys()].map(({ request }) => (request.isOver ? undefined : request.constraining));
    const canAdmit = this.#waiting.size > 0 && this.#slots.length < this.settings.maxBatchSize;
    if (waits.length === 0 || waits.includes(undefined) || canAdmit) return;
    await new Promise<void>((resolve) => {
      this.#wake = resolve;
      void Promise.race(waits).then(resolve);
    });
  }
}

function tooLarge({ length, settings }: Request, bytes: number): TorchError {
  const problem = `At ${length} tokens this generation needs ${bytes} bytes, and maxCacheBytes is ${settings.maxCacheBytes}.`;
  return new TorchError('ERR_TORCH_ARGUMENT', `${problem} Shorten it, or raise maxCacheBytes.`);
}
