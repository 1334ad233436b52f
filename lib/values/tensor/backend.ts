import type { Handle } from '../../support/handles.js';

/** The addon's functions that lib/values needs. This layer never imports the addon itself. */
export interface Backend {
  /** A second handle to a device tensor, which must be released too. */
  share(tensor: Handle<'tensor'>): Handle<'tensor'>;
  release(owner: Handle | ArrayBufferLike): void;
  /** `Tensor.to`. */
  convert(tensor: object, options: unknown): Promise<unknown>;
  /** Whether a loaded back end has a device of this type. */
  hasDevice(type: string): boolean;
  /** Returns a function that calls the method, and gives its result and the object's updated fields. */
  bindMethod(object: Handle<'object'>, name: string, owner: object | undefined): ObjectMethod;
}

export type ObjectMethod = (args: unknown[]) => [result: unknown, fields: Record<string, unknown>];

/** Filled in by lib/bridge/backend.ts, which every entry point imports through `load`. */
export const backend = {} as Backend;
