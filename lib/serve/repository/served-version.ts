import { readFile } from 'node:fs/promises';
import { addon } from '../../bridge/addon.js';
import { Method } from '../../model/method.js';
import { outlineFacts } from '../../model/method-facts.js';
import { TorchError } from '../../support/errors.js';
import { MAX_TIMER_MS } from '../../support/limits.js';
import { messageOf } from '../../support/text.js';
import { parsePath, startsWith } from '../../values/schema/paths.js';
import { ConfiguredInputs } from '../binding/configured-inputs.js';
import type { Call, Inputs, Outputs } from '../binding/contract.js';
import { InputNames } from '../binding/input-names.js';
import { ConfiguredOutputs, SignatureOutputs } from '../binding/outputs.js';
import { SignatureInputs } from '../binding/signature-inputs.js';
import { classify } from '../protocol/classify.js';
import { badInput, invalid, ProtocolError, quote, withoutPaths } from '../protocol/errors.js';
import type { InferRequest, InferResponse, NamedTensor, TensorMetadata } from '../protocol/messages.js';
import { configError, configuredTensors, fileIn } from './config.js';
import { batcherOptions, closeInstances, type Instance, openInstances } from './instances.js';
import type { Servable } from './servable.js';
import type { VersionSource } from './sources.js';
import { Statistics } from './statistics.js';
import { warmupInputs } from './warmup.js';

/** One version of a model, loaded and warm. */
export class ServedVersion implements Servable {
  readonly name: string;
  readonly version: string;
  readonly statistics: Statistics;
  readonly #inputs: Inputs;
  readonly #outputs: Outputs;
  readonly #maxQueueSize: number;
  readonly #labels = new Map<string, string[]>();
  #outputMetadata: readonly TensorMetadata[] = [];

  static async open(source: VersionSource): Promise<ServedVersion> {
    const instances = await openInstances(source);
    try {
      const served = new ServedVersion(source, instances);
      await served.#readLabels();
      await served.#warmUp();
      return served;
    } catch (error) {
      await closeInstances(instances);
      throw error instanceof ProtocolError ? configError(error.message) : error;
    }
  }

  private constructor(
    readonly source: VersionSource,
    private readonly instances: readonly Instance[],
  ) {
    const { config } = source;
    this.name = source.source.name;
    this.version = source.version;
    this.statistics = new Statistics(instances);
    this.#maxQueueSize = batcherOptions(source).maxQueueSize;

    const { signature, facts, outline } = Method.invokerOf(instances[0]?.method);
    const known = [...outlineFacts(outline), ...facts];
    const names = new InputNames(signature, known);
    const [inputs, outputs] = [configuredTensors(config, 'input'), configuredTensors(config, 'output')];
    this.#inputs =
      inputs.length > 0 ? new ConfiguredInputs(names, inputs, config.max_batch_size) : new SignatureInputs(names);
    this.#outputs =
      outputs.length > 0
        ? new ConfiguredOutputs(signature.returns, outputs)
        : new SignatureOutputs(signature.returns, known);
  }

  get inputs(): readonly TensorMetadata[] {
    return this.#inputs.metadata;
  }

  get outputs(): readonly TensorMetadata[] {
    return this.#outputMetadata;
  }

  get platform(): string {
    return this.source.config.platform || (this.instances[0] as Instance).model.describe().format.platform;
  }

  get devices(): string[] {
    return this.instances.map(({ model }) => model.device);
  }

  get stateful(): boolean {
    return this.instances.some(({ model }) => model.stateful);
  }

  get lostDevice(): string | undefined {
    return addon()
      .lostDevices()
      .find((device) => this.devices.includes(device));
  }

  get isFull(): boolean {
    const limit = this.#maxQueueSize;
    return this.instances.every(({ pending, batcher }) => pending >= limit && batcher.stats().queued >= limit);
  }

