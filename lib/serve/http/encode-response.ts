import { elementReader } from '../../values/tensor/elements.js';
import { elementsText } from '../../values/tensor/json.js';
import { blockOf } from '../protocol/contents.js';
import { invalid, quote } from '../protocol/errors.js';
import { MAX_JSON_ELEMENTS } from '../protocol/limits.js';
import { DTYPE_OF, type InferRequest, type InferResponse, type NamedTensor } from '../protocol/messages.js';

export interface EncodedResponse {
  readonly json: string | Uint8Array;
  /** The blocks that follow the JSON. Undefined where no output is binary. */
  readonly blocks: Uint8Array[] | undefined;
}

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

/** A tensor's elements as JSON, without brackets. INT64 is exact, and NaN and the infinities are bare words. */
export function jsonElements({ name, datatype, data }: NamedTensor): string {
  if (datatype === 'BYTES') {
    if (data.every((text) => typeof text === 'string')) return JSON.stringify(data).slice(1, -1);
    throw invalid(`Output ${quote(name)} is not UTF-8, so JSON cannot carry it. Ask for it with binary_data.`);
  }
  const read = elementReader(DTYPE_OF[datatype], data);
  return [...elementsText(read, 0, data.length, 'python')].join('');
}
