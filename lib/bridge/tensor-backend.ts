import { oneOf, readOptions, text } from '../values/input/options.js';
import { DTYPES } from '../values/tensor/dtypes.js';
import { Tensor } from '../values/tensor/tensor.js';
import { addon } from './addon.js';
import { resolveDevice } from './devices.js';
import { perform } from './operations.js';
import { writeValues } from './writer.js';

export async function convertTensor(source: Tensor, options: unknown): Promise<Tensor> {
  Tensor.handleOf(source);
  const { device, dtype = source.dtype } = readOptions('options', options, { device: text, dtype: oneOf(DTYPES) });
  const target = device === undefined ? source.device : resolveDevice(device);
  return perform((ticket) => {
    const { tape, attachments } = writeValues([source]);
    return addon().convert(ticket, target, dtype, tape, attachments);
  }) as Promise<Tensor>;
}
