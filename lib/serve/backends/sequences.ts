import { untilAborted } from '../../support/abort.js';
import { MAX_TIMER_MS } from '../../support/limits.js';
import { describeValue } from '../../values/input/mismatch.js';
import { outputMismatch, rowsOf } from '../binding/configured-tensors.js';
import { unknownName } from '../binding/contract.js';
import type { ModelConfig } from '../config/schema.js';
import { invalid, ProtocolError, quote } from '../protocol/errors.js';
import { howToRaise } from '../protocol/limits.js';
import { type InferRequest, type NamedTensor, requestOf } from '../protocol/messages.js';
import { flagOf } from '../protocol/read-request.js';
import { Pending } from '../protocol/waiting.js';
import type { Backend, Scope, Session } from './backend.js';
import type { SequenceInputs, SequencePosition } from './sequence-inputs.js';

/** What depends on whether a config has `sequence_batching`. */
interface SequenceRules {
  readonly idleMs: number;
  readonly hasOneRow: boolean;
  /** Ends the error message for a bad sequence_id. */
  readonly hint: string;
}

const WITHOUT_SEQUENCE_BATCHING: SequenceRules = {
  idleMs: 60_000,
  hasOneRow: false,
  hint: ' Send sequence_start with the first request of each. To give all clients one state, use sharedState (--shared-state).',
};

function rulesOf({ sequence_batching, max_batch_size }: ModelConfig): SequenceRules {
  if (!sequence_batching) return WITHOUT_SEQUENCE_BATCHING;
  // Triton's default is one second.
  const idleMs = Math.min(sequence_batching.max_sequence_idle_microseconds / 1000 || 1000, MAX_TIMER_MS);
  return { idleMs, hasOneRow: max_batch_size > 0, hint: '' };
}

/** The state of one open sequence. */
interface OpenSequence {
  readonly session: Session | undefined;
  /** The inputs of the config's `state` section. */
  state: readonly NamedTensor[];
}

/** One sequence_id. Its requests run one at a time, in the order of their arrival. */
interface Slot {
  /** Undefined before a start has succeeded, and after the end. */
  sequence: OpenSequence | undefined;
  last: Promise<unknown>;
  waiting: number;
  expiry: NodeJS.Timeout | undefined;
  /** The sequence was open when another version took over, so its remaining steps still run on this version. */
  isPinned: boolean;
}

function positionOf({ parameters }: InferRequest, hint: string): SequencePosition {
  const { sequence_id: id } = parameters;
  const isNumber = (typeof id === 'bigint' || Number.isSafeInteger(id)) && (id as number) > 0;
  if (!isNumber && (typeof id !== 'string' || id === '' || id.length > 128)) {
    const given = id === undefined ? 'missing' : describeValue(id);
    throw invalid(
      `This model serves sequences. The parameter "sequence_id" must be a number above 0 or a string of up to 128 characters, and is ${given}.${hint}`,
    );
  }
  return {
    id: isNumber ? BigInt(id as number) : (id as string),
    isStart: flagOf(parameters, 'sequence_start') ?? false,
    isEnd: flagOf(parameters, 'sequence_end') ?? false,
  };
}

/** Triton's sequence batching: keeps the state of each sequence_id until the sequence ends or expires. */
export class Sequences {
  /** Sequences that were dropped for being idle. */
  expired = 0;
  readonly #slots = new Map<string | bigint, Slot>();
  readonly #open = new Pending();
  readonly #rules: SequenceRules;

  constructor(
    private readonly backend: Backend,
    private readonly added: SequenceInputs,
    /** The config as written, without the inputs and outputs that `added` appends. */
    private readonly config: ModelConfig,
    private readonly maxSequences: number,
  ) {
    this.#rules = rulesOf(config);
  }

  get size(): number {
    return this.#slots.size;
  }

