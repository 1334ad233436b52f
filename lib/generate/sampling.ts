// Turns a generation's settings into the steps of a sampler, in the order of transformers' logits processors.
import type { Cutoff, SamplerStep } from '../bridge/sampler.js';
import type { Settings } from './options.js';

/** Dividing by a lower temperature could overflow, and would draw the likeliest token anyway. */
const MIN_TEMPERATURE = 1e-10;

/** What the steps depend on besides the settings. A length includes the prompt. */
export interface Extent {
  readonly promptLength: number;
  readonly maxLength: number;
  /** The encoder's token ids, or without an encoder the prompt. */
  readonly source: readonly number[] | undefined;
  /** An entry that is a list of ids lets the model pick one of them. */
  readonly prompt: readonly (number | readonly number[])[];
}

export const isRandom = ({ temperature = 0 }: Settings): boolean => temperature >= MIN_TEMPERATURE;

function* biases(pairs: readonly (readonly [readonly number[], number])[]): Generator<SamplerStep> {
  if (pairs.length > 0)
    yield { name: 'bias', numbers: pairs.map(([, bias]) => bias), lists: pairs.map(([ids]) => ids) };
}

function* penalties(settings: Settings, { promptLength, source }: Extent): Generator<SamplerStep> {
  const { sequenceBias = [], logitBias = [], repetitionPenalty = 1, encoderRepetitionPenalty = 1 } = settings;
  const { frequencyPenalty = 0, presencePenalty = 0 } = settings;
  yield* biases([...sequenceBias, ...logitBias.map(([id, bias]) => [[id], bias] as const)]);
  if (encoderRepetitionPenalty !== 1 && source) {
    yield { name: 'repetition', numbers: [1 / encoderRepetitionPenalty], lists: [source] };
  }
  if (repetitionPenalty !== 1) yield { name: 'repetition', numbers: [repetitionPenalty], lists: [] };
  if (frequencyPenalty !== 0 || presencePenalty !== 0) {
    yield { name: 'frequency', numbers: [frequencyPenalty, presencePenalty, promptLength], lists: [] };
  }
}

function* bans(settings: Settings, { promptLength, maxLength, source }: Extent): Generator<SamplerStep> {
  const { endTokens, noRepeatNgramSize, encoderNoRepeatNgramSize, bannedSequences = [], minTokens } = settings;
  const { forcedFirstToken, forcedLastTokens, endTokenBoost, bannedTokens, bannedFirstTokens } = settings;
  if (noRepeatNgramSize) yield { name: 'ngrams', numbers: [noRepeatNgramSize], lists: [] };
  if (encoderNoRepeatNgramSize && source)
    yield { name: 'ngrams', numbers: [encoderNoRepeatNgramSize], lists: [source] };
  const isEnd = (ids: readonly number[]) => ids.length === 1 && endTokens.includes(ids[0] as number);
  yield* biases(bannedSequences.filter((ids) => !isEnd(ids)).map((ids) => [ids, -Infinity]));
  const minLength = minTokens === undefined ? settings.minLength : promptLength + minTokens;
  if (minLength) yield { name: 'ban', numbers: [0, minLength], lists: [endTokens] };
  if (forcedFirstToken !== undefined) yield { name: 'force', numbers: [1], lists: [[forcedFirstToken]] };
  if (forcedLastTokens) yield { name: 'force', numbers: [maxLength - 1], lists: [forcedLastTokens] };
  if (endTokenBoost) {
    yield { name: 'boost', numbers: [promptLength + endTokenBoost[0], endTokenBoost[1]], lists: [endTokens] };
  }
  if (bannedTokens?.length) yield { name: 'ban', numbers: [0, Infinity], lists: [bannedTokens] };
  const firstFree = promptLength === 1 && forcedFirstToken !== undefined ? 2 : promptLength;
  if (bannedFirstTokens?.length) yield { name: 'ban', numbers: [firstFree, firstFree + 1], lists: [bannedFirstTokens] };
}

function* timestampRules({ timestamps, endTokens }: Settings, { prompt }: Extent): Generator<SamplerStep> {
  if (!timestamps) return;
  const { firstToken, maxInitial = Infinity } = timestamps;
  // The token before the first timestamp is <|notimestamps|>, with which a prompt asks for plain text.
  if (prompt.includes(firstToken - 1)) return;
  yield { name: 'timestamps', numbers: [prompt.length, endTokens[0] ?? 0, firstToken, maxInitial], lists: [] };
}

/** In their order, each with the test of whether its value does anything. */
const CUTOFFS: Record<Cutoff, (value: number) => boolean> = {
  temperature: (value) => value !== 1,
  topH: (value) => value > 0,
  topK: (value) => value > 0,
  topP: (value) => value < 1,
  minP: (value) => value > 0,
  typicalP: (value) => value < 1,
  epsilonCutoff: (value) => value > 0 && value < 1,
  etaCutoff: (value) => value > 0 && value < 1,
};

export function* samplerSteps(settings: Settings, extent: Extent): Generator<SamplerStep> {
  const { beams = 1, endTokens, schema, renormalizes } = settings;
  // A beam's score is a sum of log-probabilities, so in a beam search the steps act on those and not on the logits.
  if (beams > 1) yield { name: 'normalize', numbers: [], lists: [] };
  yield* penalties(settings, extent);
  yield* bans(settings, extent);
  yield* timestampRules(settings, extent);
  if (schema !== undefined) yield { name: 'grammar', numbers: [], lists: [] };
  // Each beam must keep a token that does not end it.
  const least = beams > 1 ? Math.max(endTokens.length, 1) + 1 : 1;
  for (const name of isRandom(settings) ? (Object.keys(CUTOFFS) as Cutoff[]) : []) {
    const value = settings[name];
    if (value !== undefined && CUTOFFS[name](value)) yield { name, numbers: [value, least], lists: [] };
  }
  if (beams > 1 && renormalizes) yield { name: 'normalize', numbers: [], lists: [] };
}
