import type { Method, Signature } from '../../index.js';
import { say } from '../../install/progress.js';
import { matchFactsOf } from '../../model/method-facts.js';
import { TorchError } from '../../support/errors.js';
import type { Request } from '../../values/check/arguments.js';
import { tensor } from '../../values/input/create-tensor.js';
import { tensorFrom } from '../../values/input/tensor-facts.js';
import { DTYPE_INFO } from '../../values/tensor/dtypes.js';
import type { Tensor } from '../../values/tensor/tensor.js';
import { type InputLine, openInput } from './input.js';
import { isRequestList, requestFromJson } from './json-values.js';

/** Where a request stands in a JSON input. `item` counts from 1 through an array of requests. */
export interface Place {
  line?: number;
  item?: number;
}

/** A request, or why that part of the input is none. */
export type Call = Place & ({ request: Request } | { error: TorchError });

/** NumPy's default is float64, which few models take: floats become the floats that the model is known to take. */
function asArgument(array: Tensor, index: number, method: Method): Tensor {
  const name = method.signature.parameters[index]?.name ?? '';
  const { dtype = array.dtype } = tensorFrom(matchFactsOf(method).step(name)?.values);
  const areFloats = [dtype, array.dtype].every((each) => DTYPE_INFO[each].category === 'float');
  if (dtype === array.dtype || !areFloats || array.dtype === 'float16') return array;
  return tensor(array.data, array.shape, dtype);
}

function callsIn(entry: InputLine, signature: Signature): Call[] {
  if ('error' in entry) return [entry];
  const { line, value } = entry;
  if (!isRequestList(value, signature)) return [{ line, request: requestFromJson(value, signature) }];
  return value.map((each, index) => ({ line, item: index + 1, request: requestFromJson(each, signature) }));
}

/** The requests of one JSON input, or the one request that .npy files make together. */
export async function* readCalls(paths: string[], method: Method): AsyncGenerator<Call, void> {
  const arrays: Tensor[] = [];
  for (const path of paths.length > 0 ? paths : ['-']) {
    if (path === '-' && process.stdin.isTTY) say('Type one JSON request on each line, and Ctrl-D to end');
    const input = await openInput(path);
    if ('array' in input) {
      arrays.push(asArgument(input.array, arrays.length, method));
    } else if (paths.length > 1) {
      const message = `${input.name} is not an .npy file. Give one JSON input, or one .npy for each argument.`;
      throw new TorchError('ERR_TORCH_ARGUMENT', message);
    } else {
      for await (const entry of input.entries) yield* callsIn(entry, method.signature);
      return;
    }
  }
  yield { request: arrays };
}
