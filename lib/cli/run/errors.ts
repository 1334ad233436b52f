import { TorchError } from '../../support/errors.js';

export const FORMATS_READ =
  'The input must be JSON, JSON Lines, CSV, TSV, .npy, .npz or .safetensors, or the name of a picture or a sound.';

export const badInput = (message: string) => new TorchError('ERR_TORCH_ARGUMENT', message);
