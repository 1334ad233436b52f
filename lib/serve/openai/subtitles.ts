// Segments as subtitles. What was said stays text: it can neither end its cue, nor begin another, nor become markup.
import type { Segment } from '../../tasks/index.js';

function timestamp(seconds: number, decimalMark: string): string {
  const milliseconds = Math.round(seconds * 1000);
  const hours = String(Math.floor(milliseconds / 3_600_000)).padStart(2, '0');
  const [minutesAndSeconds, fraction] = new Date(milliseconds).toISOString().slice(14, 23).split('.');
  return `${hours}:${minutesAndSeconds}${decimalMark}${fraction}`;
}

function cuesOf(segments: readonly Segment[], decimalMark: string, escaped: (line: string) => string): string[] {
  return segments.flatMap(({ start, end, text }) => {
    const line = text.replace(/[\s\p{Cc}]+/gu, ' ').trim();
    return line === ''
      ? []
      : `${timestamp(start, decimalMark)} --> ${timestamp(end, decimalMark)}\n${escaped(line)}\n\n`;
  });
}

const WORD_JOINER = '\u2060';

/** SubRip has no escapes. An invisible character breaks up whatever a player would read as a tag or a timing line. */
export function toSrt(segments: readonly Segment[]): string {
  const cues = cuesOf(segments, ',', (line) => line.replace(/[<{](?=\S)|--(?=>)/g, `$&${WORD_JOINER}`));
  return cues.map((cue, index) => `${index + 1}\n${cue}`).join('');
}

export function toVtt(segments: readonly Segment[]): string {
  const escaped = (line: string) => line.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
  return `WEBVTT\n\n${cuesOf(segments, '.', escaped).join('')}`;
}
