// The examples that `export` stores in a file, with the answers that the eager model gave in Python.
// python/exporter/examples.py writes them, and docs/export-command.md describes the format.
import type { ChatMessage } from '../generate/index.js';
import type { Model } from '../model/model.js';
import { TorchError } from '../support/errors.js';
import { isPlainObject } from '../support/objects.js';
import { messageOf } from '../support/text.js';
import { DTYPE_INFO, type DType } from '../values/tensor/dtypes.js';
import { Tensor } from '../values/tensor/tensor.js';
import type { GenerationCheck } from './generations.js';
import type { Precision } from './precision.js';
import type { TaskCheck } from './tasks.js';

const FILE = 'libtorch-node-examples.json';
const VERSION = 1;

export interface ExampleCall {
  method: string;
  request: unknown[] | Record<string, unknown>;
  result: unknown;
}

export interface Examples {
  /** Of the model that gave the answers. */
  dtype: Precision;
  /** The model draws random numbers, so only the form of its answers can be compared. */
  varies?: boolean;
  /** For a model with state, these are one stream of calls. */
  calls: ExampleCall[];
  texts: { text: string | ChatMessage[]; pair?: string; ids: number[]; decoded?: string | null }[];
  generations: GenerationCheck[];
  tasks: TaskCheck[];
}

const bytesOf = (base64: string) => new Uint8Array(Buffer.from(base64, 'base64'));

/** An object whose one key is such a tag stands for a value that JSON lacks. */
const TAGS = new Map<string, (content: never) => unknown>([
  [
    '$tensor',
    ([dtype, shape, bytes]: [DType, number[], string]) =>
      new Tensor(dtype, shape, new DTYPE_INFO[dtype].Data(bytesOf(bytes).buffer)),
  ],
  ['$bytes', (bytes: string) => Buffer.from(bytes, 'base64')],
  ['$int', (digits: string) => BigInt(digits)],
  ['$float', (name: string) => Number(name)],
  ['$complex', ([re, im]: number[]) => ({ re, im })],
  ['$dict', (entries: [unknown, unknown][]) => new Map(entries)],
]);

function revive(_: string, value: unknown): unknown {
  const [tag = '', content] = (isPlainObject(value) && Object.entries(value)[0]) || [];
  return TAGS.get(tag)?.(content as never) ?? value;
}

export function parseExamples(json: string): Examples {
  const { version, ...examples } = JSON.parse(json, revive);
  if (version !== VERSION)
    throw new Error(`It is of version ${version}, and this libtorch-node reads version ${VERSION}.`);
  const lacking = ['calls', 'texts', 'generations', 'tasks'].find((list) => !Array.isArray(examples[list]));
  if (lacking) throw new Error(`It has no list of ${lacking}.`);
  return examples;
}

/** Undefined for a file that has none. */
export function storedExamples(model: Pick<Model, 'extraFiles'>): Examples | undefined {
  const contents = model.extraFiles[FILE];
  try {
    return contents && parseExamples(contents.toString());
  } catch (cause) {
    const fix = 'Export the model again with this version of libtorch-node.';
    const message = `The model's ${FILE} cannot be read. ${messageOf(cause).replace(/\.?$/, '.')} ${fix}`;
    throw new TorchError('ERR_TORCH_MODEL_FILE', message, { cause });
  }
}
