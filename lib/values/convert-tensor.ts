import { addon } from '../runtime/addon.js';
import { resolveDevice } from '../runtime/devices.js';
import { DTYPES } from './dtypes.js';
import { oneOf, readOptions, text } from './options.js';
import { Tensor } from './tensor.js';
import { perform } from './wire/operations.js';
import { writeValues } from './wire/writer.js';

export async function convertTensor(source: Tensor, options: unknown): Promise<Tensor> {
  Tensor.handleOf(source);
  const { device, dtype = source.dtype } = readOptions('options', options, { device: text, dtype: oneOf(DTYPES) });
  const target = device === undefined ? source.device : resolveDevice(device);
  return perform((ticket) => {
    const { tape, attachments } = writeValues([source]);
    return addon().convert(ticket, target, dtype, tape, attachments);
  }) as Promise<Tensor>;
}
