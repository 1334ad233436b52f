// The requests that `bench` and `profile` run.
import { storedExamples } from '../examples/stored.js';
import { Method } from '../model/method.js';
import { TorchError } from '../support/errors.js';
import type { Request } from '../values/check/arguments.js';
import { madeUpRequest } from './made-up.js';
import { readRequests } from './run/requests.js';

const MAX_REQUESTS = 1024;

export const SAMPLE_HELP =
  "requests, as for run (default: the file's examples, or made up from the dtypes and shapes that are known)";

/** The first requests of the inputs. Without inputs, the file's examples, or else one that is made up. */
export async function sampleRequests(inputs: string[], method: Method, isDeclared: boolean): Promise<Request[]> {
  const { model, path } = Method.invokerOf(method);
  if (inputs.length === 0) {
    const stored = isDeclared ? [] : (storedExamples(model)?.calls ?? []).filter((call) => call.method === path);
    return stored.length > 0 ? stored.map(({ request }) => request) : [madeUpRequest(method)];
  }
  const requests: Request[] = [];
  for await (const input of readRequests(inputs, method)) {
    if ('error' in input) throw new TorchError('ERR_TORCH_ARGUMENT', `line ${input.line}: ${input.error.message}`);
    if (requests.push(input.request) === MAX_REQUESTS) break;
  }
  if (requests.length === 0) throw new TorchError('ERR_TORCH_ARGUMENT', 'The input is empty.');
  return requests;
}
