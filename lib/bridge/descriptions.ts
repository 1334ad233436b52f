import type { Handle } from '../support/handles.js';
import type { Step } from '../values/schema/paths.js';
import type { SignatureDescription } from '../values/schema/signature.js';
import type { Field } from '../values/schema/types.js';
import type { DType } from '../values/tensor/dtypes.js';

// The addon's descriptions of models and methods. They come back on the tape, as results do.

/** The arguments that a file stores for one method, without their elements. */
export interface Example {
  /** Each tensor is replaced by a string of its dtype and sizes, such as `float32 2 3`. */
  args: unknown[];
  /** The string constants in the method's graph. */
  strings: string[];
}

/** How one method uses its model's state. Caches do not count as state. */
export interface StateUse {
  method: string;
  /** The paths of the attributes that the method writes. */
  writes: string[];
  reads: boolean;
}

/** How values are nested. Leaves are numbered in the order in which PyTorch flattens them. */
export type Tree = { readonly kind: 'leaf'; readonly index: number } | Branch;

export interface Branch {
  /** A record has named fields, as a dataclass does. */
  readonly kind: 'sequence' | 'dict' | 'record';
  readonly name: string;
  readonly steps: readonly Step[];
  readonly children: readonly Tree[];
}

export interface ExportedSize {
  /** In SymPy's notation, or null where the size is fixed. */
  expression: string | null;
  example: number;
}

/** A 'number' is a non-integer value that the graph computes. `dtype` is null for a dtype that JavaScript lacks. */
export type ExportedLeaf =
  | { kind: 'tensor'; dtype: DType | null; sizes: ExportedSize[] }
  | { kind: 'integer'; size: ExportedSize }
  | { kind: 'fixed'; value: null | boolean | number | bigint | string }
  | { kind: 'number' };

/** What a torch.export archive says of one program's arguments and result. */
export interface ExportedCall {
  parameters: Branch;
  result: Tree;
  inputs: ExportedLeaf[];
  outputs: ExportedLeaf[];
  ranges: { expression: string; min: number | null; max: number | null }[];
  /** In Python's notation. */
  guards: string[];
}

/** The addon's description of a model that it has loaded. */
export interface ModelDescription {
  methods: string[];
  /** A Map if a name is not UTF-8. */
  extraFiles: Record<string, string | Buffer> | Map<string | Buffer, string | Buffer>;
  /** By method. */
  examples: Record<string, Example>;
  /** By method, for a torch.export archive. */
  calls?: Record<string, ExportedCall> | null;
  /** An operator that runs in training mode whatever the module's mode is. */
  bakedTraining: string | null;
  stateUses: StateUse[];
  parameters: number;
  /** The paths of the submodules at the second level, such as `model.vit`. */
  submodules: string[];
  operators: string[];
}

export interface NativeMethod {
  handle: Handle<'method'>;
  signature: SignatureDescription;
  /** Positions of the parameters that take a list in the widened method. */
  widenable: number[];
  /** Positions of the int parameters that stand for a torch.dtype. */
  dtypeParameters: number[];
  /** The dict keys and list lengths that the result always has, nested as it is; null where they may vary. */
  outline: unknown;
}

/** What one pass of the optimiser did to a method. */
export interface PassReport {
  name: string;
  changes: number;
  failure: string | null;
}

export interface Optimization {
  /** Whether the shapes and the plain arguments of a call decide all the work that it does. */
  readonly hasFixedWork: boolean;
  /** The graph that runs, as text. */
  listing: string;
  passes: PassReport[];
}

/** An operator of the graph that runs. `module` is empty for the top module's own code. */
export interface ProfiledSite {
  name: string;
  module: string;
  place: string;
  /** LibTorch computed it, and no kernel of ours did. */
  usedLibTorch: boolean;
}

/** One profiled call. The lists but `events` have an item for each site, and `sites` is empty unless it was asked for. */
export interface TimedCall {
  sites: ProfiledSite[];
  microseconds: number[];
  runs: number[];
  /** In the order in which they ran: a site's index, and then its nanoseconds. */
  events: number[];
}

/** How a method's operators have run in groups. native/engine/lockstep/tally.h describes it. */
export interface LockstepReport {
  sites: { name: string; place: string; isLayer: boolean; counts: number[] }[];
  sideBySide: number;
  obstacle: string | null;
}

export interface OperatorParameter extends Field {
  /** The enum that an int parameter stands for, or '' for none. */
  enumeration: '' | 'dtype' | 'layout' | 'memory_format';
  /** The N of `int[N]`, a list for which a caller may pass one number. 0 for any other type. */
  repeats: number;
  keywordOnly: boolean;
  hasDefault: boolean;
}

/** One overload of an ATen operator. */
export interface NativeOverload {
  handle: Handle<'operator'>;
  schema: string;
  parameters: OperatorParameter[];
  returns: Field[];
}
