// A sampler lives in the addon, and runs at the end of a decoder's step. native/engine/sampling is the other side.
import type { Handle } from '../support/handles.js';

type Tokens = readonly number[];
type Step<Name, Numbers = [], Lists = []> = { name: Name; numbers: Numbers; lists: Lists };

export type Cutoff = 'temperature' | 'topH' | 'topK' | 'topP' | 'minP' | 'typicalP' | 'epsilonCutoff' | 'etaCutoff';

/** A length is that of the text so far, prompt included. Only 'normalize' may follow a cut-off. */
export type SamplerStep =
  | Step<'normalize' | 'grammar'>
  /** Adds each bias to the last token of its list, where the text ends with the list's other tokens. */
  | Step<'bias', readonly number[], readonly Tokens[]>
  /** These two go by the list if there is one, and otherwise by the text. */
  | Step<'repetition', [penalty: number], [] | [Tokens]>
  | Step<'ngrams', [size: number], [] | [Tokens]>
  | Step<'frequency', [frequencyPenalty: number, presencePenalty: number, promptLength: number]>
  | Step<'ban', [fromLength: number, toLength: number], [Tokens]>
  | Step<'force', [length: number], [Tokens]>
  | Step<'boost', [afterLength: number, factor: number], [Tokens]>
  /** Whisper's rules. `firstToken` is <|0.00|>, and the answer begins with one of the first `maxInitial` + 1 timestamps. */
  | Step<'timestamps', [promptLength: number, endToken: number, firstToken: number, maxInitial: number]>
  | Step<Cutoff, [value: number, leastCandidates: number]>;

export interface SampleRequest {
  readonly sampler: Handle<'sampler'>;
  /** How many unlike tokens to pick. */
  readonly count: number;
  /** Without it, the tokens with the highest scores are picked. */
  readonly seed?: bigint | undefined;
  /** Which of the seed's streams of random numbers to use. */
  readonly stream?: number;
  /** How many alternatives to give. Without it, no `logprob` is computed. */
  readonly logprobs?: number | undefined;
  /** A bit for each token that the 'grammar' step allows. */
  readonly allowed?: Int32Array | undefined;
}

export interface Sample {
  /** `score` is after the sampler's steps, and `logprob` before them. They fall in `rank`, which adds a draw's noise. */
  readonly picks: readonly { id: number; score: number; rank: number; logprob: number }[];
  readonly alternatives: readonly { id: number; logprob: number }[];
}
