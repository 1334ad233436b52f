import { Counters } from '../../../batching/settings/stats.js';
import { leastBusy } from '../../../model/core/copies.js';
import { untilAborted } from '../../../support/abort.js';
import { TorchError } from '../../../support/errors.js';
import { listNames, messageOf } from '../../../support/text.js';
import { outputMismatch, rowsOf } from '../../binding/configured-tensors.js';
import { type RequestShapes, unknownName } from '../../binding/contract.js';
import { fittedShape, followedShape } from '../../binding/output-shapes.js';
import { fileOf } from '../../config/versions.js';
import { detailsOf, ProtocolError, quote, toProtocolError } from '../../protocol/errors.js';
import {
  compact,
  type InferRequest,
  type NamedTensor,
  requestOf,
  type TensorMetadata,
} from '../../protocol/messages.js';
import { Pending } from '../../protocol/waiting.js';
import type { Backend, BackendContext, Peer, Scope } from '../backend.js';
import type { Question, StepTensor } from './messages.js';
import { StepWorker } from './step-worker.js';

/** A step that is written in JavaScript, on as many threads as the config has instances. */
export class JavaScriptBackend implements Backend {
  readonly platform = 'javascript';
  readonly devices = [];
  readonly stateful = false;
  readonly readsParameters = true;
  readonly inputs: readonly TensorMetadata[];
  readonly outputs: readonly TensorMetadata[];
  readonly #parameters: Record<string, string>;
  readonly #workers: StepWorker[];
  readonly #counters = new Counters();
  readonly #pending = new Pending();
  /** The threads that have yet to answer a ping. */
  readonly #silent = new Set<StepWorker>();

  static async open(context: BackendContext, signal: AbortSignal): Promise<JavaScriptBackend> {
    const backend = new JavaScriptBackend(context);
    try {
      await untilAborted(Promise.all(backend.#workers.map(({ ready }) => ready)), signal);
      return backend;
    } catch (cause) {
      await backend.close();
      throw new TorchError('ERR_TORCH_MODEL_FILE', `The step cannot be imported. ${messageOf(cause)}`, { cause });
    }
  }

  private constructor(private readonly context: BackendContext) {
    const { parameters, instance_group } = context.source.config;
    this.inputs = context.inputs.metadata;
    this.outputs = context.outputs.metadata;
    this.#parameters = Object.fromEntries(Object.entries(parameters).map(([key, each]) => [key, each.string_value]));
    const threads = instance_group.reduce((sum, { count, passive }) => sum + (passive ? 0 : Math.max(count, 1)), 0);
    this.#workers = Array.from({ length: Math.max(threads, 1) }, () => this.#startWorker());
  }

  get isFull(): boolean {
    return this.#pending.count >= this.context.maxQueueSize;
  }

  async run(request: InferRequest, scope: Scope): Promise<NamedTensor[]> {
    const inputs = this.context.inputs.admit(request.inputs);
    const shapes = { inputs: request.inputs, flattened: inputs.filter(({ datatype }) => datatype === 'BYTES') };
    // A client cannot override what the operator has set.
    const parameters = { ...request.parameters, ...this.#parameters };
    const start = performance.now();
    this.#pending.add();
    try {
      const job = { inputs: inputs.map(compact), parameters, warmup: scope.isWarmup };
      const onQuestion = (question: Question) => this.#answer(question, request, shapes, scope);
      return this.#outputsOf(await this.#pickWorker().run(job, scope.signal, onQuestion), request, shapes);
    } finally {
      this.#pending.remove();
      if (!scope.isWarmup) this.#counters.modelCall(1, performance.now() - start);
    }
  }

  async whenIdle(): Promise<void> {
    const free = async (worker: StepWorker) => {
      this.#silent.add(worker);
      await worker.ping();
      this.#silent.delete(worker);
    };
    await Promise.all(this.#workers.map(free));
  }

  interrupt(): void {
    const reason = new ProtocolError('unavailable', "The step's thread was stuck, and is being restarted. Try again.");
    for (const worker of this.#silent) void worker.end(reason);
  }

  stats() {
    return this.#counters.read(0);
  }

  async close(): Promise<void> {
    await this.#pending.whenIdle();
    const reason = new ProtocolError('unavailable', 'The model was unloaded.');
    await Promise.all(this.#workers.map((worker) => worker.end(reason)));
  }

  #startWorker(): StepWorker {
    const { source, note } = this.context;
    return new StepWorker({ file: fileOf(source), outputs: this.outputs }, (cause) =>
      note(`Its thread ended, and the next request starts another: ${detailsOf(cause)}`),
    );
  }

  #pickWorker(): StepWorker {
    for (const [index, { hasEnded }] of this.#workers.entries())
      if (hasEnded) this.#workers[index] = this.#startWorker();
    return leastBusy(this.#workers, ({ pending }) => pending);
  }

  #outputsOf(made: readonly StepTensor[], request: InferRequest, shapes: RequestShapes): NamedTensor[] {
    const rules = this.context.outputs;
    const names = made.map(({ name }) => name);
    const asked = request.outputs.length > 0 ? request.outputs : rules.listed.length > 0 ? rules.listed : made;
    return asked.map(({ name }) => {
      const tensor = made[names.indexOf(name)];
      if (rules.listed.length > 0) {
        if (!tensor) throw outputMismatch(name, `the step returned only ${listNames(names) || 'nothing'}.`);
        return rules.conform(name, tensor, tensor.isList, shapes);
      }
      if (!tensor) throw unknownName('output', name, names);
      return { ...tensor, shape: followedShape(tensor.shape, tensor.isList, shapes) };
    });
  }

  async #answer(question: Question, request: InferRequest, shapes: RequestShapes, scope: Scope): Promise<unknown> {
    const { peers, source } = this.context;
    try {
      const peer = peers.find(question.model, undefined);
      if (question.asks === 'inputs') return peer.inputs;
      const rows = source.config.max_batch_size > 0 ? rowsOf(request.inputs) : undefined;
      const inputs = question.inputs.map((input) => asInputOf(peer, input, rows, shapes));
      return (await peers.infer(question.model, undefined, requestOf(inputs, [], request), scope)).map(compact);
    } catch (cause) {
      const { kind, message } = toProtocolError(cause);
      if (kind === 'internal') this.context.note(`Its call of ${quote(question.model)} failed: ${detailsOf(cause)}`);
      throw new ProtocolError(kind === 'not-found' ? 'unavailable' : kind, `In ${quote(question.model)}: ${message}`);
    }
  }
}

/** Reshapes a flat list as the called model's config asks, with this request's row count if that fits. */
function asInputOf(peer: Peer, input: StepTensor, rows: number | undefined, shapes: RequestShapes): NamedTensor {
  const { config } = peer.source;
  const wanted = config.input.length > 0 && peer.inputs.find(({ name }) => name === input.name)?.shape;
  if (!input.isList || !wanted) return input;
  const withRows = rows !== undefined && config.max_batch_size > 0 ? wanted.with(0, rows) : wanted;
  const shape = fittedShape(input.shape, true, withRows, shapes) ?? fittedShape(input.shape, true, wanted, shapes);
  return shape ? { ...input, shape } : input;
}
