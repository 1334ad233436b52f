import { addon } from '../../bridge/addon.js';
import { elementCount } from '../../values/tensor/dtypes.js';
import type { Backend, Scope } from '../backends/backend.js';
import type { Sequences } from '../backends/sequences.js';
import { type OutputRules, rowsOf } from '../binding/configured-tensors.js';
import { unknownName } from '../binding/contract.js';
import type { VersionSource } from '../config/versions.js';
import { classify } from '../protocol/classify.js';
import { badInput, invalid, ProtocolError, quote } from '../protocol/errors.js';
import { howToRaise } from '../protocol/limits.js';
import {
  type InferRequest,
  type InferResponse,
  isRaw,
  type NamedTensor,
  PROTOCOL_PARAMETER,
  type TensorMetadata,
} from '../protocol/messages.js';
import { Pending } from '../protocol/waiting.js';
import { Statistics } from './statistics.js';
import { Watchdog } from './watchdog.js';

/** Bounds the ignored parameters that are logged, since clients choose their names. */
const MAX_NOTED = 32;

const namesOf = (tensors: readonly { name: string }[]) => tensors.map(({ name }) => name);

interface VersionParts {
  readonly source: VersionSource;
  readonly backend: Backend;
  readonly sequences: Sequences | undefined;
  readonly outputRules: OutputRules;
  readonly labels: ReadonlyMap<string, readonly string[]>;
  readonly maxQueueSize: number;
  /** How long an aborted call may keep running before the version counts as stuck. */
  readonly stuckMs: number;
  note(text: string): void;
}

/** One version of a model, of any kind, that answers requests. */
export class ServedVersion {
  readonly name: string;
  readonly version: string;
  readonly source: VersionSource;
  readonly statistics: Statistics;
  /** Requests that have been accepted and not yet answered. */
  readonly pending = new Pending();
  /** The last request that this version answered, for the smoke test of a version that would replace it. */
  lastAnswered: InferRequest | undefined;
  readonly #watchdog: Watchdog;
  readonly #noted = new Set<string>();
  #closing: Promise<void> | undefined;

  constructor(readonly parts: VersionParts) {
    this.source = parts.source;
    this.name = this.source.source.name;
    this.version = this.source.version;
    this.statistics = new Statistics(parts.backend);
    this.#watchdog = new Watchdog(parts.backend, parts.stuckMs, parts.note);
  }

  get inputs(): readonly TensorMetadata[] {
    return visible(this.parts.backend.inputs, this.source.config.input.length);
  }

  /** The inputs that /generate knows by name. Where a raw one has the name of a tensor, the given value decides. */
  inputsFor(fields: Readonly<Record<string, unknown>>): readonly TensorMetadata[] {
    const raw = this.parts.backend.rawInputs ?? [];
    const isText = (value: unknown) => value !== undefined && [value].flat().every((each) => typeof each === 'string');
    return raw.some(({ name }) => isText(fields[name])) ? raw : this.inputs;
  }

  get outputs(): readonly TensorMetadata[] {
    return visible(this.parts.backend.outputs, this.source.config.output.length);
  }

  get readsParameters(): boolean {
    return this.parts.backend.readsParameters;
  }

  get lostDevice(): string | undefined {
    const { devices } = this.parts.backend;
    if (devices.length === 0) return undefined;
    return addon()
      .lostDevices()
      .find((device) => devices.includes(device));
  }

  /** Why the version cannot answer now, if it cannot. */
  get problem(): string | undefined {
    const { lostDevice } = this;
    if (lostDevice) return `The device ${lostDevice} has failed for good. Restart the server.`;
    return this.#watchdog.isStuck ? this.#stuck() : this.parts.backend.dependencyProblem;
  }

