// Triton's generate extension: a request and its answer as flat JSON objects, for any model.
import type { RequestLimits } from '../protocol/limits.js';
import type { InferRequest, InferResponse, TensorMetadata } from '../protocol/messages.js';
import { type Fields, parametersOf, readParameters } from '../protocol/read-request.js';
import { requestFromDocument } from './decode-request.js';
import { jsonElements } from './encode-response.js';

export const EVENT_HEADERS = {
  'Content-Type': 'text/event-stream; charset=utf-8',
  'Cache-Control': 'no-cache',
  // Without this header, nginx buffers the events.
  'X-Accel-Buffering': 'no',
};

/** JSON has no raw line breaks, so a model's text cannot end the event. */
export const eventOf = (json: string): string => `data: ${json}\n\n`;

/** The shape of nested arrays, padded with leading axes of size 1 up to `rank`. */
function shapeOf(value: unknown, rank: number): number[] {
  const sizes: number[] = [];
  for (let level = value; Array.isArray(level); level = level[0]) sizes.push(level.length);
  return [...Array<number>(Math.max(rank - sizes.length, 0)).fill(1), ...sizes];
}

/** A field that names an input, at the top or under "parameters", is that input. Any other is a parameter. */
export function readGenerateRequest(
  document: Fields,
  known: readonly TensorMetadata[],
  limits: RequestLimits,
): InferRequest {
  const { id, parameters: _, ...top } = document;
  const fields = new Map(Object.entries({ ...parametersOf(document), ...top }));
  const inputs = known.flatMap(({ name, datatype, shape }) => {
    const data = fields.get(name) ?? undefined;
    fields.delete(name);
    return data === undefined ? [] : [{ name, datatype, shape: shapeOf(data, shape.length), data }];
  });
  // These parameters may nest, as a list of stop texts or the messages of a chat do.
  return { ...requestFromDocument({ id, inputs }, limits), ...readParameters(Object.fromEntries(fields), true) };
}

export function generateJson({ id }: InferRequest, { modelName, modelVersion, outputs }: InferResponse): string {
  const head = JSON.stringify({ id, model_name: modelName, model_version: modelVersion }).slice(0, -1);
  const fields = outputs.map((output) => {
    // As in Triton, a single element is written without brackets. Token ids are always a list.
    const isSingle = output.data.length === 1 && output.name !== 'output_ids';
    return `,${JSON.stringify(output.name)}:${isSingle ? jsonElements(output) : `[${jsonElements(output)}]`}`;
  });
  return `${head}${fields.join('')}}`;
}
