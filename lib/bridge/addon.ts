import { loadAddon } from '../runtime/load-addon.js';
import type { Handle } from '../support/handles.js';
import { type Failure, toError } from './failures.js';
import type { SampleRequest, SamplerStep } from './sampler.js';

/** The values that travel beside the tape: large buffers and handles. */
export type Attachments = (ArrayBuffer | ArrayBufferView | Handle)[];

/** How an operation ended. Unless it failed, its value is on the tape. */
export type Outcome = Attachments | Failure | undefined;

/** Identifies an asynchronous operation to `complete` and `cancel`. Ticket 0 runs the operation synchronously. */
export type Ticket = number;

/** What to unpack from a compiled package, and what to open. Record names are relative to the archive's top folder. */
export interface PackagePlan {
  /** The folder to unpack into, which does not exist yet. */
  folder: string;
  records: string[];
  /** `weights` is empty where the library holds them. `state` names the tensors that a call writes. */
  methods: {
    name: string;
    library: string;
    weights: string;
    state: string[];
    hostInputs: number[];
    weightBytes: number;
  }[];
}

/** The programs of a torch.export archive, and the method that each becomes. `forward` comes first. */
export interface ExportedPlan {
  programs: string[];
  methods: string[];
}

/** One entry of a zip file's central directory. `name` is relative to the archive's top folder. */
export interface Checksum {
  name: string;
  crc: number;
  compressed: boolean;
}

/** What the addon needs to know about a file, apart from its bytes. */
export type NativeFormat =
  { format: 'torchscript' } | ({ format: 'export' } & ExportedPlan) | ({ format: 'aotinductor' } & PackagePlan);

export interface NativeLoadOptions {
  checksums: readonly Checksum[];
  file: NativeFormat;
  device: string;
  dtype: string | undefined;
  optimize: boolean;
  grad: boolean;
  cudaGraphs: boolean;
  quantize: 'int8' | 'int4' | undefined;
  concurrency: number;
}

/** 'widened' takes a list where the method takes a tuple of one. A 'setter' assigns the attribute at the path. */
export type MethodForm = 'plain' | 'widened' | 'setter';

/** The keys and indices that lead from the root of a result to one of its parts. Null matches any key or index. */
export type ResultPath = (string | null)[];

/** The options that apply to every kind of call. */
export interface CommonCallOptions {
  seed?: bigint | undefined;
  /** The parts of the result to bring back. */
  outputs?: ResultPath[] | undefined;
  keepOnDevice?: boolean | undefined;
  /** The parts of the result whose tensors stay in native memory, as `ResidentTensor`s. */
  resident?: ResultPath[] | undefined;
}

/** Runs on the model's own state. */
interface PlainCall {
  kind?: 'plain';
}

/** Runs on a throwaway copy of the model's state. */
interface WarmUpCall {
  kind: 'warmUp';
}

/** Runs on a sequence's state, and returns the pair of the result and the new state. */
export interface StepCall {
  kind: 'step';
  /** Null stands for the state that the file holds. */
  state: Handle<'state'> | null;
  /** If the method throws, the call returns the state that the method left behind instead of failing. */
  returnsStateOnError?: boolean;
}

/**
 * A decoder's step for one sequence. It writes the resident tensors of the argument at position `cache` in place, and
 * returns the pair of the `Sample` and the step's new state.
 */
interface DecoderCall {
  kind: 'decoder';
  cache: number;
  sample: SampleRequest | undefined;
}

/** Runs as a warm-up does, and gives a TimedCall. Only one that `describes` lists the sites, which spoils its times. */
interface ProfileCall {
  readonly kind: 'profile';
  readonly describes: boolean;
}

/** native/engine/model/call_options.h is the other side. */
export type NativeCallOptions = CommonCallOptions & (PlainCall | WarmUpCall | ProfileCall | StepCall | DecoderCall);

export interface NativeDevices {
  count: number;
  /** Why the devices cannot be used, in the back end's words. */
  problem?: string;
}

export interface NativeMemory {
  models: number;
  /** Tensors in native memory: those on a device, large results, and inputs that wait for their turn. */
  tensors: number;
  /** The size of those tensors. */
  bytes: number;
  /** The part of `bytes` that is on devices. This and `devices` appear once a device has been used. */
  deviceBytes?: number;
  /** The allocator's own figures, weights included, for each device that has been used. */
  devices?: { device: string; allocated: number; reserved: number }[];
}

/** Values travel on a tape (see tags.ts). A call has its own tape only if its values did not fit on the shared one. */
type OwnTape = ArrayBuffer | undefined;
type Attached = Attachments | undefined;

type ResidentOperation = (ticket: Ticket, device: string, tape: OwnTape, attachments: Attached) => Outcome;

