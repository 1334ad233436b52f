import { elementReader } from '../../values/tensor/elements.js';
import { blockOf } from '../protocol/contents.js';
import { invalid, quote } from '../protocol/errors.js';
import { MAX_JSON_ELEMENTS } from '../protocol/limits.js';
import { DTYPE_OF, type InferRequest, type InferResponse, type NamedTensor } from '../protocol/messages.js';

export interface EncodedResponse {
  readonly json: string | Uint8Array;
  /** The blocks that follow the JSON. Undefined where no output is binary. */
  readonly blocks: Uint8Array[] | undefined;
}

/** Elements are joined in runs, so that a large output never has a string alive for each. */
const RUN_LENGTH = 4096;

/** The fields of a request that decide how its response is encoded. */
export type ResponseOptions = Pick<InferRequest, 'id' | 'outputs' | 'binaryOutput'>;

export function isBinary({ outputs, binaryOutput }: ResponseOptions, name: string): boolean {
  return outputs.find((each) => each.name === name)?.binary ?? binaryOutput;
}

export function encodeResponse(request: ResponseOptions, response: InferResponse): EncodedResponse {
  let blocks: Uint8Array[] | undefined;
  let written = 0;
  const outputs = response.outputs.map((output) => {
    const head = `{"name":${JSON.stringify(output.name)},"datatype":"${output.datatype}","shape":[${output.shape}]`;
    if (!isBinary(request, output.name)) {
      written += output.data.length;
      if (written <= MAX_JSON_ELEMENTS) return `${head},"data":[${jsonElements(output)}]}`;
      throw invalid(`Output ${quote(output.name)} is too large for JSON. Ask for it with binary_data.`);
    }
    const block = blockOf(output);
    blocks ??= [];
    blocks.push(block);
    return `${head},"parameters":{"binary_data_size":${block.length}}}`;
  });
  const id = request.id === undefined ? '' : `"id":${JSON.stringify(request.id)},`;
  const model = `"model_name":${JSON.stringify(response.modelName)},"model_version":"${response.modelVersion}"`;
  return { json: `{${id}${model},"outputs":[${outputs.join(',')}]}`, blocks };
}

/** Written by hand, since JSON.stringify refuses bigints, and turns NaN and the infinities into null. */
export function jsonElements({ name, datatype, data }: NamedTensor): string {
  if (datatype === 'BYTES') {
    if (data.every((text) => typeof text === 'string')) return JSON.stringify(data).slice(1, -1);
    throw invalid(`Output ${quote(name)} is not UTF-8, so JSON cannot carry it. Ask for it with binary_data.`);
  }
  const read = elementReader(DTYPE_OF[datatype], data);
  const runs: string[] = [];
  for (let start = 0; start < data.length; start += RUN_LENGTH) {
    const elements: string[] = [];
    for (let index = start; index < Math.min(start + RUN_LENGTH, data.length); index++) {
      const element = read(index);
      elements.push(Object.is(element, -0) ? '-0.0' : `${element}`);
    }
    runs.push(elements.join(','));
  }
  return runs.join(',');
}
