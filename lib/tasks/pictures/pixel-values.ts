// From a picture to the tensor that the model's own processor would make of it.
import { join } from 'node:path';
import type { ImageSettings, Size } from '../../formats/manifest/image.js';
import { usableCpus } from '../../runtime/cpus.js';
import { untilAborted } from '../../support/abort.js';
import { TorchError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';
import { threadPool } from '../../support/thread-pool.js';
import { Tensor } from '../../values/tensor/tensor.js';
import { Turns } from '../common/turns.js';
import { axesOf } from './geometry.js';
import { damaged, readHeader } from './header.js';
import type { Reply, Task } from './worker.js';

const THREADS = Math.min(usableCpus(), 4);

// Piscina aborts a running task by ending its thread, so tasks wait for their turn here instead of in its queue.
const turns = new Turns(THREADS);
const pool = threadPool<Task, Reply>(join(__dirname, 'worker.js'), THREADS);

async function onThread({ header, settings }: Task, where: string): Promise<Reply> {
  try {
    return await pool.run({ header, settings }, { transferList: [header.bytes.buffer as ArrayBuffer] });
  } catch (cause) {
    throw new TorchError('ERR_TORCH_EXECUTION', `${where}: it could not be prepared: ${messageOf(cause)}`, { cause });
  }
}

/** The model's `pixel_values` as one row, and the size of the upright picture. `where` names it in an error. */
export async function preparePicture(
  settings: ImageSettings,
  picture: unknown,
  where: string,
  signal?: AbortSignal,
): Promise<Size & { pixelValues: Tensor }> {
  signal?.throwIfAborted();
  const header = await readHeader(picture, where);
  const turn = await turns.take(signal);
  const preparing = onThread({ header, settings }, where).finally(() => turn[Symbol.dispose]());
  const reply = await untilAborted(preparing, signal);
  if (typeof reply === 'string') throw damaged(where, header.format, reply);
  const axes = axesOf(header, settings);
  const pixelValues = new Tensor('float32', [1, 3, axes.height.length, axes.width.length], reply);
  return { height: header.height, width: header.width, pixelValues };
}
