import { Counters } from '../../batching/settings/stats.js';
import { messageOf } from '../../support/text.js';
import { fitsShape } from '../binding/contract.js';
import type { EnsembleStep } from '../config/schema.js';
import { ProtocolError, quote, toProtocolError } from '../protocol/errors.js';
import { type InferRequest, type NamedTensor, requestOf, type TensorMetadata } from '../protocol/messages.js';
import { Pending } from '../protocol/waiting.js';
import type { Backend, BackendContext, Peer, Scope } from './backend.js';
import { checkSteps, orderSteps, stepsFor, versionOf } from './ensemble-graph.js';

/** The ensemble's tensors by name. An optional input that was left out, or an output that was None, is undefined. */
type Tensors = Map<string, NamedTensor | Promise<NamedTensor | undefined>>;

/** Triton's ensemble. Each step is an ordinary request to the step's model, sent once its inputs are ready. */
export class Ensemble implements Backend {
  readonly platform = 'ensemble';
  readonly devices = [];
  readonly stateful = false;
  readonly readsParameters: boolean;
  readonly inputs: readonly TensorMetadata[];
  readonly outputs: readonly TensorMetadata[];
  readonly #steps: readonly EnsembleStep[];
  readonly #counters = new Counters();
  readonly #pending = new Pending();
  #isAsking = false;

  constructor(private readonly context: BackendContext) {
    this.inputs = context.inputs.metadata;
    this.outputs = context.outputs.metadata;
    this.#steps = orderSteps(context);
    checkSteps(this.#steps, context);
    this.readsParameters = this.#steps.some(
      (step) => context.peers.find(step.model_name, versionOf(step)).readsParameters,
    );
  }

  get isFull(): boolean {
    return this.#pending.count >= this.context.maxQueueSize;
  }

  get dependencyProblem(): string | undefined {
    // Guards against endless recursion: after reloads, two ensembles can be steps of each other.
    if (this.#isAsking) return 'It is a step of itself.';
    this.#isAsking = true;
    try {
      const problems = this.#steps.map((step) => this.context.peers.find(step.model_name, versionOf(step)).problem);
      return problems.find(Boolean);
    } catch (error) {
      return `A step cannot run. ${messageOf(error)}`;
    } finally {
      this.#isAsking = false;
    }
  }

  async run(request: InferRequest, scope: Scope): Promise<NamedTensor[]> {
    const { inputs, outputs } = this.context;
    const tensors: Tensors = new Map(inputs.admit(request.inputs).map((input) => [input.name, input]));
    const start = performance.now();
    this.#pending.add();
    try {
      const names = request.outputs.length > 0 ? request.outputs : outputs.listed;
      const steps = names.length < outputs.listed.length ? stepsFor(this.#steps, names) : this.#steps;
      const running = steps.map((step) => {
        const answer = this.#runStep(step, tensors, request, scope);
        const given = Object.entries(step.output_map).map(([own, name]) => {
          const output = answer.then((all) => all.find((each) => each.name === own));
          tensors.set(name, output);
          return output;
        });
        return [answer, ...given];
      });
      await Promise.all(running.flat());
      const made = await Promise.all(names.map(({ name }) => tensors.get(name)));
      const shapes = { inputs: request.inputs, flattened: [] };
      return names.flatMap(({ name }, index) => (made[index] ? outputs.conform(name, made[index], false, shapes) : []));
    } finally {
      this.#pending.remove();
      if (!scope.isWarmup) this.#counters.modelCall(1, performance.now() - start);
    }
  }

  async #runStep(step: EnsembleStep, tensors: Tensors, request: InferRequest, scope: Scope) {
    const { peers } = this.context;
    const own = Object.keys(step.input_map);
    const given = await Promise.all(Object.values(step.input_map).map((name) => tensors.get(name)));
    try {
      const peer = peers.find(step.model_name, versionOf(step));
      const inputs = own.flatMap((name, index) => (given[index] ? asInputOf(peer, name, given[index]) : []));
      const inner = requestOf(inputs, Object.keys(step.output_map), request);
      return await peers.infer(step.model_name, versionOf(step), inner, scope);
    } catch (cause) {
      if (scope.signal.aborted) throw cause;
      const { kind, message } = toProtocolError(cause);
      const problem = `In the step ${quote(step.model_name)}: ${message}`;
      throw new ProtocolError(kind === 'not-found' ? 'unavailable' : kind, problem, { cause });
    }
  }

  stats() {
    return this.#counters.read(0);
  }

  close(): Promise<void> {
    return this.#pending.whenIdle();
  }
}

/** Adds or removes a batch axis of size 1, if only one of the two models has a batch axis. */
function asInputOf(peer: Peer, name: string, tensor: NamedTensor): NamedTensor {
  const { config } = peer.source;
  const wanted = config.input.length > 0 ? peer.inputs.find((each) => each.name === name)?.shape : undefined;
  const { shape } = tensor;
  const other = config.max_batch_size > 0 ? [1, ...shape] : shape[0] === 1 ? shape.slice(1) : shape;
  return { ...tensor, name, shape: wanted && !fitsShape(shape, wanted) && fitsShape(other, wanted) ? other : shape };
}
