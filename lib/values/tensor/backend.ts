import type { Handle } from '../../support/handles.js';

/** What values need from the addon, which they know only through this. */
export interface Backend {
  /** A second handle to a device tensor, which must be released too. */
  share(tensor: Handle<'tensor'>): Handle<'tensor'>;
  release(owner: Handle | ArrayBufferLike): void;
  /** `Tensor.to`. */
  convert(tensor: object, options: unknown): Promise<unknown>;
  /** Whether a loaded back end has a device of this type. */
  hasDevice(type: string): boolean;
  /** Gives a function that calls the method, and returns its result and the object's fields afterwards. */
  bindMethod(object: Handle<'object'>, name: string, owner: object | undefined): ObjectMethod;
}

export type ObjectMethod = (args: unknown[]) => [result: unknown, fields: Record<string, unknown>];

/**
 * lib/bridge/backend.ts fills this in, and every entry point imports that through `load`. It is the one global of this
 * layer.
 */
export const backend = {} as Backend;
