// Reads Whisper's answer for one window: the segments between its timestamps, and where the next window begins.

/** Times are counted in timestamps from the window's start. */
export interface Span {
  readonly start: number;
  /** Undefined where the model gave no closing timestamp. */
  readonly end: number | undefined;
  readonly tokens: readonly number[];
}

export interface WindowAnswer {
  readonly spans: readonly Span[];
  /** Where to go on. Undefined if the answer covers the whole window. */
  readonly resumeAt: number | undefined;
}

function spansOf(tokens: readonly number[], firstTimestamp: number): Span[] {
  const spans: Span[] = [];
  let open = { start: 0, tokens: [] as number[] };
  for (const token of tokens) {
    const time = token - firstTimestamp;
    if (time < 0) {
      open.tokens.push(token);
    } else {
      spans.push({ ...open, end: time });
      open = { start: time, tokens: [] };
    }
  }
  return [...spans, { ...open, end: undefined }].filter((span) => span.tokens.length > 0);
}

/** `firstTimestamp` is the token <|0.00|>. Two timestamps in a row end one segment and begin the next. */
export function readAnswer(answer: readonly number[], firstTimestamp: number): WindowAnswer {
  const isTimestamp = answer.map((token) => token >= firstTimestamp);
  const lastPair = isTimestamp.findLastIndex((each, index) => each && isTimestamp[index + 1]);
  const endsWithSegment = isTimestamp.at(-1) && !isTimestamp.at(-2);
  if (lastPair < 0 || endsWithSegment) return { spans: spansOf(answer, firstTimestamp), resumeAt: undefined };
  // The window's end has cut the last segment off, so the next window reads that speech again from its beginning.
  const spans = spansOf(answer.slice(0, lastPair + 1), firstTimestamp);
  return { spans, resumeAt: spans.at(-1)?.end };
}
