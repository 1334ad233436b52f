import type { Batcher } from '../../../batching/batcher.js';
import type { BatcherOptions } from '../../../batching/settings/options.js';
import { Method } from '../../../model/method.js';
import { outlineFacts } from '../../../model/method-facts.js';
import type { Model } from '../../../model/model.js';
import { hasCode, TorchError } from '../../../support/errors.js';
import { MAX_TIMER_MS } from '../../../support/limits.js';
import { parsePath, startsWith } from '../../../values/schema/paths.js';
import { ConfiguredInputs } from '../../binding/configured-inputs.js';
import type { BoundCall, Inputs, Outputs } from '../../binding/contract.js';
import { InputNames } from '../../binding/input-names.js';
import { ConfiguredOutputs, SignatureOutputs } from '../../binding/outputs.js';
import { SignatureInputs } from '../../binding/signature-inputs.js';
import { badInput, invalid, withoutPaths } from '../../protocol/errors.js';
import type { InferRequest, NamedTensor, TensorMetadata } from '../../protocol/messages.js';
import type { Backend, BackendContext, Scope, Session } from '../backend.js';

export function batcherOptions(
  { source: { config, configText, source }, maxQueueSize }: BackendContext,
  method: Method,
): BatcherOptions {
  const { dynamic_batching: merging, sequence_batching: sequences, max_batch_size } = config;
  const maxBatchSize = merging ? max_batch_size : sequences ? Math.max(max_batch_size, 1) : 1;
  const delay = (merging ?? sequences?.oldest ?? sequences?.direct)?.max_queue_delay_microseconds ?? 0;
  // A compiled package cannot run in lockstep, and `dynamic_batching` is the config's permission to join its requests.
  const joins = merging && configText !== undefined && !Method.invokerOf(method).hasGraph;
  return {
    ...(maxBatchSize > 0 && { maxBatchSize }),
    ...(joins && { verify: 'results' }),
    maxDelayMs: delay / 1000,
    ...source.origin.batch,
    maxQueueSize,
  };
}

/** A TorchScript file, an exported program or a compiled package, behind one batcher for all its devices. */
export class TorchBackend implements Backend {
  readonly conversionMs = { input: 0, output: 0 };
  readonly readsParameters = false;
  readonly labels: readonly string[] | undefined;
  outputs: readonly TensorMetadata[];
  readonly #inputs: Inputs;
  readonly #outputs: Outputs;
  readonly devices: readonly string[];
  readonly #method: Method;
  readonly #batcher: Batcher;
  /** Requests that are queued or running. */
  #pending = 0;

