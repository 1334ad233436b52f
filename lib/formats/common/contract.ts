import type { NativeCallOptions, NativeFormat } from '../../bridge/addon.js';
import type { Example, ModelDescription, NativeMethod } from '../../bridge/descriptions.js';
import type { Failure } from '../../bridge/failures.js';
import type { Facts } from '../../values/input/tensor-facts.js';
import type { Pattern } from '../../values/schema/paths.js';
import type { SignatureDescription } from '../../values/schema/signature.js';
import type { Value } from '../../values/tree/value.js';
import type { ModelSource } from '../archive/bytes.js';

// What a model format must provide. Nothing outside its own folder asks which format a model has.

export type ModelFormat = 'torchscript' | 'export' | 'aotinductor';

/** The options of `load` that a format may have to refuse. */
export interface FormatOptions {
  readonly dtype: string | undefined;
  readonly grad: boolean;
  readonly quantize: string | undefined;
}

export interface Format {
  readonly name: ModelFormat;
  /** For people. */
  readonly title: string;
  /** Triton's name for it. */
  readonly platform: string;
  /** Whether a zip archive with these records is of this format. */
  matches(names: readonly string[]): boolean;
  /** Reads what the addon needs to be told, and refuses a file or options that cannot work. */
  open(source: ModelSource, options: FormatOptions): OpenedFile;
  /** What can be said of a sound file that cannot be loaded here. */
  summarise?(path: string): ArchiveSummary;
}

/** A file on its way into the addon. */
export interface OpenedFile {
  /** The device to run on, given the one that was asked for. */
  device(wanted: string): string;
  readonly native: NativeFormat;
  /** Called just before the addon reads the file, and when it has done so, well or not. */
  starting?(): void;
  ended?(): void;
  /** Words a failure of the addon to read the file, if it is one of the format's own. */
  explain?(failure: Failure): Failure | undefined;
  convention(path: string, method: NativeMethod, description: ModelDescription): Convention;
}

/** A call as the addon takes it, and the way back from its result. */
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
  /** For people: what the sizes of the arguments must satisfy, beyond their shapes in `facts`. */
  describeSizes?(): string[];
  /** Throws for arguments that fit the signature, but that the method still cannot take. */
  check?(args: readonly Value[]): unknown;
  lower(args: readonly Value[], options: NativeCallOptions | undefined): LoweredCall;
  /** Words a failure with what the format knows. `known` includes what the user declared. */
  explain(failure: Failure, args: readonly Value[], known: readonly Pattern<Facts>[]): Failure;
}

export interface ArchiveSummary {
  /** The top module's methods, as its stored source spells them. */
  methods: { name: string; signature: string }[];
  operators: string[];
  extraFiles: Record<string, number>;
}
