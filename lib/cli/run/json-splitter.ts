// Splits a stream of UTF-8 into JSON values by counting brackets, without parsing it.
import { constants } from 'node:buffer';
import { badInput } from './errors.js';

const [QUOTE, BACKSLASH, COMMA, LF, CR] = Buffer.from('"\\,\n\r');
const DEPTH_CHANGE = new Int8Array(256);
for (const opener of Buffer.from('[{')) DEPTH_CHANGE[opener] = 1;
for (const closer of Buffer.from(']}')) DEPTH_CHANGE[closer] = -1;

/** A part of the input that should be one JSON value. It holds the input's own chunks, which lie outside the heap. */
export class Segment {
  readonly chunks: Buffer[] = [];
  #size = 0;
  depth = 0;
  /** How many JSON values it holds. An empty array or object counts as two. */
  values = 1;
  endsWithCloser = false;
  /** It has more than white space and opening brackets. */
  hasContent = false;

  constructor(readonly line: number) {}

  append(chunk: Buffer): this {
    this.chunks.push(chunk);
    this.#size += chunk.length;
    if (this.#size <= constants.MAX_STRING_LENGTH) return this;
    const limit = `the limit of ${constants.MAX_STRING_LENGTH} bytes of JSON`;
    throw badInput(`The request at line ${this.line} is over ${limit}. Save it as .npz.`);
  }
}

/**
 * A segment ends with the line on which its brackets close, or where the next value opens on that line. In JSON Lines,
 * a line whose brackets stay open ends its segment too, so that a truncated request does not swallow the later ones.
 */
export async function* splitJson(chunks: AsyncIterable<Buffer>): AsyncGenerator<Segment, void> {
  let segment: Segment | undefined;
  let [line, previous, isInString, isEscaped, isJsonLines] = [1, 0, false, false, false];

  // A plain function, because V8 runs a loop over bytes more slowly inside a generator.
  function segmentsEndingIn(chunk: Buffer): Segment[] {
    const complete: Segment[] = [];
    let start = 0;
    for (let at = 0; at < chunk.length; previous = chunk[at++] as number) {
      const byte = chunk[at] as number;
      if (byte === LF || byte === CR) {
        if (segment && (segment.depth <= 0 || (isJsonLines && segment.line === line && segment.hasContent))) {
          if (segment.hasContent) isJsonLines = segment.line === line;
          complete.push(segment.append(chunk.subarray(start, at)));
          segment = undefined;
        }
        if (byte === CR || previous !== CR) line++;
        isInString = isEscaped = false;
      } else if (isInString) {
        isInString = isEscaped || byte !== QUOTE;
        isEscaped = !isEscaped && byte === BACKSLASH;
      } else {
        const change = DEPTH_CHANGE[byte] as number;
        if (!segment || (change > 0 && segment.depth === 0 && segment.endsWithCloser)) {
          if (segment) complete.push(segment.append(chunk.subarray(start, at)));
          segment = new Segment(line);
          start = at;
        }
        if (byte <= 0x20) continue;
        isInString = byte === QUOTE;
        if (byte === COMMA || change > 0) segment.values++;
        segment.depth += change;
        segment.endsWithCloser = change < 0;
        segment.hasContent ||= change <= 0;
      }
    }
    segment?.append(chunk.subarray(start));
    return complete;
  }

  for await (const chunk of chunks) yield* segmentsEndingIn(chunk);
  if (segment) yield segment;
}