  constructor(
    private readonly context: BackendContext,
    private readonly model: Model,
    readonly platform: string,
  ) {
    const { inputs, outputs, note } = context;
    const { method = 'forward', load } = context.source.source.origin;
    this.#method = model.method(method, { tensors: load?.tensors });
    const { signature, facts, outline } = Method.invokerOf(this.#method);
    const known = [...outlineFacts(outline), ...facts];
    const names = new InputNames(signature, known);
    this.#inputs = inputs.listed.length > 0 ? new ConfiguredInputs(names, inputs, note) : new SignatureInputs(names);
    this.#outputs =
      outputs.listed.length > 0
        ? new ConfiguredOutputs(signature.returns, outputs)
        : new SignatureOutputs(signature.returns, known);
    this.outputs = this.#outputs.describe(undefined);
    this.labels = model.manifest.get('labels');
    this.devices = model.devices;
    this.#batcher = this.#method.batcher(batcherOptions(context, this.#method));
  }

  get inputs(): readonly TensorMetadata[] {
    return this.#inputs.metadata;
  }

  get stateful(): boolean {
    return this.#method.stateful;
  }

  get isFull(): boolean {
    const limit = this.context.maxQueueSize;
    // The first test spares most requests the cost of `stats()`.
    return this.#pending >= limit && this.#batcher.stats().queued >= limit;
  }

  run(request: InferRequest, { signal, isWarmup }: Scope): Promise<NamedTensor[]> {
    if (isWarmup) return this.#runWarmup(request, signal);
    return this.#answer(request, (args) => this.#batcher.runWithin(args, signal, this.#queueTimeoutMs(request)));
  }

  openSession(): Session {
    const sequence = this.model.sequence({ batcher: this.#batcher });
    const method = sequence.method(Method.invokerOf(this.#method).path);
    return {
      run: (request, { signal }) => this.#answer(request, (args) => method.run(args, { signal })),
      close: () => void sequence.dispose(),
    };
  }

  /** A file stores only the dtypes and shapes of its example, so a working model may throw on the zeros used here. */
  async warmUp(signal: AbortSignal): Promise<void> {
    const example = this.#method.exampleRequest();
    if (!example) return;
    let sample: unknown;
    try {
      sample = await this.#runOnScratchState(example, signal);
    } catch (error) {
      if (hasCode(error, 'ERR_TORCH_EXECUTION') || hasCode(error, 'ERR_TORCH_ARGUMENT')) return;
      throw error;
    }
    this.#outputs.check(sample);
    this.outputs = this.#outputs.describe(sample);
  }

  whenIdle(): Promise<void> {
    return this.model.whenIdle();
  }

  stats() {
    return this.#batcher.stats();
  }

  async close(): Promise<void> {
    await this.#batcher.close();
    await this.model.dispose();
  }

  async #answer(request: InferRequest, run: (args: unknown[]) => Promise<unknown>) {
    const start = performance.now();
    const call = this.#inputs.bind(request.inputs);
    this.conversionMs.input += performance.now() - start;
    let result: unknown;
    this.#pending++;
    try {
      result = await run(call.args);
    } catch (error) {
      throw this.#explain(error, call);
    } finally {
      this.#pending--;
    }
    const end = performance.now();
    const outputs = this.#outputs.extract(result, namesIn(request), call);
    this.conversionMs.output += performance.now() - end;
    return outputs;
  }

  /** The result also fills in any output metadata that the file does not state. */
  async #runWarmup(request: InferRequest, signal: AbortSignal): Promise<NamedTensor[]> {
    const call = this.#inputs.bind(request.inputs);
    const sample = await this.#runOnScratchState(call.args, signal);
    const outputs = this.#outputs.extract(sample, namesIn(request), call);
    if (this.outputs.some(({ parameters }) => parameters)) this.outputs = this.#outputs.describe(sample);
    return outputs;
  }

  /** Runs on every copy, and leaves the model's state unchanged. */
  async #runOnScratchState(args: unknown[], signal: AbortSignal): Promise<unknown> {
    let result: unknown;
    for (const invoker of Method.invokerOf(this.#method).copies) {
      result = await invoker.run(invoker.check(args, 'run'), signal, { kind: 'warmUp' });
    }
    return result;
  }

  #queueTimeoutMs(request: InferRequest): number | undefined {
    const policy = this.context.source.config.dynamic_batching?.default_queue_policy;
    if (policy?.timeout_action !== 'REJECT') return undefined;
    const override = policy.allow_timeout_override ? request.timeoutMicroseconds : undefined;
    const microseconds = Math.min(override || Infinity, policy.default_timeout_microseconds || Infinity);
    return microseconds === Infinity ? undefined : Math.min(microseconds / 1000, MAX_TIMER_MS);
  }

  /** Attributes a failure to an input, under the name that the client used. */
  #explain(error: unknown, { inputs, places }: BoundCall): unknown {
    if (!(error instanceof TorchError)) return error;
    const likelyCause = error.code === 'ERR_TORCH_EXECUTION' && this.#inputs.likelyCause?.(inputs);
    if (likelyCause) return invalid(`${likelyCause} ${withoutPaths(error.message)}`);
    if (error.code !== 'ERR_TORCH_ARGUMENT') return error;
    const at = error.path === undefined ? [] : parsePath(error.path);
    const input = inputs[places.findIndex(({ steps }) => startsWith(at, steps))];
    return input ? badInput(input.name, error.message) : invalid(error.message);
  }
}

const namesIn = ({ outputs }: InferRequest) => outputs.map(({ name }) => name);
