// Our own JSON parser, because neither JSON.parse nor the JSON libraries read both bare NaN and exact int64.
import { getHeapStatistics } from 'node:v8';
import { TorchError } from './errors.js';
import { MAX_DEPTH } from './limits.js';
import { setOwn } from './objects.js';

export const MAX_JSON_VALUES = 2 ** 26;

interface JsonLimits {
  /** Levels of arrays and objects. */
  maxDepth?: number;
  /** Values of any kind in the whole text. */
  maxValues?: number;
}

type Limit = keyof JsonLimits | 'heap';

/** Invalid or oversized JSON, with the position where reading stopped. */
export class JsonError extends TorchError {
  constructor(
    readonly problem: string,
    position: number,
    readonly line: number,
    readonly column: number,
    /** The limit that the text exceeds. Undefined for a syntax error. */
    readonly limit: Limit | undefined,
  ) {
    super('ERR_TORCH_ARGUMENT', `Invalid JSON at line ${line}, column ${column} (position ${position}): ${problem}.`);
  }
}

const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const WORDS: readonly (readonly [string, unknown])[] = [
  ['true', true],
  ['false', false],
  ['null', null],
  ['NaN', NaN],
  ['Infinity', Infinity],
  ['-Infinity', -Infinity],
];

/**
 * Roughly the bytes that V8 takes for any value, and the extra bytes for each kind. V8 ends the process when its heap
 * is full. A plain limit on values cannot prevent that: an object takes over ten times a number's memory, so a limit
 * that is safe for objects would refuse large tensors.
 */
const HEAP_BYTES = { value: 12, array: 48, object: 64, property: 48, string: 32 };
/** V8's limit includes its young generation, in which a value does not stay. */
const YOUNG_BYTES = 48 * 2 ** 20;
const HEAP_LIMIT = getHeapStatistics().heap_size_limit;
const HEAP_SIZE = Math.max(HEAP_LIMIT - YOUNG_BYTES, HEAP_LIMIT / 2);
/** The share of the heap that one text may fill. The program and the garbage collector need the remainder. */
const HEAP_SHARE = 2 / 3;
/** V8 gives a growing array room for at least 17 items. Arrays up to this length are copied to drop the spare room. */
const SHORT_ARRAY = 1024;

class JsonReader {
  #position = 0;
  #valuesLeft: number;
  #heapLeft: number;

  constructor(
    readonly text: string,
    readonly maxDepth: number,
    readonly maxValues: number,
  ) {
    this.#valuesLeft = maxValues;
    this.#heapLeft = HEAP_SHARE * HEAP_SIZE - text.length;
    if (text.startsWith('\uFEFF')) this.#position = 1;
  }

  document(): unknown {
    const value = this.#value(0);
    if (this.#peek() !== '') throw this.#unexpected('the end of the text');
    return value;
  }

  /** The next character that is not white space, or '' at the end. */
  #peek(): string {
    for (;;) {
      const next = this.text.charAt(this.#position);
      if (next !== ' ' && next !== '\n' && next !== '\r' && next !== '\t') return next;
      this.#position++;
    }
  }

  #take(character: string): boolean {
    if (this.#peek() !== character) return false;
    this.#position++;
    return true;
  }

  #allocate(bytes: number): void {
    this.#heapLeft -= bytes;
    if (this.#heapLeft >= 0) return;
    const heap = `Node's heap of ${Math.round(HEAP_SIZE / 2 ** 20)} MiB`;
    throw this.#error(
      `its values would not fit in ${heap}. Use a binary format, or raise --max-old-space-size`,
      'heap',
    );
  }