  async infer(request: InferRequest, signal: AbortSignal): Promise<InferResponse> {
    const names = request.outputs.map(({ name }) => name);
    this.#outputs.check?.(names);
    const call = this.#inputs.bind(request.inputs);
    const instance = this.instances.reduce((best, each) => (each.pending < best.pending ? each : best));
    let result: unknown;
    instance.pending++;
    try {
      result = await instance.batcher.runWithin(call.args, signal, this.#queueTimeoutMs(request));
    } catch (error) {
      throw this.#explain(error, request.inputs, call);
    } finally {
      instance.pending--;
    }
    const outputs = this.#outputs
      .extract(result, names, call.stackedItems)
      .map((each) => this.#classify(each, request));
    this.statistics.rows += this.source.config.max_batch_size > 0 ? (request.inputs[0]?.shape[0] ?? 1) : 1;
    return { modelName: this.name, modelVersion: this.version, outputs };
  }

  close(): Promise<void> {
    return closeInstances(this.instances);
  }

  #queueTimeoutMs(request: InferRequest): number | undefined {
    const policy = this.source.config.dynamic_batching?.default_queue_policy;
    if (policy?.timeout_action !== 'REJECT') return undefined;
    const override = policy.allow_timeout_override ? request.timeoutMicroseconds : undefined;
    const microseconds = Math.min(override || Infinity, policy.default_timeout_microseconds || Infinity);
    return microseconds === Infinity ? undefined : Math.min(microseconds / 1000, MAX_TIMER_MS);
  }

  /** Words a failure by the client's own name for the input. */
  #explain(error: unknown, inputs: readonly NamedTensor[], { places }: Call): unknown {
    if (!(error instanceof TorchError)) return error;
    const suspect = error.code === 'ERR_TORCH_EXECUTION' && this.#inputs.suspect?.(inputs);
    if (suspect) return invalid(`${suspect} ${withoutPaths(error.message)}`);
    if (error.code !== 'ERR_TORCH_ARGUMENT') return error;
    const at = error.path === undefined ? [] : parsePath(error.path);
    const input = inputs[places.findIndex(({ steps }) => startsWith(at, steps))];
    return input ? badInput(input.name, error.message) : invalid(error.message);
  }

  #classify(output: NamedTensor, request: InferRequest): NamedTensor {
    const classes = request.outputs.find(({ name }) => name === output.name)?.classes;
    if (classes === undefined) return output;
    const { config } = this.source;
    const batched = config.output.length > 0 ? config.max_batch_size > 0 : output.shape.length > 1;
    return classify(output, classes, batched, this.#labels.get(output.name) ?? []);
  }

  async #readLabels(): Promise<void> {
    for (const { name, label_filename } of this.source.config.output) {
      if (!label_filename) continue;
      const text = await readFile(fileIn(this.source.source.path, label_filename), 'utf8');
      this.#labels.set(name, text.replace(/^\uFEFF/, '').split(/\r?\n/));
    }
  }

  /** Runs the config's samples, or else a traced file's example. The last result shows what the outputs are. */
  async #warmUp(): Promise<void> {
    const { config, source } = this.source;
    let sample: unknown;
    for (const { method } of this.instances) {
      const invoker = Method.invokerOf(method);
      const runWarmUp = async (args: unknown[]) => invoker.run(invoker.check(args, 'run'), undefined, { warmUp: true });
      for (const warmup of config.model_warmup) {
        try {
          const { args } = this.#inputs.bind(await warmupInputs(warmup, source.path, config.max_batch_size > 0));
          for (let turn = 0; turn < Math.max(warmup.count, 1); turn++) sample = await runWarmUp(args);
        } catch (error) {
          throw configError(`the warm-up ${quote(warmup.name)} failed. ${messageOf(error)}`);
        }
      }
      const example = config.model_warmup.length === 0 && method.exampleRequest();
      if (!example) continue;
      // A file keeps only the dtypes and shapes of its example, and a sound model may throw on made-up values.
      sample = await runWarmUp(example).catch((error: TorchError) => {
        if (error.code !== 'ERR_TORCH_EXECUTION' && error.code !== 'ERR_TORCH_ARGUMENT') throw error;
      });
    }
    if (sample !== undefined) this.#outputs.extract(sample, [], undefined);
    this.#outputMetadata = this.#outputs.describe(sample);
  }
}