export interface Addon {
  attach(
    tape: ArrayBuffer,
    complete: (ticket: Ticket, outcome: Outcome) => void,
    warn: (code: string, message: string) => void,
    isMainThread: boolean,
  ): void;
  load(ticket: Ticket, source: string | Uint8Array, options: NativeLoadOptions): Outcome;
  openMethod(model: Handle<'model'>, path: string, form: MethodForm): Outcome;
  attribute(model: Handle<'model'>, path: string, sequence: StepCall | undefined): Outcome;
  optimization(method: Handle<'method'>): Outcome;
  call(
    ticket: Ticket,
    method: Handle<'method'>,
    tape: OwnTape,
    attachments: Attached,
    options: NativeCallOptions | undefined,
  ): Outcome;
  /**
   * The tape gives each request's index into `options`. If any request is a step, `states` has each request's state.
   */
  callGroup(
    ticket: Ticket,
    method: Handle<'method'>,
    tape: OwnTape,
    attachments: Attached,
    options: readonly (NativeCallOptions | undefined)[],
    states: readonly StepCall['state'][] | undefined,
    stops: Handle<'stops'> | undefined,
  ): Outcome;
  newStopFlags(requests: number): Handle<'stops'>;
  stop(stops: Handle<'stops'>, request: number): void;
  lockstepReport(method: Handle<'method'>): Outcome;
  describeObjectMethod(object: Handle<'object'>, name: string): Outcome;
  callObjectMethod(object: Handle<'object'>, name: string, tape: OwnTape, attachments: Attached): Outcome;
  convert(ticket: Ticket, device: string, dtype: string, tape: OwnTape, attachments: Attached): Outcome;
  makeResident: ResidentOperation;
  overwrite: ResidentOperation;
  newSampler(steps: readonly SamplerStep[]): Handle<'sampler'>;
  acceptTokens(sampler: Handle<'sampler'>, tokens: readonly number[]): void;
  overloads(name: string): Outcome;
  operatorNames(): string[];
  /** `allocate` makes the buffers of large results. They need not be zeroed. */
  operate(
    overload: Handle<'operator'>,
    device: string,
    tape: OwnTape,
    attachments: Attached,
    allocate: (bytes: number) => ArrayBufferLike,
  ): Outcome;
  /** Waits for a turn in the model's strand, as a call does, and runs nothing. */
  takeTurn(ticket: Ticket, model: Handle<'model'>): Outcome;
  close(ticket: Ticket, model: Handle<'model'>): Outcome;
  cancel(ticket: Ticket): void;
  share(tensor: Handle<'tensor'>): Handle<'tensor'>;
  release(owner: Handle | ArrayBufferLike): void;
  librariesUsingTorch(): string[];
  /** Calls `open`, which must not throw. Returns false instead if the number of open libraries differs from `known`. */
  openIfUnchanged(known: number, open: () => void): boolean;
  /** Starts a device driver on an inference thread, so that `devices` does not block the event loop. */
  startDriver(ticket: Ticket, type: string): Outcome;
  devices(type: string): NativeDevices;
  /** The compute capability, such as 90 for sm_90, or 0 if the driver does not report it. */
  cudaCapability(index: number): number;
  lostDevices(): string[];
  releaseCachedMemory(): void;
  trimHeap(): void;
  memory(): NativeMemory;
  /** 0 leaves a count as it is. */
  setThreads(threads: number, interopThreads: number, isFixed: boolean): void;
  /** Returns false if any inference thread is busy. Otherwise stops their idle OpenMP threads, to free the cores. */
  takeIdleCores(): boolean;
  setQuantizedEngine(name: string): void;
  threads(): { count: number; chosen: boolean };
  /** The names that both sides must agree on: tags and dtypes in the order of their numbers, and error codes. */
  vocabulary(): Record<'tags' | 'dtypes' | 'codes', string[]> & { maxInlineBytes: number };
}

type Operations = { [Name in keyof Addon]: Outcome extends ReturnType<Addon[Name]> ? Name : never }[keyof Addon];

/**
 * Every function of the addon, and whether it is an operation. An operation returns its failure as its outcome, and
 * `perform` turns that into an error with the caller's context. Any other function's failure is thrown by `addon()`'s
 * wrapper.
 */
export const IS_OPERATION: { readonly [Name in keyof Addon]: Name extends Operations ? true : false } = {
  load: true,
  openMethod: true,
  attribute: true,
  optimization: true,
  call: true,
  describeObjectMethod: true,
  callObjectMethod: true,
  convert: true,
  callGroup: true,
  lockstepReport: true,
  makeResident: true,
  overwrite: true,
  newSampler: false,
  acceptTokens: false,
  overloads: true,
  operate: true,
  takeTurn: true,
  close: true,
  startDriver: true,
  operatorNames: false,
  attach: false,
  cancel: false,
  newStopFlags: false,
  stop: false,
  share: false,
  release: false,
  librariesUsingTorch: false,
  openIfUnchanged: false,
  devices: false,
  cudaCapability: false,
  lostDevices: false,
  releaseCachedMemory: false,
  trimHeap: false,
  memory: false,
  setThreads: false,
  takeIdleCores: false,
  setQuantizedEngine: false,
  threads: false,
  vocabulary: false,
};

type NativeFunction = (...args: unknown[]) => unknown;

function throwingFailures(native: NativeFunction): NativeFunction {
  return (...args) => {
    const result = native(...args);
    if (typeof result === 'object' && result !== null && 'code' in result) throw toError(result as Failure);
    return result;
  };
}

let loaded: Addon | undefined;

export function addon(): Addon {
  if (loaded) return loaded;
  const natives = loadAddon().exports as Record<keyof Addon, NativeFunction>;
  const wrap = (name: keyof Addon) => (IS_OPERATION[name] ? natives[name] : throwingFailures(natives[name]));
  const names = Object.keys(IS_OPERATION) as (keyof Addon)[];
  loaded = Object.fromEntries(names.map((name) => [name, wrap(name)])) as unknown as Addon;
  return loaded;
}
