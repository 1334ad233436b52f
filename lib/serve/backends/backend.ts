// What a kind of model implements, and what it may ask of the server.
import type { Context } from '@opentelemetry/api';
import type { BatcherStats } from '../../batching/settings/stats.js';
import type { Finding } from '../../examples/differences.js';
import type { InputRules, OutputRules } from '../binding/configured-tensors.js';
import type { VersionSource } from '../config/versions.js';
import type { InferRequest, InferResponse, NamedTensor, TensorMetadata } from '../protocol/messages.js';

/** The context of a request. A pipeline passes it on to the requests that it makes of other models. */
export interface Scope {
  readonly signal: AbortSignal;
  /** How many pipelines the request has passed through. */
  readonly depth: number;
  /** The parent for the tracing spans of a pipeline's steps. */
  readonly trace: Context | undefined;
  /** A warm-up or a smoke test, which leaves no state behind and is not counted in the metrics. */
  readonly isWarmup: boolean;
  /** Called once the request, or a step of its pipeline, has changed a model's or a sequence's state. */
  readonly onStateChange?: (() => void) | undefined;
  /** Set if the response is streamed. A back end may send parts through this, and then resolves to the last part. */
  readonly sendPart?: ((part: InferResponse['outputs']) => void) | undefined;
}

/** What a model does with raw text, pictures or sound. */
export type TaskName = 'generate' | 'embed' | 'rerank' | 'classify' | 'tag' | 'detect' | 'transcribe';

/** The state that a module keeps for one sequence. */
export interface Session {
  run(request: InferRequest, scope: Scope): Promise<NamedTensor[]>;
  close(): void;
}

/** Runs the requests of one version. `ServedVersion` adds sequences, classification and statistics. */
export interface Backend {
  readonly platform: string;
  readonly inputs: readonly TensorMetadata[];
  readonly outputs: readonly TensorMetadata[];
  /** Set for a file whose manifest says what it is for. */
  readonly task?: TaskName | undefined;
  /** What the task takes in place of `inputs`. Metadata leaves these out, since clients send all that it lists. */
  readonly rawInputs?: readonly TensorMetadata[];
  /** The device of each copy that is loaded. */
  readonly devices: readonly string[];
  /** Whether calls write the model's state. All calls outside a `Session` share one state. */
  readonly stateful: boolean;
  /** Whether the back end uses request parameters beyond those that the protocol defines. */
  readonly readsParameters: boolean;
  /** The class names that the model's file holds, if any. */
  readonly labels?: readonly string[] | undefined;
  readonly isFull: boolean;
  /** Set while a model that this one calls cannot answer. */
  readonly dependencyProblem?: string | undefined;
  /** Total time spent converting inputs to arguments, and results to outputs. */
  readonly conversionMs?: { readonly input: number; readonly output: number } | undefined;
  /** Queues the request before returning. Rejects as soon as the scope's signal aborts. */
  run(request: InferRequest, scope: Scope): Promise<NamedTensor[]>;
  /** Runs the example input that the model's file stores. */
  warmUp?(signal: AbortSignal): Promise<void>;
  /** Runs the examples that the model's file stores. Resolves to undefined if it has none. */
  compareWithPython?(): Promise<Finding[] | undefined>;
  openSession?(): Session;
  /** Resolves when the running calls have ended, including those whose requests were aborted. */
  whenIdle?(): Promise<void>;
  /** Kills the calls that `whenIdle` is waiting for, if the back end can. */
  interrupt?(): void;
  stats(): BatcherStats;
  /** Resolves when the accepted requests are answered. */
  close(): Promise<void>;
}

/** Another model of the server. */
export interface Peer {
  readonly inputs: readonly TensorMetadata[];
  readonly outputs: readonly TensorMetadata[];
  readonly source: VersionSource;
  readonly readsParameters: boolean;
  /** Why the model cannot answer now, if it cannot. */
  readonly problem: string | undefined;
}

export interface Peers {
  /** Throws if the model or version is not being served. */
  find(name: string, version: string | undefined): Peer;
  infer(
    name: string,
    version: string | undefined,
    request: InferRequest,
    scope: Scope,
  ): Promise<readonly NamedTensor[]>;
}

/** What a back end is opened with. */
export interface BackendContext {
  readonly source: VersionSource;
  /** The inputs and outputs include the control inputs and state that the server adds for a sequence. */
  readonly inputs: InputRules;
  readonly outputs: OutputRules;
  readonly maxQueueSize: number;
  readonly peers: Peers;
  /** Writes a line about this version to the log. */
  note(text: string): void;
}
