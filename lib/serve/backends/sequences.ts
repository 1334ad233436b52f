import { MAX_TIMER_MS } from '../../support/limits.js';
import { describeValue } from '../../values/input/mismatch.js';
import { outputMismatch, rowsOf } from '../binding/configured-tensors.js';
import { unknownName } from '../binding/contract.js';
import type { ModelConfig } from '../config/schema.js';
import { invalid, ProtocolError, quote } from '../protocol/errors.js';
import { raise } from '../protocol/limits.js';
import { type InferRequest, type NamedTensor, requestOf } from '../protocol/messages.js';
import { Pending, untilAborted } from '../protocol/waiting.js';
import type { Backend, Scope, Session } from './backend.js';
import type { SequenceInputs, SequencePlace } from './sequence-inputs.js';

/** Triton's default. */
const IDLE_MICROSECONDS = 1e6;
/** For a model with state whose config does not speak of sequences. */
const UNCONFIGURED_IDLE_MICROSECONDS = 60e6;

const HOW_TO_SHARE =
  ' Send sequence_start with the first request of each. To give all clients one state, use sharedState (--shared-state).';

/** What one sequence remembers. */
interface Memory {
  readonly session: Session | undefined;
  /** The inputs of the config's `state` section. */
  state: readonly NamedTensor[];
}

/** One sequence_id. Its requests run one at a time, in the order of their arrival. */
interface Slot {
  /** Undefined before a start has succeeded, and after the end. */
  memory: Memory | undefined;
  last: Promise<unknown>;
  waiting: number;
  expiry: NodeJS.Timeout | undefined;
  /** It was open when another version took over, and goes on here. */
  isKept: boolean;
}

function placeOf({ parameters }: InferRequest, { sequence_batching }: ModelConfig): SequencePlace {
  const { sequence_id: id } = parameters;
  const isNumber = (typeof id === 'bigint' || Number.isSafeInteger(id)) && (id as number) > 0;
  if (!isNumber && (typeof id !== 'string' || id === '' || id.length > 128)) {
    const given = id === undefined ? 'missing' : describeValue(id);
    throw invalid(
      `This model serves sequences. The parameter "sequence_id" must be a number above 0 or a string of up to 128 characters, and is ${given}.${sequence_batching ? '' : HOW_TO_SHARE}`,
    );
  }
  const flag = (name: string) => {
    const value = parameters[name] ?? false;
    if (typeof value === 'boolean') return value;
    throw invalid(`The parameter "${name}" must be true or false, and is ${describeValue(value)}.`);
  };
  return {
    id: isNumber ? BigInt(id as number) : (id as string),
    isStart: flag('sequence_start'),
    isEnd: flag('sequence_end'),
  };
}

/** Triton's sequence batching: the state of each sequence_id, from its start to its end or until it has been idle too long. */
export class Sequences {
  /** Sequences that were dropped for being idle. */
  expired = 0;
  readonly #slots = new Map<string | bigint, Slot>();
  readonly #open = new Pending();
  readonly #idleMs: number;

  constructor(
    private readonly backend: Backend,
    private readonly added: SequenceInputs,
    /** As clients see it. */
    private readonly config: ModelConfig,
    private readonly maxSequences: number,
  ) {
    const { sequence_batching: given } = config;
    const microseconds = given
      ? given.max_sequence_idle_microseconds || IDLE_MICROSECONDS
      : UNCONFIGURED_IDLE_MICROSECONDS;
    this.#idleMs = Math.min(microseconds / 1000, MAX_TIMER_MS);
  }

  get size(): number {
    return this.#slots.size;
  }

