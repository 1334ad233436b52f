// What passes between the server and the thread that runs a JavaScript step.
import type { FailureKind } from '../../protocol/errors.js';
import type { NamedTensor, TensorMetadata } from '../../protocol/messages.js';

export interface StepSetup {
  readonly file: string;
  readonly outputs: readonly TensorMetadata[];
}

export interface Failure {
  readonly kind: FailureKind;
  readonly message: string;
  /** For the log. */
  readonly details?: string | undefined;
}

/** A tensor that a step produced. If it was a flat list, the server may reshape it to fit the config. */
export type StepTensor = NamedTensor & { readonly isList: boolean };

export type Outcome<T> = { readonly value: T } | { readonly failure: Failure };

/** `call` is the id of a request to the step. `question` is the id of a query that the step sends meanwhile. */
export type ToStep =
  | {
      readonly type: 'run';
      readonly call: number;
      readonly inputs: readonly NamedTensor[];
      readonly parameters: Readonly<Record<string, unknown>>;
      readonly warmup: boolean;
    }
  | { readonly type: 'abort'; readonly call: number }
  | { readonly type: 'ping'; readonly call: number }
  | { readonly type: 'answer'; readonly question: number; readonly outcome: Outcome<unknown> };

export type Question =
  | { readonly asks: 'inputs'; readonly model: string }
  | { readonly asks: 'infer'; readonly model: string; readonly inputs: readonly StepTensor[] };

export type FromStep =
  | { readonly type: 'done'; readonly call: number; readonly outcome: Outcome<StepTensor[]> }
  | ({ readonly type: 'question'; readonly call: number; readonly question: number } & Question);

/** The id of the call that completes when the step's module has been imported. */
export const IMPORT_CALL = 0;
