// The task that the codec's worker threads run: reading or writing large JSON, or reading a large form.
import { move, type Piscina, transferableSymbol, valueSymbol } from 'piscina';
import { detailsOf, type FailureKind, toProtocolError } from '../protocol/errors.js';
import type { RequestLimits } from '../protocol/limits.js';
import { compact, type InferResponse } from '../protocol/messages.js';
import { decodeRequest } from './decode-request.js';
import { encodeResponse, type ResponseOptions } from './encode-response.js';
import { type FieldsSource, readBodyFields } from './read-fields.js';

export type CodecTask =
  | { readonly body: Uint8Array; readonly jsonLength: number | undefined; readonly limits: RequestLimits }
  | { readonly options: ResponseOptions; readonly response: InferResponse }
  | FieldsSource;

/** A failure is returned and not thrown, because an error loses its class and `kind` on the way between threads. */
export type CodecResult =
  { readonly value: unknown } | { readonly kind: FailureKind; readonly message: string; readonly details: string };

/** Returns the value, and the buffers in it that can be transferred without a copy. */
async function work(task: CodecTask): Promise<[unknown, ArrayBufferLike[]]> {
  if ('formType' in task) {
    const fields = await readBodyFields(task);
    return [fields, Object.values(fields).flatMap((value) => (value instanceof Uint8Array ? value.buffer : []))];
  }
  if ('response' in task) {
    const { json, blocks } = encodeResponse(task.options, task.response);
    const bytes = new TextEncoder().encode(json as string);
    return [{ json: bytes, blocks }, [bytes.buffer]];
  }
  const { buffer, byteOffset, length } = task.body;
  const request = decodeRequest(Buffer.from(buffer, byteOffset, length), task.jsonLength, task.limits);
  const inputs = request.inputs.map(compact);
  const buffers = inputs.flatMap(({ datatype, data }) => (datatype === 'BYTES' ? [] : data.buffer));
  return [{ ...request, inputs }, [...new Set(buffers)]];
}

export default async function runTask(task: CodecTask): Promise<CodecResult | ReturnType<typeof Piscina.move>> {
  try {
    const [value, buffers] = await work(task);
    return move({ [valueSymbol]: { value } satisfies CodecResult, [transferableSymbol]: buffers });
  } catch (thrown) {
    const { kind, message } = toProtocolError(thrown);
    return { kind, message, details: detailsOf(thrown) };
  }
}
