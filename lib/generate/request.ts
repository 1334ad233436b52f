// One generation, as the engine sees it: the texts that the model is to read, and what becomes of its samples.
import { randomBytes } from 'node:crypto';
import { addon } from '../bridge/addon.js';
import type { Sample, SampleRequest, SamplerStep } from '../bridge/sampler.js';
import { onAbort } from '../support/abort.js';
import { TooLongError, TorchError } from '../support/errors.js';
import type { Handle } from '../support/handles.js';
import { Answer } from './answer.js';
import { BeamSearch, type Choice } from './beam-search.js';
import type { FinishReason, TokenQueue } from './generation.js';
import type { Settings } from './options.js';
import type { PreparedPrompt } from './prompt.js';
import { isRandom, samplerSteps } from './sampling.js';
import { bitmaskOf } from './schema/bitmask.js';
import type { Constraint } from './schema/constraint.js';

/** The prompt and an answer so far. There is one, or one for each beam. */
export interface Sequence {
  readonly tokens: number[];
  /** The index of the sequence that this one continued at the last step. */
  readonly parent: number;
  /** Made when it is first needed. */
  sampler?: Handle<'sampler'> | undefined;
  /** The tokens that the schema allows next. */
  allowed?: Int32Array | undefined;
}

/** The length of the prompt and the answer at which a generation ends. */
export function maxLengthOf({ maxTokens, maxLength, contextLength }: Settings, promptLength: number): number {
  if (maxTokens === undefined && maxLength !== undefined && maxLength <= promptLength) {
    const problem = `The prompt has ${promptLength} tokens, and the model's max_length is ${maxLength}.`;
    throw new TooLongError(`${problem} Shorten it, or give maxTokens.`);
  }
  return Math.min(maxTokens === undefined ? (maxLength ?? Infinity) : promptLength + maxTokens, contextLength);
}

export class Request {
  readonly acceptedAt = performance.now();
  readonly promptLength: number;
  readonly maxLength: number;
  readonly answer: Answer;
  sequences: Sequence[] = [{ tokens: [], parent: 0 }];
  /** Set while the schema's next tokens are being worked out. It never rejects. */
  constraining: Promise<void> | undefined;
  isOver = false;
  /** Called once, however it ends. */
  onOver: () => void = () => {};
  readonly #steps: SamplerStep[];
  readonly #search: BeamSearch | undefined;
  readonly #seed: bigint | undefined;
  /** An encoder-decoder's forced first token counts towards the limits, as in transformers, but is not yielded. */
  readonly #answerStart: number;
  readonly #stopListening: (() => void) | undefined;
  /** How many tokens after the prompt are final. */
  #released = 0;

  constructor(
    readonly prompt: PreparedPrompt,
    readonly settings: Settings,
    private readonly constraint: Constraint | undefined,
    private readonly queue: TokenQueue,
  ) {
    const { beams = 1, endTokens, stop = [], seed, signal, forcedFirstToken } = settings;
    const promptLength = prompt.tokens.length;
    this.promptLength = promptLength;
    this.maxLength = maxLengthOf(settings, promptLength);
    this.#answerStart = prompt.inputs && promptLength === 1 && forcedFirstToken !== undefined ? 2 : promptLength;
    const extent = { promptLength, maxLength: this.maxLength, source: prompt.source, prompt: prompt.tokens };
    this.#steps = [...samplerSteps(settings, extent)];
    this.#seed = isRandom(settings) ? BigInt.asUintN(64, BigInt(seed ?? randomBytes(8).readBigInt64LE())) : undefined;
    const ends = [...endTokens, ...stop.filter((each) => typeof each === 'number')];
    this.#search = beams > 1 ? new BeamSearch(settings, ends, this.maxLength - promptLength) : undefined;
    const known = prompt.tokens.filter((token) => typeof token === 'number');
    this.answer = new Answer(settings, prompt.decoding, known, queue);
    this.#continuePrompt();
    queue.onLeave = () => this.#end();
    this.#stopListening =
      signal &&
      onAbort(signal, () => {
        queue.abort(signal.reason);
        this.#end();
      });
  }

  /** All sequences have the same length. */
  get length(): number {
    return (this.sequences[0] as Sequence).tokens.length;
  }

