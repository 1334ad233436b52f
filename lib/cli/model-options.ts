import { type Command, InvalidArgumentError } from 'commander';
import { type LoadOptions, load, type Method, type Model } from '../index.js';
import type { TensorDeclaration } from '../values/input/tensor-facts.js';
import { DTYPES, isDType } from '../values/tensor/dtypes.js';

export type Declarations = Record<string, TensorDeclaration>;

export interface ModelFlags {
  method?: string;
  tensor?: Declarations;
  opLibrary?: string[];
  device?: string;
  dtype?: LoadOptions['dtype'];
  quantize?: LoadOptions['quantize'];
  cudaGraphs?: boolean;
  optimize?: boolean;
  grad?: boolean;
}

export function parseCount(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number of 1 or more.');
}

export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function parseDeclaration(text: string, earlier: Declarations = {}): Declarations {
  const [, path, dtype, sizes] = /^(.+)=\s*(\w+)\s*(?:\[([-\d,\s]*)\])?$/s.exec(text) ?? [];
  if (path === undefined || !isDType(dtype)) {
    throw new InvalidArgumentError(`Write it as in ids=int64 or 'x=float32[-1,3]', with one of ${DTYPES.join(', ')}.`);
  }
  const shape = sizes === undefined ? {} : { shape: sizes.match(/[^\s,]+/g)?.map(Number) ?? [] };
  return { ...earlier, [path]: { dtype, ...shape } };
}

export function addOpLibraryOption(command: Command): Command {
  return command.option('--op-library <file>', 'a custom operator library to load first; may be repeated', repeated);
}

/** The options of the commands that call one method of a model. */
export function addModelOptions(command: Command): Command {
  return addLoadOptions(command)
    .option('--method <name>', 'the method to call, such as encode or model.inference', 'forward')
    .option('--tensor <path=dtype[shape]>', "declare a tensor, as in ids=int64 or 'x=float32[-1,3]'", parseDeclaration);
}

export function addLoadOptions(command: Command): Command {
  return addOpLibraryOption(command)
    .option('--device <device>', 'auto, cpu, cuda or cuda:N; several with commas', 'auto')
    .option('--cuda-graphs', 'replay captured graphs for shapes that recur')
    .option('--quantize <format>', 'int8 or int4: round the weights as they are loaded, on the CPU')
    .option('--dtype <dtype>', 'cast the model to float16, bfloat16 or float32')
    .option('--no-optimize', "give Python's results bit for bit")
    .option('--grad', 'for a model that differentiates inside its method');
}

/** Loads a model, and disposes of it when `use` has finished. */
export async function withModel<T>(file: string, options: LoadOptions, use: (model: Model) => Promise<T>): Promise<T> {
  const model = await load(file, options);
  try {
    return await use(model);
  } finally {
    await model.dispose();
  }
}

/** The options for commands that read a model without running it. */
export function readingOptions({ opLibrary }: ModelFlags): LoadOptions {
  return { device: 'cpu', optimize: false, opLibraries: opLibrary };
}

export function loadOptionsOf(flags: ModelFlags & LoadOptions): LoadOptions {
  const { opLibrary, device, dtype, optimize, grad, concurrency, quantize, cudaGraphs } = flags;
  const placement = device?.includes(',') ? { devices: device.split(',') } : { device };
  return { ...placement, quantize, cudaGraphs, dtype, optimize, grad, concurrency, opLibraries: opLibrary };
}

export function withMethod<T>(file: string, flags: ModelFlags & LoadOptions, use: (method: Method) => Promise<T>) {
  const { method = 'forward', tensor } = flags;
  return withModel(file, loadOptionsOf(flags), (model) => use(model.method(method, { tensors: tensor })));
}
