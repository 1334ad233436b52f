// Decides which generations each model call serves. docs/internals/generation.md has the reasons.
import { LinkedList } from '../support/linked-list.js';
import { Batch, type Tally } from './batch.js';
import type { Decoder } from './decoder.js';
import type { Settings } from './options.js';
import type { Request } from './request.js';

/** A call for a short prompt still reads all the weights, so it counts as this share of a chunk at least. */
const LEAST_SHARE = 0.25;

/** The generations on one copy of the model. */
export class Scheduler {
  readonly #waiting = new LinkedList<Request>();
  /** Batches of one, which take turns to read their prompts. */
  readonly #reading = new Set<Batch>();
  /** One batch, unless the model cannot share steps, or a failure has split it. */
  readonly #answering = new Set<Batch>();
  readonly #places: number;
  /** Generations that were accepted and are not over. */
  #pending = 0;
  #loop: Promise<void> | undefined;

  constructor(
    private readonly decoder: Decoder,
    private readonly settings: Settings,
    private readonly tally: Tally,
  ) {
    this.#places = Math.min(settings.maxBatchSize, decoder.maxRows);
  }

  get pending(): number {
    return this.#pending;
  }

  get queued(): number {
    return Math.max(this.#pending - this.#places, 0);
  }

  get bytes(): number {
    return this.#batches.reduce((sum, batch) => sum + batch.bytes, 0);
  }

  get #batches(): Batch[] {
    return [...this.#reading, ...this.#answering];
  }

  add(request: Request): void {
    const link = this.#waiting.add(request);
    this.#pending++;
    request.onOver = () => {
      this.#pending--;
      if (link.previous || this.#waiting.first === link) this.#waiting.remove(link);
    };
    // A moment later, so that callers who come together start together.
    this.#loop ??= Promise.resolve().then(() => this.#run());
  }

  async whenIdle(): Promise<void> {
    await this.#loop;
  }

  async #run(): Promise<void> {
    do {
      this.#admit();
      await this.#readPrompts();
      for (const batch of [...this.#answering]) await this.#answer(batch);
      for (const batch of this.#batches) await this.#dropFinished(batch);
      await this.#merge();
    } while (this.#waiting.size + this.#reading.size + this.#answering.size > 0);
    this.#loop = undefined;
  }

  #admit(): void {
    let taken = this.#batches.reduce((count, { requests }) => count + requests.length, 0);
    for (; taken < this.#places && this.#waiting.size > 0; taken++) {
      const batch = new Batch(this.decoder, this.#places, this.tally);
      batch.requests.push(this.#waiting.take() as Request);
      this.#reading.add(batch);
    }
  }

  /** About one chunk in all. A prompt that is not done goes to the back. */
  async #readPrompts(): Promise<void> {
    const { promptChunk } = this.settings;
    let chunks = 0;
    for (const batch of [...this.#reading]) {
      const request = batch.requests[0] as Request;
      if (chunks >= 1) break;
      try {
        if (!batch.isStarted && !request.isOver) await batch.start();
        if (!request.isOver) chunks += Math.max((await batch.step(promptChunk)) / promptChunk, LEAST_SHARE);
      } catch (error) {
        request.fail(error);
      }
      this.#reading.delete(batch);
      (request.generated > 0 ? this.#answering : this.#reading).add(batch);
      await this.#dropFinished(batch);
      await this.#merge();
    }
  }

  async #answer(batch: Batch): Promise<void> {
    await this.#dropFinished(batch);
    if (batch.requests.length === 0) return;
    try {
      await batch.step(1);
    } catch (error) {
      if (batch.requests.length > 1) await this.#answerApart(batch);
      else this.#fail(batch, error);
    }
  }

  /** So that a failure reaches only the generation that caused it. */
  async #answerApart(batch: Batch): Promise<void> {
    for (const [index, request] of batch.requests.entries()) {
      try {
        const single = await batch.copyOf(index);
        this.#answering.add(single);
        await this.#answer(single);
      } catch (error) {
        request.fail(error);
      }
    }
    this.#discard(batch);
  }

  async #merge(): Promise<void> {
    const [shared, ...others] = this.#answering;
    if (!shared || !this.settings.sharesSteps) return;
    for (const single of others) {
      try {
        await shared.add(single, 0);
      } catch (error) {
        single.requests[0]?.fail(error);
      }
      this.#discard(single);
    }
  }

  async #dropFinished(batch: Batch): Promise<void> {
    try {
      await batch.dropFinished();
      if (batch.requests.length === 0) this.#discard(batch);
    } catch (error) {
      this.#fail(batch, error);
    }
  }

  #fail(batch: Batch, error: unknown): void {
    for (const request of batch.requests.splice(0)) request.fail(error);
    this.#discard(batch);
  }

  #discard(batch: Batch): void {
    this.#reading.delete(batch);
    this.#answering.delete(batch);
    batch.dispose();
  }
}