  /** How to pick the token that follows a sequence. */
  sampleRequest(index: number): SampleRequest {
    const sequence = this.sequences[index] as Sequence;
    const choices = this.prompt.tokens[this.length] as readonly number[] | undefined;
    if (!sequence.sampler) {
      sequence.sampler = addon().newSampler(choices ? [{ name: 'grammar', numbers: [], lists: [] }] : this.#steps);
      addon().acceptTokens(sequence.sampler, sequence.tokens);
    }
    const { sampler, allowed } = sequence;
    if (choices) return { sampler, count: 1, allowed: bitmaskOf(choices) };
    const count = this.#search?.candidates ?? 1;
    // Each beam at each place of the answer gets random numbers of its own, which depend on nothing else.
    const stream = index * 2 ** 32 + this.length - this.promptLength;
    return { sampler, count, seed: this.#seed, stream, logprobs: this.settings.logprobs, allowed };
  }

  /** Takes a sample for each sequence, where null stands for logits that are not finite. */
  advance(given: readonly (Sample | null)[]): void {
    const samples = this.#checked(given);
    const { picks, alternatives } = samples[0] as Sample;
    const { id, logprob } = picks[0] ?? { id: 0, logprob: 0 };
    if (this.length < this.promptLength) {
      this.settings.onPick?.(id);
      this.#continueWith([{ parent: 0, id }], false);
      this.#continuePrompt();
      return;
    }
    const isLast = this.length + 1 >= this.maxLength;
    const next = this.#search?.advance(samples) ?? (isLast ? [] : [{ parent: 0, id }]);
    const reason = this.#yield(this.#search?.release() ?? [{ id, logprob, alternatives }]);
    if (reason || next.length === 0) {
      this.answer.finish(reason ?? 'length');
      this.#end();
      return;
    }
    this.#continueWith(next, true);
    this.#constrain();
  }

  fail(reason: unknown): void {
    this.queue.fail(reason);
    this.#end();
  }

  #yield(choices: readonly Choice[]): FinishReason | undefined {
    for (const choice of choices) {
      const length = this.promptLength + ++this.#released;
      if (length <= this.#answerStart) continue;
      const reason = this.answer.add(choice);
      const isForced = length === this.maxLength && !this.constraint && this.settings.forcedLastTokens;
      // A forced end token means that the answer was cut short.
      if (reason === 'end' && isForced) return 'length';
      if (reason) return reason;
    }
    return undefined;
  }

  #checked(samples: readonly (Sample | null)[]): readonly Sample[] {
    if (samples.includes(null)) {
      const fix = 'In float16 that is usually an overflow: use bfloat16 or float32.';
      throw new TorchError('ERR_TORCH_EXECUTION', `The logits for token ${this.length} are not finite. ${fix}`);
    }
    if (samples.some((sample) => sample?.picks.length)) return samples as readonly Sample[];
    const cause = this.constraint
      ? "The model's vocabulary has no token that fits the schema"
      : 'Every token is banned';
    throw new TorchError('ERR_TORCH_ARGUMENT', `${cause} at token ${this.length}.`);
  }

  /** Appends the prompt's tokens, up to its end or to one that the model is to pick. */
  #continuePrompt(): void {
    const { tokens } = this.sequences[0] as Sequence;
    while (typeof this.prompt.tokens[tokens.length] === 'number')
      tokens.push(this.prompt.tokens[tokens.length] as number);
    this.#constrain();
  }

  /** The last child of a sequence takes over its tokens, and with `keepsSamplers` its sampler. The others get copies. */
  #continueWith(next: readonly { parent: number; id: number }[], keepsSamplers: boolean): void {
    const before = this.sequences;
    this.sequences = next.map(({ parent, id }, index) => {
      const from = before[parent] as Sequence;
      if (next.findLastIndex((each) => each.parent === parent) > index) return { tokens: [...from.tokens, id], parent };
      const sampler = keepsSamplers ? from.sampler : undefined;
      if (sampler) {
        addon().acceptTokens(sampler, [id]);
        from.sampler = undefined;
      }
      from.tokens.push(id);
      return { tokens: from.tokens, parent, sampler };
    });
    releaseSamplers(before);
  }

  #constrain(): void {
    const { constraint, sequences } = this;
    if (!constraint || this.length < this.#answerStart) return;
    this.constraining = constraint.allowedAfter(sequences.map(({ tokens }) => tokens.slice(this.#answerStart))).then(
      (masks) => {
        for (const [index, sequence] of sequences.entries()) sequence.allowed = masks[index];
        this.constraining = undefined;
      },
      (error) => this.fail(error),
    );
  }

  #end(): void {
    if (this.isOver) return;
    this.isOver = true;
    this.#stopListening?.();
    this.constraint?.close();
    releaseSamplers(this.sequences);
    this.onOver();
  }
}

function releaseSamplers(sequences: readonly Sequence[]): void {
  for (const { sampler } of sequences) if (sampler) addon().release(sampler);
}
