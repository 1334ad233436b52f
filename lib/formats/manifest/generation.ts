// The manifest's `generation` section: how the model's makers mean it to generate.
import { flag, listOf, readOptions, satisfying, wholeNumber } from '../../values/input/options.js';

export const tokenId = (value: unknown, where: string): number =>
  wholeNumber(0)(typeof value === 'bigint' ? Number(value) : value, where);

export const tokenIds = listOf(tokenId);

export const SAMPLING_CHECKS = {
  temperature: satisfying<number>('a number of 0 or more', (value) => Number.isFinite(value) && Number(value) >= 0),
  topK: wholeNumber(0),
  topP: satisfying<number>(
    'a number above 0, up to 1',
    (value) => typeof value === 'number' && value > 0 && value <= 1,
  ),
};

const CHECKS = {
  ...SAMPLING_CHECKS,
  contextLength: wholeNumber(1),
  startTokens: listOf((value, where) => (Array.isArray(value) ? tokenIds(value, where) : tokenId(value, where))),
  endTokens: tokenIds,
  bannedTokens: tokenIds,
  bannedFirstTokens: tokenIds,
  sharesSteps: flag,
};

export const readGenerationSection = (value: unknown) => readOptions('generation', value, CHECKS);
