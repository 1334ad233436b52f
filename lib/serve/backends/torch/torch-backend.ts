import type { Batcher } from '../../../batching/batcher.js';
import type { BatcherOptions } from '../../../batching/settings/options.js';
import { Method } from '../../../model/method.js';
import { outlineFacts } from '../../../model/method-facts.js';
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
import { closeInstances, type Instance, leastBusy, platformOf } from './instances.js';

interface BatchedInstance extends Instance {
  readonly batcher: Batcher;
}

function batcherOptions(
  { source: { config, configText, source }, maxQueueSize }: BackendContext,
  method: Method,
): BatcherOptions {
  const { dynamic_batching: merging, sequence_batching: sequences, max_batch_size } = config;
  const maxBatchSize = merging ? max_batch_size : sequences ? Math.max(max_batch_size, 1) : 1;
  const delay = (merging ?? sequences?.oldest ?? sequences?.direct)?.max_queue_delay_microseconds ?? 0;
  // A compiled package cannot run in lockstep, and `dynamic_batching` is its author's word that it may be joined.
  const joins = merging && configText !== undefined && !Method.invokerOf(method).hasGraph;
  return {
    ...(maxBatchSize > 0 && { maxBatchSize }),
    ...(joins && { verify: 'results' }),
    maxDelayMs: delay / 1000,
    ...source.origin.batch,
    maxQueueSize,
  };
}

/** A TorchScript file, an exported program or a compiled package, behind a batcher on each device. */
export class TorchBackend implements Backend {
  readonly conversionMs = { input: 0, output: 0 };
  readonly readsParameters = false;
  readonly labels: readonly string[] | undefined;
  outputs: readonly TensorMetadata[];
  readonly #inputs: Inputs;
  readonly #outputs: Outputs;
  readonly #instances: readonly BatchedInstance[];

  constructor(
    private readonly context: BackendContext,
    instances: readonly Instance[],
  ) {
    const { inputs, outputs, note } = context;
    const { signature, facts, outline } = Method.invokerOf(instances[0]?.method);
    const known = [...outlineFacts(outline), ...facts];
    const names = new InputNames(signature, known);
    this.#inputs = inputs.listed.length > 0 ? new ConfiguredInputs(names, inputs, note) : new SignatureInputs(names);
    this.#outputs =
      outputs.listed.length > 0
        ? new ConfiguredOutputs(signature.returns, outputs)
        : new SignatureOutputs(signature.returns, known);
    this.outputs = this.#outputs.describe(undefined);
    this.labels = instances[0]?.model.manifest.get('labels');
    this.#instances = instances.map((each) => ({
      ...each,
      batcher: each.method.batcher(batcherOptions(context, each.method)),
    }));
  }

  get inputs(): readonly TensorMetadata[] {
    return this.#inputs.metadata;
  }

  get platform(): string {
    return platformOf(this.context, this.#instances);
  }

  get devices(): string[] {
    return this.#instances.map(({ model }) => model.device);
  }

  get stateful(): boolean {
    return this.#instances.some(({ method }) => method.stateful);
  }

  get isFull(): boolean {
    const limit = this.context.maxQueueSize;
    return this.#instances.every(({ pending, batcher }) => pending >= limit && batcher.stats().queued >= limit);
  }

  run(request: InferRequest, { signal, isWarmup }: Scope): Promise<NamedTensor[]> {
    if (isWarmup) return this.#runWarmup(request, signal);
    const instance = leastBusy(this.#instances);
    return this.#answer(request, instance, (args) =>
      instance.batcher.runWithin(args, signal, this.#queueTimeoutMs(request)),
    );
  }

  /** A sequence stays on one copy, where its state is. */
  openSession(): Session {
    const instance = leastBusy(this.#instances);
    const sequence = instance.model.sequence({ batcher: instance.batcher });
    const method = sequence.method(Method.invokerOf(instance.method).path);
    instance.pending++;
    return {
      run: (request, { signal }) => this.#answer(request, instance, (args) => method.run(args, { signal })),
      close() {
        instance.pending--;
        void sequence.dispose();
      },
    };
  }

  /** An exported or traced file keeps only the dtypes and shapes of its example, so a sound model may throw on it. */
  async warmUp(signal: AbortSignal): Promise<void> {
    const example = this.#instances[0]?.method.exampleRequest();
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

  async whenIdle(): Promise<void> {
    const free = async (instance: Instance) => {
      // New requests go to the other copies meanwhile.
      instance.pending += this.context.maxQueueSize;
      await instance.nextTurn();
      instance.pending -= this.context.maxQueueSize;
    };
    await Promise.all(this.#instances.map(free));
  }

  stats() {
    return this.#instances.map(({ batcher }) => batcher.stats());
  }

  async close(): Promise<void> {
    await Promise.all(this.#instances.map(({ batcher }) => batcher.close()));
    await closeInstances(this.#instances);
  }

  async #answer(request: InferRequest, instance: Instance, run: (args: unknown[]) => Promise<unknown>) {
    const start = performance.now();
    const call = this.#inputs.bind(request.inputs);
    this.conversionMs.input += performance.now() - start;
    let result: unknown;
    instance.pending++;
    try {
      result = await run(call.args);
    } catch (error) {
      throw this.#explain(error, call);
    } finally {
      instance.pending--;
    }
    const end = performance.now();
    const outputs = this.#outputs.extract(result, namesIn(request), call);
    this.conversionMs.output += performance.now() - end;
    return outputs;
  }

  /** Its result shows what the outputs are. */
  async #runWarmup(request: InferRequest, signal: AbortSignal): Promise<NamedTensor[]> {
    const call = this.#inputs.bind(request.inputs);
    const sample = await this.#runOnScratchState(call.args, signal);
    const outputs = this.#outputs.extract(sample, namesIn(request), call);
    if (this.outputs.some(({ parameters }) => parameters)) this.outputs = this.#outputs.describe(sample);
    return outputs;
  }

  async #runOnScratchState(args: unknown[], signal: AbortSignal): Promise<unknown> {
    let result: unknown;
    for (const { method } of this.#instances) {
      const invoker = Method.invokerOf(method);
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

  /** Words a failure by the client's own name for the input. */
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
