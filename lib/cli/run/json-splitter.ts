// Finds where one JSON value of a stream ends and the next begins, by its brackets and without reading it.
import { constants } from 'node:buffer';
import { TorchError } from '../../support/errors.js';

/** A part of the input that should be one value. */
export interface Stretch {
  /** Of its first byte, from 1. */
  readonly line: number;
  readonly bytes: Buffer;
  /** How many values of any kind it holds, if it is sound. */
  readonly values: number;
}

const MAX_TEXT_BYTES = constants.MAX_STRING_LENGTH;

const [QUOTE, BACKSLASH, COMMA, NEWLINE, RETURN] = Buffer.from('"\\,\n\r');
const STEPS = new Int8Array(256);
for (const opener of Buffer.from('[{')) STEPS[opener] = 1;
for (const closer of Buffer.from(']}')) STEPS[closer] = -1;

/** What is known of the stretch that is being read. It keeps the input's own chunks, so a line costs no object. */
class OpenStretch {
  readonly parts: Buffer[] = [];
  size = 0;
  depth = 0;
  values = 1;
  /** The step in depth of the last byte that was not white space. */
  lastStep = 0;
  /** It has more than white space and opening brackets. */
  hasContent = false;

  constructor(readonly line: number) {}

  add(bytes: Buffer): void {
    this.parts.push(bytes);
    this.size += bytes.length;
    if (this.size <= MAX_TEXT_BYTES) return;
    const problem = `The request at line ${this.line} is over the limit of ${MAX_TEXT_BYTES} bytes of JSON.`;
    throw new TorchError('ERR_TORCH_ARGUMENT', `${problem} Save it as .npz.`);
  }

  /** For a byte outside any string. */
  count(byte: number, step: number): void {
    if (byte === COMMA || step > 0) this.values++;
    if (step < 0 && this.lastStep > 0) this.values--;
    this.depth += step;
    this.lastStep = step;
    this.hasContent ||= step <= 0;
  }
}

/**
 * A value ends with the line on which its brackets close, or where the next opens on that line. A string ends with its
 * line at the latest, so that a lost quote spoils only one request.
 */
export class JsonSplitter {
  #line = 1;
  #open = new OpenStretch(1);
  #previous = 0;
  #isInString = false;
  #isEscaped = false;
  /** The last value stood on one line. */
  #isLineByLine = false;

  /** The stretches that this chunk completes. */
  feed(chunk: Buffer): Stretch[] {
    const complete: Stretch[] = [];
    let start = 0;
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at] as number;
      const endsCrLf = byte === NEWLINE && this.#previous === RETURN;
      this.#previous = byte;
      if (endsCrLf) {
        if (start === at && this.#open.size === 0) start++;
      } else if (byte === NEWLINE || byte === RETURN) {
        if (this.#endsWithLine()) {
          this.#close(chunk.subarray(start, at), this.#line + 1, complete);
          start = at + 1;
        }
        this.#line++;
        this.#isInString = this.#isEscaped = false;
      } else if (this.#isInString) {
        this.#isInString = this.#isEscaped || byte !== QUOTE;
        this.#isEscaped = !this.#isEscaped && byte === BACKSLASH;
      } else if (byte > 0x20) {
        const step = STEPS[byte] as number;
        if (step > 0 && this.#open.depth === 0 && this.#open.lastStep < 0) {
          this.#close(chunk.subarray(start, at), this.#line, complete);
          start = at;
        }
        this.#isInString = byte === QUOTE;
        this.#open.count(byte, step);
      }
    }
    if (start < chunk.length) this.#open.add(chunk.subarray(start));
    return complete;
  }

  /** What is left when the input ends. */
  finish(): Stretch[] {
    const complete: Stretch[] = [];
    this.#close(Buffer.alloc(0), this.#line, complete);
    return complete;
  }

  #endsWithLine(): boolean {
    const { depth, line, hasContent } = this.#open;
    // Among whole lines, one that stays open was cut short, unless it only opens a pretty-printed value.
    return depth <= 0 || (this.#isLineByLine && line === this.#line && hasContent);
  }

  #close(rest: Buffer, nextLine: number, complete: Stretch[]): void {
    const open = this.#open;
    open.add(rest);
    this.#open = new OpenStretch(nextLine);
    const { line, values, parts } = open;
    const bytes = parts.length === 1 ? rest : Buffer.concat(parts);
    if (values === 1 && isBlank(bytes)) return;
    this.#isLineByLine = line === this.#line;
    complete.push({ line, bytes, values });
  }
}

export const isBlank = (bytes: Buffer): boolean => /^(\xEF\xBB\xBF)?[ \t]*$/.test(bytes.toString('latin1'));