  /** Lets a transport refuse a request before it has read or decoded it. */
  assertRoom(): void {
    if (this.#watchdog.isStuck) throw new ProtocolError('unavailable', this.#stuck());
    const { backend, sequences, maxQueueSize } = this.parts;
    // The steps that wait behind others of their sequence have not reached the back end.
    if (backend.isFull || (sequences && this.pending.count >= maxQueueSize + sequences.size)) {
      throw new ProtocolError(
        'unavailable',
        `The model's queue is full. Try again shortly. ${howToRaise('maxQueueSize')}`,
      );
    }
  }

  /**
   * Handles the parameters that the model would ignore. The protocol allows them, so each name is only logged, once.
   * They are refused if they name an input, or if the request is flat and may have meant them as inputs.
   */
  checkParameters(request: InferRequest, isFlat: boolean): void {
    if (this.readsParameters || isRaw(request, this.parts.backend.rawInputs)) return;
    const { parameters } = request;
    for (const name of Object.keys(parameters)) {
      if (PROTOCOL_PARAMETER.test(name) || parameters[name] === null) continue;
      if (isFlat) {
        const { message } = unknownName('input', name, namesOf(this.inputs));
        throw invalid(`${message} A key of a dict must be declared with --tensor, or be sent to the infer route.`);
      }
      if (this.inputs.some((input) => input.name === name))
        throw badInput(name, 'it is among the parameters. Send it in "inputs".');
      if (this.#noted.has(name) || this.#noted.size >= MAX_NOTED) continue;
      this.#noted.add(name);
      this.parts.note(`Requests have the parameter ${quote(name)}, which this model ignores.`);
    }
  }

  /** Queues the request before returning, so it is answered even if the version is retired right afterwards. */
  async infer(request: InferRequest, scope: Scope): Promise<InferResponse> {
    const { config } = this.source;
    const isConfigured = config.output.length > 0 && !isRaw(request, this.parts.backend.rawInputs);
    for (const { name } of isConfigured ? request.outputs : []) {
      if (!config.output.some((each) => each.name === name)) throw unknownName('output', name, namesOf(config.output));
    }
    if (!scope.isWarmup) this.assertRoom();
    const { backend, sequences } = this.parts;
    const start = performance.now();
    let outputs: NamedTensor[];
    this.pending.add();
    try {
      outputs = await (sequences ?? backend).run(request, scope);
    } catch (error) {
      if (scope.signal.aborted && !this.#closing) void this.#watchdog.abandoned(start);
      throw error;
    } finally {
      this.pending.remove();
    }
    if (sequences || backend.stateful) scope.onStateChange?.();
    if (!scope.isWarmup) this.#count(request, start);
    return {
      modelName: this.name,
      modelVersion: this.version,
      outputs: outputs.map((each) => this.#classify(each, request)),
    };
  }

  /** Resolves when the accepted requests are answered. Sequences that are open are lost. */
  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    const { backend, sequences } = this.parts;
    this.lastAnswered = undefined;
    if (sequences) {
      await this.pending.whenIdle();
      sequences.clear();
      await sequences.whenOver();
    }
    await backend.close();
  }

  #count(request: InferRequest, start: number): void {
    const now = performance.now();
    this.statistics.backendMs += now - start;
    this.statistics.rows += this.source.config.max_batch_size > 0 ? (rowsOf(request.inputs) ?? 1) : 1;
    this.#watchdog.answered(now);
    this.lastAnswered = request;
  }

  #stuck(): string {
    return `The model ${quote(this.name)} is stuck in a call that is past its deadline.`;
  }

  #classify(output: NamedTensor, request: InferRequest): NamedTensor {
    const classes = request.outputs.find(({ name }) => name === output.name)?.classes;
    if (classes === undefined) return output;
    const { config } = this.source;
    const batched = config.output.length > 0 ? config.max_batch_size > 0 : output.shape.length > 1;
    const { labels } = this.parts.backend;
    const ofFile = labels?.length === elementCount(output.shape.slice(batched ? 1 : 0)) ? labels : [];
    return classify(output, classes, batched, this.parts.labels.get(output.name) ?? ofFile);
  }
}

/** A sequence's control inputs and state come after those that the config lists, and clients do not see them. */
function visible(all: readonly TensorMetadata[], listed: number): readonly TensorMetadata[] {
  return listed > 0 ? all.slice(0, listed) : all;
}
