// The manifest's `generation` section: how the model's makers mean it to generate.
import { argumentError } from '../../values/input/mismatch.js';
import {
  flag,
  listOf,
  numberFrom,
  type OptionCheck,
  readOptions,
  satisfying,
  wholeNumber,
} from '../../values/input/options.js';

export const tokenId = (value: unknown, where: string): number =>
  wholeNumber(0, 2 ** 31 - 1)(typeof value === 'bigint' ? Number(value) : value, where);

export const tokenIds = listOf(tokenId);

const numberThat = (expected: string, fits: (value: number) => boolean) =>
  satisfying<number>(expected, (value) => Number.isFinite(value) && fits(value as number));

export const finiteNumber = numberThat('a number', () => true);
const positive = numberThat('a number above 0', (value) => value > 0);
const share = numberFrom(0, 1);

function pairOf<A, B>(first: OptionCheck<A>, second: OptionCheck<B>): OptionCheck<[A, B]> {
  return (value, where) => {
    if (!Array.isArray(value) || value.length !== 2) throw argumentError(where, 'an array of two items', value);
    return [first(value[0], `${where}[0]`), second(value[1], `${where}[1]`)];
  };
}

/** Each beam has a cache of its own. */
const MAX_BEAMS = 32;

/** The settings that a caller may also give for one generation. */
export const CALLER_CHECKS = {
  maxTokens: (value: unknown, where: string) => (value === Infinity ? Infinity : wholeNumber(0)(value, where)),
  minTokens: wholeNumber(0),
  temperature: numberThat('a number of 0 or more', (value) => value >= 0),
  topK: wholeNumber(0),
  topP: numberThat('a number above 0, up to 1', (value) => value > 0 && value <= 1),
  minP: share,
  repetitionPenalty: positive,
  noRepeatNgramSize: wholeNumber(0),
  beams: wholeNumber(1, MAX_BEAMS),
  lengthPenalty: finiteNumber,
};

/** Whisper's timestamps are the tokens from `firstToken` on. The first in an answer is at most `maxInitial` later. */
export function readTimestamps(value: unknown, where: string): { firstToken: number; maxInitial?: number } {
  const { firstToken, ...rest } = readOptions(where, value, { firstToken: tokenId, maxInitial: wholeNumber(0) });
  return { firstToken: tokenId(firstToken, `${where}.firstToken`), ...rest };
}

const CHECKS = {
  ...CALLER_CHECKS,
  contextLength: wholeNumber(1),
  startTokens: listOf((value, where) => (Array.isArray(value) ? tokenIds(value, where) : tokenId(value, where))),
  endTokens: tokenIds,
  maxLength: wholeNumber(0),
  minLength: wholeNumber(0),
  earlyStopping: satisfying<boolean | 'never'>(
    'true, false or "never"',
    (value) => typeof value === 'boolean' || value === 'never',
  ),
  renormalizes: flag,
  topH: share,
  typicalP: positive,
  epsilonCutoff: share,
  etaCutoff: share,
  encoderRepetitionPenalty: positive,
  encoderNoRepeatNgramSize: wholeNumber(0),
  endTokenBoost: pairOf(wholeNumber(0), positive),
  sequenceBias: listOf(pairOf(tokenIds, finiteNumber)),
  bannedSequences: listOf(tokenIds),
  bannedTokens: tokenIds,
  bannedFirstTokens: tokenIds,
  forcedFirstToken: tokenId,
  forcedLastTokens: tokenIds,
  timestamps: readTimestamps,
  unscaledLength: wholeNumber(1),
  recomputesCache: flag,
};

export const readGenerationSection = (value: unknown) => readOptions('generation', value, CHECKS);

export type GenerationSection = ReturnType<typeof readGenerationSection>;
