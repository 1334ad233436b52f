import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { elementWriter } from '../../values/input/write-elements.js';
import { DTYPE_INFO, elementCount } from '../../values/tensor/dtypes.js';
import { allocate } from '../../values/tensor/elements.js';
import { contentsFromBlock } from '../protocol/decode-contents.js';
import { quote } from '../protocol/errors.js';
import { type Contents, type Datatype, DTYPE_OF, type NamedTensor } from '../protocol/messages.js';
import { configError, datatypeOf, fileIn } from './config.js';
import type { WarmupConfig } from './config-schema.js';

/** The inputs of one `model_warmup` entry. Each sample is one row, repeated to fill the batch. */
export function warmupInputs(warmup: WarmupConfig, folder: string, batched: boolean): Promise<NamedTensor[]> {
  const rows = batched ? Math.max(warmup.batch_size, 1) : 1;
  return Promise.all(
    Object.entries(warmup.inputs).map(async ([name, { data_type, dims, random_data, input_data_file }]) => {
      if (dims.some((size) => size < 0)) throw configError(`the warm-up input ${quote(name)} needs fixed dims.`);
      const header = { name, datatype: datatypeOf(name, data_type), shape: batched ? [rows, ...dims] : dims };
      if (!input_data_file) return { ...header, ...madeUp(header.datatype, elementCount(header.shape), random_data) };
      const row = await readFile(fileIn(join(folder, 'warmup'), input_data_file));
      return { ...header, ...contentsFromBlock(header, Buffer.concat(Array(rows).fill(row))) };
    }),
  );
}

/** Random integers are 0 or 1, since larger ones would fall outside an embedding. */
function madeUp(datatype: Datatype, count: number, random = false): Contents {
  if (datatype === 'BYTES') return { datatype, data: Array(count).fill('') };
  const dtype = DTYPE_OF[datatype];
  const data = allocate(dtype, count);
  const write = elementWriter(dtype, data);
  const isFloat = DTYPE_INFO[dtype].category === 'float';
  for (let index = 0; random && index < count; index++)
    write(index, isFloat ? Math.random() : Math.round(Math.random()));
  return { datatype, data };
}
