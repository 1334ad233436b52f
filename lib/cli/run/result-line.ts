// Prints a result as one line of JSON, piece by piece. A large tensor's text fits neither in a string nor in the heap.
import { elementCount } from '../../values/tensor/dtypes.js';
import { elementReader, elementToJson, type JsonElement } from '../../values/tensor/elements.js';
import { Tensor } from '../../values/tensor/tensor.js';
import { print, write } from '../output.js';
import { toJson } from './json-values.js';

type Pieces = Generator<string, void>;

const ELEMENTS_IN_A_PIECE = 1024;
const CHARACTERS_IN_A_WRITE = 2 ** 16;

type Reader = (index: number) => JsonElement;

function spellElements(read: Reader, start: number, end: number): string {
  const elements: JsonElement[] = [];
  for (let index = start; index < end; index++) elements.push(read(index));
  return JSON.stringify(elements);
}

/** The elements from `start` on, as nested arrays of this shape. */
function* elementPieces(read: Reader, shape: readonly number[], start: number): Pieces {
  const [size, ...inner] = shape;
  if (size === undefined) return yield JSON.stringify(read(start));
  const stride = elementCount(inner);
  yield '[';
  for (let at = 0; at < size; at += inner.length > 0 ? 1 : ELEMENTS_IN_A_PIECE) {
    if (at > 0) yield ',';
    if (inner.length > 0) {
      yield* elementPieces(read, inner, start + at * stride);
    } else {
      yield spellElements(read, start + at, start + Math.min(at + ELEMENTS_IN_A_PIECE, size)).slice(1, -1);
    }
  }
  yield ']';
}

function* tensorPieces({ dtype, shape, data }: Tensor, nested: boolean): Pieces {
  const elementAt = elementReader(dtype, data);
  const read = (index: number) => elementToJson(elementAt(index));
  if (nested) return yield* elementPieces(read, shape, 0);
  const [opening, count] = [`{"dtype":"${dtype}","shape":[${shape}],"data":`, elementCount(shape)];
  // Most results are small, and each piece has a cost.
  if (count <= ELEMENTS_IN_A_PIECE) return yield `${opening}${spellElements(read, 0, count)}}`;
  yield opening;
  yield* elementPieces(read, [count], 0);
  yield '}';
}

/** Together, the pieces are what `JSON.stringify` gives, or with `nested` what it gives for each tensor's `toArray()`. */
export function* jsonPieces(value: unknown, nested: boolean): Pieces {
  if (value instanceof Tensor) return yield* tensorPieces(value, nested);
  if (typeof value !== 'object' || value === null) return yield JSON.stringify(value);
  const isArray = Array.isArray(value);
  let separator = '';
  yield isArray ? '[' : '{';
  for (const [key, item] of isArray ? value.entries() : Object.entries(value)) {
    if (item === undefined && !isArray) continue;
    yield isArray ? separator : `${separator}${JSON.stringify(key)}:`;
    yield* jsonPieces(item ?? null, nested);
    separator = ',';
  }
  yield isArray ? ']' : '}';
}

export async function printResult(result: unknown, nested = false): Promise<void> {
  let text = '';
  for (const piece of jsonPieces(toJson(result), nested)) {
    text += piece;
    if (text.length < CHARACTERS_IN_A_WRITE) continue;
    await write(text);
    text = '';
  }
  await print(text);
}