  /** Call it when another version takes over. */
  keepOpen(): void {
    for (const slot of this.#slots.values()) slot.isKept = true;
  }

  /** Whether a request for the version that took over goes on with a sequence that began here. */
  keeps(request: InferRequest): boolean {
    if (!request.parameters.sequence_id) return false;
    const { id, isStart } = placeOf(request, this.config);
    const slot = this.#slots.get(id);
    if (!slot?.isKept) return false;
    if (isStart) this.#drop(id, slot);
    return !isStart;
  }

  /** Resolves when every sequence has ended or expired. */
  whenOver(): Promise<void> {
    return this.#open.none();
  }

  clear(): void {
    for (const [id, slot] of this.#slots) this.#drop(id, slot);
  }

  run(request: InferRequest, scope: Scope): Promise<NamedTensor[]> {
    if (scope.isRehearsal) return this.#rehearse(request, scope);
    const place = placeOf(request, this.config);
    this.#checkInputs(request.inputs);
    const slot = this.#slots.get(place.id) ?? this.#openSlot(place);
    clearTimeout(slot.expiry);
    if (place.isStart) slot.isKept = false;
    const isFirst = slot.waiting++ === 0;
    const step = () => this.#step(slot, place, request, scope);
    const answer = isFirst ? step() : slot.last.then(step);
    const leave = () => {
      if (--slot.waiting > 0 || this.#slots.get(place.id) !== slot) return;
      if (slot.memory) slot.expiry = setTimeout(() => this.#expire(place.id, slot), this.#idleMs).unref();
      else this.#drop(place.id, slot);
    };
    slot.last = answer.then(leave, leave);
    return isFirst ? answer : untilAborted(answer, scope.signal);
  }

  #checkInputs(inputs: readonly NamedTensor[]): void {
    const listed = this.config.input.map(({ name }) => name);
    const stranger = listed.length > 0 && inputs.find(({ name }) => !listed.includes(name));
    if (stranger) throw unknownName('input', stranger.name, listed);
    const rows = this.config.sequence_batching && this.config.max_batch_size > 0 ? (rowsOf(inputs) ?? 1) : 1;
    if (rows !== 1) throw invalid(`A step of a sequence has one row, and this one has ${rows}.`);
  }

  #openSlot(place: SequencePlace): Slot {
    if (!place.isStart) throw this.#unknown(place);
    if (this.#slots.size >= this.maxSequences) {
      const problem = `The model has its limit of ${this.maxSequences} sequences open. Try again shortly.`;
      throw new ProtocolError('unavailable', `${problem} ${raise('maxSequences')}`);
    }
    const slot = { memory: undefined, last: Promise.resolve(), waiting: 0, expiry: undefined, isKept: false };
    this.#slots.set(place.id, slot);
    this.#open.add();
    return slot;
  }

  /** A step that fails can be sent again. A start that fails leaves no sequence, so that none goes on from older state. */
  async #step(slot: Slot, place: SequencePlace, request: InferRequest, scope: Scope): Promise<NamedTensor[]> {
    if (place.isStart) {
      forget(slot);
      slot.memory = { session: this.backend.openSession?.(), state: this.added.initial };
    }
    const { memory } = slot;
    if (!memory) throw this.#unknown(place);
    try {
      scope.signal.throwIfAborted();
      const inputs = [...request.inputs, ...this.added.controlsAt(place), ...memory.state];
      const outputs = await this.#call(memory, inputs, request, scope);
      if (place.isEnd) forget(slot);
      return outputs;
    } catch (error) {
      if (place.isStart) forget(slot);
      throw error;
    }
  }

  /** As a first step. A `model_warmup` may give the control inputs and the state itself. */
  #rehearse(request: InferRequest, scope: Scope): Promise<NamedTensor[]> {
    const added = [...this.added.controlsAt({ id: 1n, isStart: true, isEnd: false }), ...this.added.initial];
    const lacking = added.filter(({ name }) => !request.inputs.some((input) => input.name === name));
    return this.#call({ session: undefined, state: [] }, [...request.inputs, ...lacking], request, scope);
  }

  async #call(memory: Memory, inputs: NamedTensor[], request: InferRequest, scope: Scope): Promise<NamedTensor[]> {
    const { states } = this.added;
    const runner = memory.session ?? this.backend;
    if (states.length === 0) return runner.run({ ...request, inputs }, scope);
    const asked = (request.outputs.length > 0 ? request.outputs : this.config.output).map(({ name }) => name);
    const wanted = new Set([...asked, ...states.map(({ output_name }) => output_name)]);
    const outputs = await runner.run(requestOf(inputs, [...wanted], request), scope);
    memory.state = states.map(({ input_name, output_name }) => {
      const next = outputs.find(({ name }) => name === output_name);
      if (!next) throw outputMismatch(output_name, 'it is state, and the model returned None.');
      // A copy, so that an idle sequence does not hold the result of a whole batch.
      return { ...next, name: input_name, data: next.data.slice() } as NamedTensor;
    });
    return outputs.filter(({ name }) => asked.includes(name));
  }

  #expire(id: string | bigint, slot: Slot): void {
    this.expired++;
    this.#drop(id, slot);
  }

  #drop(id: string | bigint, slot: Slot): void {
    clearTimeout(slot.expiry);
    this.#slots.delete(id);
    void slot.last.then(() => {
      forget(slot);
      this.#open.remove();
    });
  }

  #unknown({ id }: SequencePlace): ProtocolError {
    return invalid(
      `The sequence ${typeof id === 'string' ? quote(id) : id} is not open. Send sequence_start with its first request. ` +
        `It may have ended, begun on another server, or been idle for over ${this.#idleMs} ms (max_sequence_idle_microseconds).`,
    );
  }
}

function forget(slot: Slot): void {
  slot.memory?.session?.close();
  slot.memory = undefined;
}
