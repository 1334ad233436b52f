// Each of OpenAI's routes becomes an ordinary inference request, so it has the limits and the metrics of the others.
import type { TaskName } from '../backends/backend.js';
import { type InferRequest, type InferResponse, type NamedTensor, requestOf, type Text } from '../protocol/messages.js';
import type { Fields } from '../protocol/read-request.js';

export interface Content {
  readonly type: string;
  readonly body: string;
}

/** Gives the data of the server-sent events for one part of a response. */
export type EventWriter = (part: InferResponse, isLast: boolean) => string[];

export type Translation = { readonly request: InferRequest } & (
  | { content(response: InferResponse): Content | Promise<Content> }
  | { readonly events: EventWriter }
);

export interface Endpoint {
  /** What the model must be for. */
  readonly task: TaskName;
  /** Whether the body is multipart form data, and not JSON. */
  readonly takesForm?: true;
  translate(fields: Fields): Translation;
}

export const jsonContent = (value: unknown): Content => ({ type: 'application/json', body: JSON.stringify(value) });

export function detailedRequest(inputs: Record<string, readonly Text[]>, parameters: Fields): InferRequest {
  const tensors = Object.entries(inputs).map(
    ([name, data]): NamedTensor => ({ name, datatype: 'BYTES', shape: [data.length], data }),
  );
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined);
  return { ...requestOf(tensors, [], { parameters: Object.fromEntries(given) }), isDetailed: true };
}

export const outputOf = ({ outputs }: InferResponse, name: string) => outputs.find((each) => each.name === name);

export const textsOf = (response: InferResponse, name: string) =>
  (outputOf(response, name)?.data ?? []) as readonly string[];

export const numbersOf = (response: InferResponse, name: string): number[] =>
  Array.from<unknown, number>(outputOf(response, name)?.data ?? [], Number);

export const promptTokensOf = (response: InferResponse): number => numbersOf(response, 'prompt_tokens')[0] ?? 0;
