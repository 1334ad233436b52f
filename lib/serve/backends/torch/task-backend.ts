import { type BatcherStats, totalOf } from '../../../batching/settings/stats.js';
import type { Model } from '../../../model/model.js';
import { hasCode, TooLongError } from '../../../support/errors.js';
import { messageOf } from '../../../support/text.js';
import { Runner } from '../../../tasks/common/runner.js';
import { unknownName } from '../../binding/contract.js';
import { invalid, quote, TooLongRefusal } from '../../protocol/errors.js';
import {
  describeTensor,
  type InferRequest,
  isRaw,
  type NamedTensor,
  PROTOCOL_PARAMETER,
} from '../../protocol/messages.js';
import { Pending } from '../../protocol/waiting.js';
import type { Backend, BackendContext, Scope } from '../backend.js';
import { generatorOptions } from './generating-backend.js';
import { unquoted, withClientNames } from './generation-settings.js';
import { RawInputs } from './raw-inputs.js';
import { integers, type OpenTask, type ServedTask } from './served-tasks.js';
import { batcherOptions } from './torch-backend.js';

/** A file that `export` made for a task. Requests with raw input go to the task, and all others to `tensors`. */
export class TaskBackend implements Backend {
  readonly stateful = false;
  readonly platform;
  readonly devices;
  readonly readsParameters;
  readonly labels;
  readonly task;
  readonly rawInputs;
  readonly #runner: Runner;
  readonly #pending = new Pending();
  /** Opened by the first raw request, so that a file that lacks what its task needs still takes tensors. */
  #opened: OpenTask | undefined;

  constructor(
    private readonly context: BackendContext,
    model: Model,
    private readonly served: ServedTask,
    private readonly tensors: Backend,
  ) {
    this.platform = tensors.platform;
    this.devices = tensors.devices;
    this.readsParameters = tensors.readsParameters;
    this.labels = tensors.labels;
    this.task = served.name;
    this.rawInputs = served.inputs.map((name) => describeTensor(name, 'BYTES', [-1]));
    const { maxBatchSize, maxDelayMs } = batcherOptions(context, model.method('forward'));
    this.#runner = new Runner(model, { maxBatchSize, maxDelayMs });
  }

  get inputs() {
    return this.tensors.inputs;
  }

  get outputs() {
    return this.tensors.outputs;
  }

  get conversionMs() {
    return this.tensors.conversionMs;
  }

  get isFull(): boolean {
    return this.#pending.count > this.context.maxQueueSize || this.tensors.isFull;
  }

  run(request: InferRequest, scope: Scope): Promise<NamedTensor[]> {
    return isRaw(request, this.rawInputs) ? this.#runTask(request, scope) : this.tensors.run(request, scope);
  }

  async warmUp(signal: AbortSignal): Promise<void> {
    await this.tensors.warmUp?.(signal);
  }

  whenIdle(): Promise<void> {
    return this.#runner.model.whenIdle();
  }

  stats(): BatcherStats {
    const own = this.#opened?.stats?.();
    return totalOf([this.tensors.stats(), ...this.#runner.stats(), ...(own ? [own] : [])]);
  }

  async close(): Promise<void> {
    await this.#pending.whenIdle();
    await this.tensors.close();
  }

  async #runTask(request: InferRequest, { signal }: Scope): Promise<NamedTensor[]> {
    const inputs = new RawInputs(request.inputs, this.served.inputs);
    const options = { ...this.#optionsOf(request), signal };
    const usage = { tokens: 0 };
    this.#pending.add();
    try {
      this.#opened ??= this.served.open(this.#runner, generatorOptions(this.context));
      const outputs = await this.#opened.run(inputs, options, usage);
      return request.isDetailed ? [...outputs, integers('prompt_tokens', [usage.tokens])] : chosen(outputs, request);
    } catch (error) {
      throw this.#explain(error);
    } finally {
      this.#pending.remove();
    }
  }

  #optionsOf({ parameters }: InferRequest): Record<string, unknown> {
    const known = this.served.parameters;
    const given = Object.entries(parameters).filter(
      ([name, value]) => value !== null && !PROTOCOL_PARAMETER.test(name),
    );
    const options = given.map(([name, value]) => {
      if (Object.hasOwn(known, name)) return [known[name], name === 'prompt_name' ? value : unquoted(value)];
      throw invalid(
        `${quote(name)} is not applied here. The settings are: ${Object.keys(known).join(', ') || 'none'}.`,
      );
    });
    return Object.fromEntries(options);
  }

  /** Words a refusal with the names that clients use. A file that must be exported again is not worth a retry either. */
  #explain(error: unknown): unknown {
    if (!hasCode(error, 'ERR_TORCH_ARGUMENT') && !hasCode(error, 'ERR_TORCH_MODEL_FILE')) return error;
    const message = withClientNames(messageOf(error), Object.entries(this.served.parameters));
    return error instanceof TooLongError ? new TooLongRefusal(message) : invalid(message);
  }
}

function chosen(outputs: NamedTensor[], { outputs: wanted }: InferRequest): NamedTensor[] {
  if (wanted.length === 0) return outputs;
  return wanted.map(({ name }) => {
    const output = outputs.find((each) => each.name === name);
    if (!output)
      throw unknownName(
        'output',
        name,
        outputs.map((each) => each.name),
      );
    return output;
  });
}
