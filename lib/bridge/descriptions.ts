import type { Handle } from '../support/handles.js';
import type { SignatureDescription } from '../values/schema/signature.js';
import type { Tensor } from '../values/tensor/tensor.js';

// What the addon says of models and methods. These come back on the tape, as results do.

/** The arguments that a file stores for one method, without their elements. */
export interface Example {
  /** With each tensor spelled as its dtype and sizes, as in `float32 2 3`. */
  args: unknown[];
  /** The string constants of its graph. */
  strings: string[];
}

/** What one method has to do with its model's state. Caches do not count. */
export interface StateUse {
  method: string;
  /** The attributes, by path. */
  writes: string[];
  reads: boolean;
}

/** What the addon says of a model when it has loaded it. */
export interface ModelDescription {
  methods: string[];
  /** A Map if a name is not UTF-8. */
  extraFiles: Record<string, string | Buffer> | Map<string | Buffer, string | Buffer>;
  /** By method. */
  examples: Record<string, Example>;
  /** An operator that runs in training mode whatever the module's mode is. */
  bakedTraining: string | null;
  stateUses: StateUse[];
  parameters: number;
  operators: string[];
}

export interface NativeMethod {
  handle: Handle<'method'>;
  signature: SignatureDescription;
  /** Positions of the parameters that take a list in the widened method. */
  widenable: number[];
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
  /** The graph that runs, as text. */
  listing: string;
  passes: PassReport[];
}

/** The floats that went into one comparison, or one choice of the largest or smallest. */
export interface Decision {
  input: Tensor;
  resultShape: number[];
}

/** What one operator did in a watched call, over all the times that it ran. */
export interface WatchedSite {
  id: number;
  /** Its name and its line in the model. */
  description: string;
  /** 1 where it picks the largest, -1 the smallest, else 0. */
  picks: number;
  elements: number;
  runs: number;
  /** Whether it computed with the requests' own values. */
  fromRequests: boolean;
  /** A hash of the shapes that were sampled. */
  shapes: number;
  samples: Tensor;
  decisions: Decision[];
}

export interface Recording {
  sites: WatchedSite[];
  compilation: number;
  /** The branches and loop bodies that the call did not enter. */
  unwatched: number[];
}