  #value(depth: number): unknown {
    const next = this.#peek();
    this.#allocate(HEAP_BYTES.value);
    if (--this.#valuesLeft < 0)
      throw this.#error(`it holds more than the limit of ${this.maxValues} values`, 'maxValues');
    if (next === '"') return this.#string();
    if (next !== '[' && next !== '{') return this.#atom();
    if (depth >= this.maxDepth)
      throw this.#error(`it nests deeper than the limit of ${this.maxDepth} levels`, 'maxDepth');
    this.#position++;
    return next === '[' ? this.#array(depth + 1) : this.#object(depth + 1);
  }

  #array(depth: number): unknown[] {
    this.#allocate(HEAP_BYTES.array);
    const items: unknown[] = [];
    if (this.#take(']')) return items;
    do items.push(this.#value(depth));
    while (this.#take(','));
    if (!this.#take(']')) throw this.#unexpected("',' or ']'");
    return items.length <= SHORT_ARRAY ? items.slice() : items;
  }

  #object(depth: number): Record<string, unknown> {
    this.#allocate(HEAP_BYTES.object);
    const object: Record<string, unknown> = {};
    if (this.#take('}')) return object;
    do {
      if (this.#peek() !== '"') throw this.#unexpected('a key in double quotes');
      this.#allocate(HEAP_BYTES.property);
      const start = this.#position;
      const key = this.#string();
      if (Object.hasOwn(object, key)) {
        this.#position = start;
        throw this.#error(`the key ${JSON.stringify(key.slice(0, 60))} appears twice`);
      }
      if (!this.#take(':')) throw this.#unexpected("':'");
      setOwn(object, key, this.#value(depth));
    } while (this.#take(','));
    if (!this.#take('}')) throw this.#unexpected("',' or '}'");
    return object;
  }

  #string(): string {
    this.#allocate(HEAP_BYTES.string);
    const { text } = this;
    const start = this.#position;
    let plain = true;
    for (let end = start + 1; end < text.length; end++) {
      const code = text.charCodeAt(end);
      if (code === 0x5c || code < 0x20) plain = false;
      if (code === 0x5c) end++;
      if (code !== 0x22) continue;
      try {
        const value: string = plain ? text.slice(start + 1, end) : JSON.parse(text.slice(start, end + 1));
        this.#position = end + 1;
        return value;
      } catch {
        throw this.#error('this string holds a bad escape or a raw control character');
      }
    }
    throw this.#error('this string never ends');
  }

  #atom(): unknown {
    const start = this.#position;
    NUMBER.lastIndex = start;
    if (NUMBER.test(this.text)) {
      this.#position = NUMBER.lastIndex;
      const digits = this.text.slice(start, this.#position);
      const number = Number(digits);
      const needsBigInt = digits.length > 15 && !Number.isSafeInteger(number) && /^-?\d{1,20}$/.test(digits);
      return needsBigInt ? BigInt(digits) : number;
    }
    const word = WORDS.find(([text]) => this.text.startsWith(text, start));
    if (!word) throw this.#unexpected('a value');
    this.#position += word[0].length;
    return word[1];
  }

  #unexpected(expected: string): JsonError {
    const found = this.#peek();
    return this.#error(`expected ${expected}, got ${found === '' ? 'the end of the text' : JSON.stringify(found)}`);
  }

  #error(problem: string, limit?: Limit): JsonError {
    let line = 1;
    let lineStart = 0;
    for (const lineEnd of this.text.slice(0, this.#position).matchAll(/\r\n?|\n/g)) {
      line++;
      lineStart = lineEnd.index + lineEnd[0].length;
    }
    return new JsonError(problem, this.#position, line, this.#position - lineStart + 1, limit);
  }
}

/**
 * Reads JSON as Python writes it: integers beyond 2^53 become bigints, where `JSON.parse` would round them, and bare
 * NaN and Infinity are numbers. A leading BOM is skipped. A repeated key is refused, because a value would be lost.
 */
export function parseJson(
  text: string,
  { maxDepth = 2 * MAX_DEPTH, maxValues = MAX_JSON_VALUES }: JsonLimits = {},
): unknown {
  return new JsonReader(text, maxDepth, maxValues).document();
}
