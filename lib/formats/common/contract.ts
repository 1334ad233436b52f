import type { NativeCallOptions, NativeFormat } from '../../bridge/addon.js';
import type { Example, ModelDescription, NativeMethod } from '../../bridge/descriptions.js';
import type { Failure, LoadFailure } from '../../bridge/failures.js';
import type { Facts } from '../../values/input/tensor-facts.js';
import type { Pattern } from '../../values/schema/paths.js';
import type { SignatureDescription } from '../../values/schema/signature.js';
import type { Value } from '../../values/tree/value.js';
import type { ModelSource } from '../archive/bytes.js';

// The interfaces that a model format implements. Code outside a format's own folder never branches on the format.

export type ModelFormat = 'torchscript' | 'export' | 'aotinductor';

/** The options of `load` that a format may have to refuse. */
export interface FormatOptions {
  readonly dtype: string | undefined;
  readonly grad: boolean;
  readonly quantize: string | undefined;
}

export interface Format {
  readonly name: ModelFormat;
  /** The name that is shown to users. */
  readonly title: string;
  /** The `platform` in the server's model metadata, named as Triton Inference Server names it. */
  readonly platform: string;
  /** Whether a zip archive with these records is of this format. */
  matches(names: readonly string[]): boolean;
  /** Reads what the addon needs to know before it loads the file. Throws for a file or options that cannot work. */
  open(source: ModelSource, options: FormatOptions): OpenedFile;
  /** Describes a valid file that cannot be loaded on this machine, for `inspect`. */
  summarise?(path: string): ArchiveSummary;
}

/** A file that has been inspected, and that the addon is about to load. */
export interface OpenedFile {
  /** The device to run on, given the one that was asked for. */
  device(wanted: string): string;
  readonly native: NativeFormat;
  /** `starting` is called just before the addon reads the file, and `ended` after the read succeeds or fails. */
  starting?(): void;
  ended?(): void;
  /** Writes the message for a load failure that is specific to this format. Returns undefined for any other. */
  explain?(failure: LoadFailure): Failure | undefined;
  convention(path: string, method: NativeMethod, description: ModelDescription): Convention;
}

/** A call in the form that the addon takes. `lift` converts the addon's result to the form that the caller expects. */
export interface LoweredCall {
  readonly args: readonly Value[];
  readonly options: NativeCallOptions | undefined;
  readonly lift?: (result: unknown) => unknown;
}

/** How one method is called: what its callers see, and how that maps to what the addon runs. */
export interface Convention {
  readonly signature: SignatureDescription;
  readonly facts: readonly Pattern<Facts>[];
  readonly example: Example | undefined;
  /** The dict keys and list lengths that the result always has, nested as it is; null where they may vary. */
  readonly outline: unknown;
  /** The most rows that one call can take. */
  readonly maxRows: number;
  /** Whether it runs a graph, which lockstep can walk. */
  readonly hasGraph?: boolean;
  /** The constraints on the arguments' sizes beyond the shapes in `facts`, as text for users. */
  describeSizes?(): string[];
  /** Throws for arguments that fit the signature, but that the method still cannot take. */
  check?(args: readonly Value[]): unknown;
  lower(args: readonly Value[], options: NativeCallOptions | undefined): LoweredCall;
  /** Improves the message of a failed call. `known` is `facts` together with what the user declared. */
  explain(failure: Failure, args: readonly Value[], known: readonly Pattern<Facts>[]): Failure;
}

export interface ArchiveSummary {
  /** The top module's methods, with the signatures that the file records. */
  methods: { name: string; signature: string }[];
  operators: string[];
  extraFiles: Record<string, number>;
}
