// The manifest's `audio` section: how a speech model reads a recording, and how its answers make a transcript.
import { mapOf, readOptions, text, wholeNumber } from '../../values/input/options.js';
import { CALLER_CHECKS, readTimestamps, tokenId } from './generation.js';

const TRANSCRIPTION_CHECKS = {
  /** The token of each language, by its code. */
  languages: mapOf(tokenId),
  /** The code of each language, by its English names in lower case. */
  languageNames: mapOf(text),
  tasks: mapOf(tokenId),
  timestamps: readTimestamps,
  beams: CALLER_CHECKS.beams,
  /** transformers' `max_new_tokens` for each window, or failing that its `max_length`. */
  maxTokens: wholeNumber(1),
  maxLength: wholeNumber(1),
};

const CHECKS = {
  sampleRate: wholeNumber(1),
  /** The length of the window that the encoder reads. */
  maxSamples: wholeNumber(1),
  /** The samples that one frame of the spectrogram covers, and those from one frame to the next. */
  frameLength: wholeNumber(2),
  hopLength: wholeNumber(1),
  transcription: (value: unknown, where: string) => readOptions(where, value, TRANSCRIPTION_CHECKS),
};

export const readAudioSection = (value: unknown) => readOptions('audio', value, CHECKS);

export type AudioSection = ReturnType<typeof readAudioSection>;
