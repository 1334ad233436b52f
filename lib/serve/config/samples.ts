// Inputs that the server makes itself, for warm-ups and smoke tests.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { elementWriter } from '../../values/input/write-elements.js';
import { DTYPE_INFO, elementCount } from '../../values/tensor/dtypes.js';
import { allocate } from '../../values/tensor/elements.js';
import { type ConfiguredTensor, RAGGED_PART } from '../binding/configured-tensors.js';
import { contentsFromBlock } from '../protocol/contents.js';
import { quote } from '../protocol/errors.js';
import { type Contents, type Datatype, DTYPE_OF, type NamedTensor } from '../protocol/messages.js';
import { configError, datatypeOf, fileIn } from './config.js';
import type { WarmupConfig } from './schema.js';

/** The inputs of one `model_warmup` entry. Each sample is one row, repeated to fill the batch. */
export function warmupInputs(warmup: WarmupConfig, folder: string, batched: boolean): Promise<NamedTensor[]> {
  const rows = batched ? Math.max(warmup.batch_size, 1) : 1;
  return Promise.all(
    Object.entries(warmup.inputs).map(async ([name, { data_type, dims, random_data, input_data_file }]) => {
      if (dims.some((size) => size < 0)) throw configError(`the warm-up input ${quote(name)} needs fixed dims.`);
      const header = { name, datatype: datatypeOf(name, data_type), shape: batched ? [rows, ...dims] : dims };
      if (input_data_file) {
        const row = await readFile(fileIn(join(folder, 'warmup'), input_data_file));
        return { ...header, ...contentsFromBlock(header, Buffer.concat(Array(rows).fill(row))) };
      }
      const isFloat = header.datatype !== 'BYTES' && DTYPE_INFO[DTYPE_OF[header.datatype]].category === 'float';
      // Random integers are 0 or 1, since larger ones would fall outside an embedding.
      const random = () => (isFloat ? Math.random() : Math.round(Math.random()));
      const isRandom = random_data && header.datatype !== 'BYTES';
      return { ...header, ...filled(header.datatype, elementCount(header.shape), isRandom ? random : undefined) };
    }),
  );
}

/** Without `valueAt`, zeros or empty strings. */
export function filled(datatype: Datatype, count: number, valueAt?: (index: number) => unknown): Contents {
  if (datatype === 'BYTES')
    return { datatype, data: Array.from({ length: count }, (_, at) => `${valueAt?.(at) ?? ''}`) };
  const dtype = DTYPE_OF[datatype];
  const data = allocate(dtype, count);
  const write = elementWriter(dtype, data);
  for (let index = 0; valueAt && index < count; index++) write(index, valueAt(index));
  return { datatype, data };
}

/** Sizes to try for each -1 axis: 1 suits most models, 2 and 3 a pair or a window, and 32 strided convolutions. */
const FREE_SIZES = [1, 2, 3, 32];
const MAX_SYNTHETIC_ELEMENTS = 2 ** 24;

/** Requests of one row, shaped as the config says. There are several, since a working model may refuse some. */
export function* syntheticRequests(listed: readonly ConfiguredTensor[], batched: boolean): Generator<NamedTensor[]> {
  const isFree = (size: number, axis: number) => size < 0 && !(batched && axis === 0);
  const sizes = listed.some(({ shape }) => shape.some(isFree)) ? FREE_SIZES : [1];
  const required = listed.filter(({ optional }) => !optional);
  for (const inputs of required.length < listed.length ? [listed, required] : [listed]) {
    for (const free of sizes) {
      const shaped = inputs.map(({ name, datatype, shape }) => {
        // Each row of a ragged column holds one value.
        const isOffsets = RAGGED_PART.exec(name)?.[1] === 'offsets';
        const sized = shape.map((size, axis) => (isFree(size, axis) ? free + Number(isOffsets) : Math.abs(size)));
        return { name, datatype, shape: sized, isOffsets };
      });
      if (shaped.some(({ shape }) => elementCount(shape) > MAX_SYNTHETIC_ELEMENTS)) continue;
      for (const valueAt of [undefined, () => 1]) {
        yield shaped.map(({ name, datatype, shape, isOffsets }) => ({
          name,
          shape,
          ...filled(datatype, elementCount(shape), isOffsets ? (index) => index : valueAt),
        }));
      }
    }
  }
}
