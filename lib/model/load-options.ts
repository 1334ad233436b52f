import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { types } from 'node:util';
import type { ModelSource } from '../formats/archive/bytes.js';
import { TorchError } from '../support/errors.js';
import type { Request } from '../values/check/arguments.js';
import { argumentError } from '../values/input/mismatch.js';
import { flag, listOf, oneOf, readOptions, record, text, wholeNumber } from '../values/input/options.js';
import type { TensorDeclaration } from '../values/input/tensor-facts.js';
import type { Path } from '../values/schema/paths.js';
import { dtypeOfArray } from '../values/tensor/dtypes.js';

export interface LoadOptions {
  /** `auto`, the default, is CUDA where it is usable and otherwise the CPU. A named device never falls back. */
  device?: 'auto' | 'cpu' | 'cuda' | `cuda:${number}` | (string & {});
  /** Use in place of `device` to load a copy on each. A call goes to the least busy copy; a sequence stays on one. */
  devices?: readonly (`cuda:${number}` | (string & {}))[];
  /** On CUDA, replays a captured graph for the shapes that recur. */
  cudaGraphs?: boolean;
  /** Rounds the weights of linear layers and embeddings, on the CPU. A row's answer never depends on another row. */
  quantize?: 'int8' | 'int4';
  /** Casts floating-point weights and inputs. Explicit float32 steps stay float32, and results return as float32. */
  dtype?: 'float16' | 'bfloat16' | 'float32';
  /** True by default. False gives Python's results bit for bit. */
  optimize?: boolean;
  /** For models that differentiate inside their methods. */
  grad?: boolean;
  /** Calls of this model that may run at once on each device. 1 by default. */
  concurrency?: number;
  /** Paths of shared libraries that define custom operators. */
  opLibraries?: readonly string[];
  /** Dtypes and shapes of the tensors of `forward`, which its signature does not state. */
  tensors?: Record<Path, TensorDeclaration>;
  /** Requests to run before the model is returned. True uses the example that an exported or traced file stores. */
  warmup?: boolean | readonly Request[];
}

const LOAD_OPTIONS = {
  device: text,
  devices: listOf(text),
  cudaGraphs: flag,
  quantize: oneOf(['int8', 'int4']),
  dtype: oneOf(['float16', 'bfloat16', 'float32']),
  optimize: flag,
  grad: flag,
  concurrency: wholeNumber(1, 256),
  opLibraries: listOf(text),
  tensors: record,
  warmup: (value: unknown, where: string) => {
    if (typeof value === 'boolean') return value;
    if (!Array.isArray(value)) throw argumentError(where, 'true, false or an array of requests', value);
    return listOf((request) => request)(value, where);
  },
};

/** @internal With the defaults filled in. */
export function readLoadOptions(options: unknown) {
  const {
    device,
    devices,
    optimize = true,
    grad = false,
    concurrency = 1,
    ...rest
  } = readOptions('options', options, LOAD_OPTIONS);
  const refuse = (problem: string) => new TorchError('ERR_TORCH_ARGUMENT', `options.${problem}`);
  if (devices && device !== undefined) throw refuse('devices: give either this or device.');
  if (devices && (devices.length === 0 || devices.includes('auto'))) {
    throw refuse("devices: name each device, as in ['cuda:0', 'cuda:1']. runtime().cuda.devices lists them.");
  }
  if (rest.quantize && (!optimize || grad || (rest.dtype ?? 'float32') !== 'float32')) {
    throw refuse('quantize: it is a pass of the optimiser on float32, so leave out optimize, grad and dtype.');
  }
  const wanted = devices ?? [device ?? 'auto'];
  if (rest.quantize && !wanted.every((each) => /^(auto|cpu(:0)?)$/.test(each))) {
    throw new TorchError(
      'ERR_TORCH_DEVICE',
      "options.quantize: it is for the CPU only. On a GPU, use dtype: 'float16'.",
    );
  }
  return { ...rest, devices: rest.quantize ? wanted.map(() => 'cpu') : wanted, optimize, grad, concurrency };
}

/** @internal */
export function readSource(source: unknown): ModelSource {
  if (types.isAnyArrayBuffer(source)) return source.byteLength === 0 ? new Uint8Array() : new Uint8Array(source);
  if (dtypeOfArray(source) === 'uint8') {
    const { buffer, byteOffset, length } = source as Uint8Array;
    return length === 0 ? new Uint8Array() : new Uint8Array(buffer, byteOffset, length);
  }
  const location = source instanceof URL ? source.href : source;
  if (typeof location !== 'string' || location === '') {
    throw argumentError('source', 'a path, a file: URL, a Uint8Array or an ArrayBuffer', source);
  }
  if (!(source instanceof URL) && !/^(file|https?):\/\//.test(location)) return resolve(location);
  try {
    return fileURLToPath(location);
  } catch {
    throw argumentError('source', 'a file: URL', location, 'Download the model first, and pass its path or its bytes.');
  }
}
