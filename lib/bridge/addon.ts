import { loadAddon } from '../runtime/load-addon.js';
import type { Handle } from '../support/handles.js';
import type { Failure } from './failures.js';
import { toError } from './failures.js';

/** What does not fit on the tape: large buffers and handles. */
export type Attachments = (ArrayBuffer | ArrayBufferView | Handle)[];

/** How an operation ended. Unless it failed, its value is on the tape. */
export type Outcome = Attachments | Failure | undefined;

/** Names an asynchronous operation to `complete` and `cancel`. 0 asks for the outcome at once. */
export type Ticket = number;

/** What to unpack from a compiled package, and what to open. Records are named from below the archive's top folder. */
export interface PackagePlan {
  /** Does not exist yet. */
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

/** What a zip file's table of contents says of one record, which is named from below the top folder. */
export interface Checksum {
  name: string;
  crc: number;
  compressed: boolean;
}

/** What the addon must be told of a file, beside its bytes. */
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
  quantize: boolean;
  concurrency: number;
}

/** 'widened' takes a list where the method takes a tuple of one. A 'setter' assigns the attribute at the path. */
export type MethodForm = 'plain' | 'widened' | 'setter';

/** native/engine/model/step.h describes these. */
export interface StepOptions {
  state: Handle<'state'> | null;
  salvages?: boolean;
}

export interface NativeCallOptions {
  step?: StepOptions;
  /** The steps below `result` whose tensors stay in native memory. */
  kept?: (string | null)[][] | undefined;
  /** The position of an argument whose kept tensors the call is to write where they lie. */
  inPlace?: number;
  seed?: bigint | undefined;
  keepOnDevice?: boolean | undefined;
  /** Runs on a copy of the model's state. */
  warmUp?: boolean;
  /** The steps below `result` to keep; null is any step. */
  outputs?: (string | null)[][] | undefined;
}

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

type KeptOperation = (
  ticket: Ticket,
  device: string,
  tape: ArrayBuffer | undefined,
  attachments: Attachments | undefined,
) => Outcome;

/** Values travel on a tape (see tags.ts); `tape` is given only when they outgrew the shared one. */
export interface Addon {
  attach(
    tape: ArrayBuffer,
    complete: (ticket: Ticket, outcome: Outcome) => void,
    warn: (code: string, message: string) => void,
    isMainThread: boolean,
  ): void;
  load(ticket: Ticket, source: string | Uint8Array, options: NativeLoadOptions): Outcome;
  openMethod(model: Handle<'model'>, path: string, form: MethodForm): Outcome;
  attribute(model: Handle<'model'>, path: string, step: StepOptions | undefined): Outcome;
  optimization(method: Handle<'method'>): Outcome;
  call(
    ticket: Ticket,
    method: Handle<'method'>,
    tape: ArrayBuffer | undefined,
    attachments: Attachments | undefined,
    options: NativeCallOptions | undefined,
  ): Outcome;
  /** The tape says which of `options` each request has. `states` are given for the steps of sequences. */
  callGroup(
    ticket: Ticket,
    method: Handle<'method'>,
    tape: ArrayBuffer | undefined,
    attachments: Attachments | undefined,
    options: readonly (NativeCallOptions | undefined)[],
    states: readonly StepOptions['state'][] | undefined,
    stops: Handle<'stops'> | undefined,
  ): Outcome;
  newStopSwitches(requests: number): Handle<'stops'>;
  stop(stops: Handle<'stops'>, request: number): void;
  lockstepReport(method: Handle<'method'>): Outcome;
  describeObjectMethod(object: Handle<'object'>, name: string): Outcome;
  callObjectMethod(
    object: Handle<'object'>,
    name: string,
    tape: ArrayBuffer | undefined,
    attachments: Attachments | undefined,
  ): Outcome;
  convert(
    ticket: Ticket,
    device: string,
    dtype: string,
    tape: ArrayBuffer | undefined,
    attachments: Attachments | undefined,
  ): Outcome;
  keep: KeptOperation;
  overwrite: KeptOperation;
  sample: KeptOperation;
  overloads(ticket: Ticket, name: string): Outcome;
  operatorNames(): string[];
  /** `allocate` makes the buffers of large results. They need not be zeroed. */
  operate(
    overload: Handle<'operator'>,
    device: string,
    tape: ArrayBuffer | undefined,
    attachments: Attachments | undefined,
    allocate: (bytes: number) => ArrayBufferLike,
  ): Outcome;
  close(ticket: Ticket, model: Handle<'model'>): Outcome;
  cancel(ticket: Ticket): void;
  share(tensor: Handle<'tensor'>): Handle<'tensor'>;
  release(owner: Handle | ArrayBufferLike): void;
  librariesUsingTorch(): string[];
  /** Calls `open`, which must not throw, unless another thread has opened a library since `known` were listed. */
  openIfUnchanged(known: number, open: () => void): boolean;
  /** Does the slow part of `devices` on an inference thread. */
  startDriver(ticket: Ticket, type: string): Outcome;
  devices(type: string): NativeDevices;
  /** As in 90 for sm_90, or 0 where the driver does not say. */
  cudaCapability(index: number): number;
  lostDevices(): string[];
  releaseCachedMemory(): void;
  memory(): NativeMemory;
  /** 0 leaves a count as it is. */
  setThreads(threads: number, interopThreads: number, isFixed: boolean): void;
  /** False if an inference thread of the process is at work. Otherwise their helpers leave the cores to this thread's. */
  takeIdleCores(): boolean;
  setQuantizedEngine(name: string): void;
  threads(): { count: number; chosen: boolean };
  /** The names that both sides must agree on: tags and dtypes in the order of their numbers, and error codes. */
  vocabulary(): Record<'tags' | 'dtypes' | 'codes', string[]> & { maxInlineBytes: number };
}

type Operations = { [Name in keyof Addon]: Outcome extends ReturnType<Addon[Name]> ? Name : never }[keyof Addon];

/**
 * Every function of the addon, and whether it is an operation. The failure of an operation is part of its outcome,
 * which `perform` words with what the caller knows. That of any other function is thrown here.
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
  keep: true,
  overwrite: true,
  sample: true,
  overloads: true,
  operate: true,
  close: true,
  startDriver: true,
  operatorNames: false,
  attach: false,
  cancel: false,
  newStopSwitches: false,
  stop: false,
  share: false,
  release: false,
  librariesUsingTorch: false,
  openIfUnchanged: false,
  devices: false,
  cudaCapability: false,
  lostDevices: false,
  releaseCachedMemory: false,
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
