// Makes up a request for `bench`, from the dtypes and shapes that the model file stores.
import type { Method } from '../index.js';
import { TorchError } from '../support/errors.js';
import type { Request } from '../values/check/arguments.js';
import { tensor } from '../values/input/create-tensor.js';
import { DTYPE_INFO, elementCount } from '../values/tensor/dtypes.js';
import { exampleOf, TensorSpec } from './example.js';

/** Names of integer inputs that say how other inputs are divided. Zeros in them would leave the model no work. */
const DIVIDES_OTHERS = /offset|length|(^|_)lens?($|_)|indptr|splits|cu_seq/i;
/** Names of masks in which 1 marks a real token. In a padding mask, 1 marks a token to ignore. */
const KEEPS_TOKENS = /^(?!.*pad).*mask/i;

type Named = Readonly<Record<string, unknown>>;

class RandomInputs {
  /** The inputs for which no valid value is known. */
  readonly unknown: string[] = [];

  named(values: Named): Named {
    return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, this.#value(value, name, values)]));
  }

  #value(value: unknown, name: string, siblings: Named): unknown {
    if (value instanceof TensorSpec) {
      const data = Array.from({ length: elementCount(value.shape) }, this.#elements(value, name, siblings));
      return tensor(data, value.shape, value.dtype);
    }
    if (Array.isArray(value)) return value.map((item) => this.#value(item, name, {}));
    return typeof value === 'object' && value !== null ? this.named(value as Named) : value;
  }

  /** Masks are ones, floats are random, and offsets are even. Other integers are 0, which is always a valid index. */
  #elements({ dtype, shape }: TensorSpec, name: string, siblings: Named): (_: unknown, index: number) => number {
    if (KEEPS_TOKENS.test(name)) return () => 1;
    if (DTYPE_INFO[dtype].category === 'float') return Math.random;
    const values = name.endsWith('__offsets') && siblings[name.replace(/offsets$/, 'values')];
    if (values instanceof TensorSpec && elementCount(shape) > 1) {
      return (_, index) => Math.floor((index * (values.shape[0] ?? 0)) / (elementCount(shape) - 1));
    }
    if (DIVIDES_OTHERS.test(name)) this.unknown.push(name);
    return () => 0;
  }
}

/** Throws an error that asks for an input file if a made-up request might be invalid. */
export function madeUpRequest(method: Method): Request {
  const { args, guesses } = exampleOf(method);
  const inputs = new RandomInputs();
  const { parameters } = method.signature;
  const request = inputs.named(Object.fromEntries(args.map((value, index) => [parameters[index]?.name, value])));
  const unknown = [...guesses, ...inputs.unknown];
  if (unknown.length === 0) return Object.values(request);
  const orDeclare = guesses.length > 0 ? ", or declare each tensor, as in --tensor 'x=float32[1,3]'" : '';
  throw new TorchError(
    'ERR_TORCH_ARGUMENT',
    `The file does not say what to pass for ${unknown.join(', ')}. Give an input file after the model${orDeclare}.`,
  );
}
