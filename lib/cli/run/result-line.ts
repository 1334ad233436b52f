// Prints a result as one line of JSON, piece by piece. A large tensor's text fits neither in a string nor in the heap.
import { elementCount } from '../../values/tensor/dtypes.js';
import { type Element, elementReader } from '../../values/tensor/elements.js';
import { elementsText, elementToJson } from '../../values/tensor/json.js';
import { Tensor } from '../../values/tensor/tensor.js';
import { print, write } from '../output.js';

type Pieces = Generator<string, void>;

const CHARACTERS_IN_A_WRITE = 2 ** 16;

/** The elements from `start` on, as nested arrays of this shape. */
function* arrayPieces(read: (index: number) => Element, [size, ...inner]: readonly number[], start: number): Pieces {
  if (size === undefined) return yield* elementsText(read, start, start + 1, 'strict');
  yield '[';
  if (inner.length === 0) {
    yield* elementsText(read, start, start + size, 'strict');
  } else {
    for (let row = 0; row < size; row++) {
      if (row > 0) yield ',';
      yield* arrayPieces(read, inner, start + row * elementCount(inner));
    }
  }
  yield ']';
}

function* tensorPieces({ dtype, shape, data }: Tensor, nested: boolean): Pieces {
  const read = elementReader(dtype, data);
  if (nested) return yield* arrayPieces(read, shape, 0);
  yield `{"dtype":"${dtype}","shape":[${shape}],"data":[`;
  yield* elementsText(read, 0, elementCount(shape), 'strict');
  yield ']}';
}

/** Bytes are written as `{ base64 }`. A Map is written as an object, or as a list of pairs if a key is an object. */
function toContainer(value: object): object {
  if (value instanceof Uint8Array) return { base64: Buffer.from(value).toString('base64') };
  if (!(value instanceof Map)) return value;
  const entries = [...value];
  return entries.some(([key]) => typeof key === 'object') ? entries : Object.fromEntries(entries);
}

/** A value's JSON text. A tensor is written as its `toJSON()` is, or with `nested` as nested arrays. */
export function* jsonPieces(value: unknown, nested: boolean): Pieces {
  if (value instanceof Tensor) return yield* tensorPieces(value, nested);
  if (typeof value === 'number' || typeof value === 'bigint') return yield JSON.stringify(elementToJson(value));
  if (typeof value !== 'object' || value === null) return yield JSON.stringify(value ?? null);
  const container = toContainer(value);
  const isArray = Array.isArray(container);
  let separator = '';
  yield isArray ? '[' : '{';
  for (const [key, item] of isArray ? container.entries() : Object.entries(container)) {
    if (item === undefined && !isArray) continue;
    yield isArray ? separator : `${separator}${JSON.stringify(key)}:`;
    yield* jsonPieces(item, nested);
    separator = ',';
  }
  yield isArray ? ']' : '}';
}

export async function printResult(result: unknown, nested = false): Promise<void> {
  let text = '';
  for (const piece of jsonPieces(result, nested)) {
    text += piece;
    if (text.length < CHARACTERS_IN_A_WRITE) continue;
    await write(text);
    text = '';
  }
  await print(text);
}
