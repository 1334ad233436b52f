// What a kind of model implements, and what it may ask of the server.
import type { Context } from '@opentelemetry/api';
import type { BatcherStats } from '../../batching/settings/stats.js';
import type { InputRules, OutputRules } from '../binding/configured-tensors.js';
import type { VersionSource } from '../config/versions.js';
import type { InferRequest, InferResponse, NamedTensor, TensorMetadata } from '../protocol/messages.js';

/** What goes with a request, and on to the requests that a pipeline makes for it. */
export interface Scope {
  readonly signal: AbortSignal;
  /** How many pipelines lie around the request. */
  readonly depth: number;
  /** The parent of the spans of those requests. */
  readonly trace: Context | undefined;
  /** A warm-up or a trial: it leaves no state and is not counted. */
  readonly isRehearsal: boolean;
  /** Set where the client takes its answer in parts. A back end that uses it resolves to the last part. */
  readonly sendPart?: ((part: InferResponse['outputs']) => void) | undefined;
}

/** The state that a module keeps for one sequence. */
export interface Session {
  run(request: InferRequest, scope: Scope): Promise<NamedTensor[]>;
  close(): void;
}

/** Runs the requests of one version. Sequences, labels, deadlines and counting are done around it. */
export interface Backend {
  readonly platform: string;
  readonly inputs: readonly TensorMetadata[];
  readonly outputs: readonly TensorMetadata[];
  /** The device of each copy that is loaded. */
  readonly devices: readonly string[];
  /** Its calls write state, which they share unless they are steps of sequences. */
  readonly stateful: boolean;
  /** It does something with parameters other than the protocol's own. */
  readonly readsParameters: boolean;
  /** The names of its classes, where its file holds them. */
  readonly labels?: readonly string[] | undefined;
  readonly isFull: boolean;
  /** Why it cannot answer now, where another model is the cause. */
  readonly obstacle?: string | undefined;
  /** Time in turning inputs into arguments, and results into outputs. */
  readonly conversionMs?: { readonly input: number; readonly output: number };
  /** The request is accepted when this returns. It rejects as soon as the scope's signal aborts. */
  run(request: InferRequest, scope: Scope): Promise<NamedTensor[]>;
  /** Runs what the file itself offers as a sample. */
  warmUp?(signal: AbortSignal): Promise<void>;
  openSession?(): Session;
  /** Resolves when the calls that are running have ended, those that nobody waits for included. */
  whenFree?(): Promise<void>;
  /** Ends such calls by force, where that is possible. */
  interrupt?(): void;
  stats(): BatcherStats[];
  /** Resolves when the accepted requests are answered. */
  close(): Promise<void>;
}

/** Another model of the server. */
export interface Peer {
  readonly inputs: readonly TensorMetadata[];
  readonly outputs: readonly TensorMetadata[];
  readonly source: VersionSource;
  readonly readsParameters: boolean;
  /** Why it cannot answer now. */
  readonly problem: string | undefined;
}

export interface Peers {
  /** Throws for one that is not being served. */
  find(name: string, version: string | undefined): Peer;
  infer(
    name: string,
    version: string | undefined,
    request: InferRequest,
    scope: Scope,
  ): Promise<readonly NamedTensor[]>;
}

/** What a back end is opened with. */
export interface Blueprint {
  readonly source: VersionSource;
  /** They include a sequence's control inputs and state. */
  readonly inputs: InputRules;
  readonly outputs: OutputRules;
  readonly maxQueueSize: number;
  readonly peers: Peers;
  /** Writes a line about this version to the log. */
  note(text: string): void;
}