  /** Call this when another version takes over, so that open sequences stay on this one. */
  pinOpenSequences(): void {
    for (const slot of this.#slots.values()) slot.isPinned = true;
  }

  /** Whether the request continues a sequence that is pinned here. A new start drops the pinned sequence. */
  continues(request: InferRequest): boolean {
    if (!request.parameters.sequence_id) return false;
    const { id, isStart } = positionOf(request, this.#rules.hint);
    const slot = this.#slots.get(id);
    if (!slot?.isPinned) return false;
    if (isStart) this.#drop(id, slot);
    return !isStart;
  }

  /** Resolves when every sequence has ended or expired. */
  whenOver(): Promise<void> {
    return this.#open.whenIdle();
  }

  clear(): void {
    for (const [id, slot] of this.#slots) this.#drop(id, slot);
  }

  run(request: InferRequest, scope: Scope): Promise<NamedTensor[]> {
    if (scope.isWarmup) return this.#runWarmup(request, scope);
    const position = positionOf(request, this.#rules.hint);
    this.#checkInputs(request.inputs);
    const slot = this.#slots.get(position.id) ?? this.#openSlot(position);
    clearTimeout(slot.expiry);
    if (position.isStart) slot.isPinned = false;
    const isFirst = slot.waiting++ === 0;
    const step = () => this.#step(slot, position, request, scope);
    const answer = isFirst ? step() : slot.last.then(step);
    const leave = () => {
      if (--slot.waiting > 0 || this.#slots.get(position.id) !== slot) return;
      if (slot.sequence) slot.expiry = setTimeout(() => this.#expire(position.id, slot), this.#rules.idleMs).unref();
      else this.#drop(position.id, slot);
    };
    slot.last = answer.then(leave, leave);
    return isFirst ? answer : untilAborted(answer, scope.signal);
  }

  #checkInputs(inputs: readonly NamedTensor[]): void {
    const listed = this.config.input.map(({ name }) => name);
    const unknownInput = listed.length > 0 && inputs.find(({ name }) => !listed.includes(name));
    if (unknownInput) throw unknownName('input', unknownInput.name, listed);
    const rows = this.#rules.hasOneRow ? (rowsOf(inputs) ?? 1) : 1;
    if (rows !== 1) throw invalid(`A step of a sequence has one row, and this one has ${rows}.`);
  }

  #openSlot(position: SequencePosition): Slot {
    if (!position.isStart) throw this.#unknown(position);
    if (this.#slots.size >= this.maxSequences) {
      const problem = `The model has its limit of ${this.maxSequences} sequences open. Try again shortly.`;
      throw new ProtocolError('unavailable', `${problem} ${howToRaise('maxSequences')}`);
    }
    const slot = { sequence: undefined, last: Promise.resolve(), waiting: 0, expiry: undefined, isPinned: false };
    this.#slots.set(position.id, slot);
    this.#open.add();
    return slot;
  }

  /** A failed step can be retried. A failed start closes the sequence, so no later step runs on stale state. */
  async #step(slot: Slot, position: SequencePosition, request: InferRequest, scope: Scope): Promise<NamedTensor[]> {
    if (position.isStart) {
      forget(slot);
      slot.sequence = { session: this.backend.openSession?.(), state: this.added.initial };
    }
    const { sequence } = slot;
    if (!sequence) throw this.#unknown(position);
    try {
      scope.signal.throwIfAborted();
      const inputs = [...request.inputs, ...this.added.controlsAt(position), ...sequence.state];
      const outputs = await this.#call(sequence, inputs, request, scope);
      if (position.isEnd) forget(slot);
      return outputs;
    } catch (error) {
      if (position.isStart) forget(slot);
      throw error;
    }
  }

  /** Runs a warm-up as a sequence's first step. A `model_warmup` may supply control inputs and state itself. */
  #runWarmup(request: InferRequest, scope: Scope): Promise<NamedTensor[]> {
    const added = [...this.added.controlsAt({ id: 1n, isStart: true, isEnd: false }), ...this.added.initial];
    const lacking = added.filter(({ name }) => !request.inputs.some((input) => input.name === name));
    return this.#call({ session: undefined, state: [] }, [...request.inputs, ...lacking], request, scope);
  }

  async #call(
    sequence: OpenSequence,
    inputs: NamedTensor[],
    request: InferRequest,
    scope: Scope,
  ): Promise<NamedTensor[]> {
    const { states } = this.added;
    const runner = sequence.session ?? this.backend;
    if (states.length === 0) return runner.run({ ...request, inputs }, scope);
    const asked = (request.outputs.length > 0 ? request.outputs : this.config.output).map(({ name }) => name);
    const wanted = new Set([...asked, ...states.map(({ output_name }) => output_name)]);
    const outputs = await runner.run(requestOf(inputs, [...wanted], request), scope);
    sequence.state = states.map(({ input_name, output_name }) => {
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

  #unknown({ id }: SequencePosition): ProtocolError {
    return invalid(
      `The sequence ${typeof id === 'string' ? quote(id) : id} is not open. Send sequence_start with its first request. ` +
        `It may have ended, begun on another server, or been idle for over ${this.#rules.idleMs} ms (max_sequence_idle_microseconds).`,
    );
  }
}

function forget(slot: Slot): void {
  slot.sequence?.session?.close();
  slot.sequence = undefined;
}
