// The modules that `libtorch-node types` generates import this file. Users commit them, so never remove an export.
import { type LoadOptions, load, loadSync } from '../model/load.js';
import type { Method } from '../model/method.js';
import type { MethodOptions, Model } from '../model/model.js';
import type { DType } from '../values/tensor/dtypes.js';
import type { Inferred } from '../values/tensor/narrowing.js';
import type { Rows } from '../values/tensor/operands.js';
import type { Tensor, TensorJson } from '../values/tensor/tensor.js';
import type { ScriptObject } from '../values/tree/script-object.js';
import { type Contract, checkContract } from './contract.js';

export type { Contract };

export type ModelSource = string | URL | Uint8Array | ArrayBufferLike;
/** A returned tensor whose dtype the model file states. */
export type TensorOf<D extends DType> = Tensor<Inferred<D>>;
/** An instance of a TorchScript class. A signature lists only a class's fields, so any other member may be a method. */
export type Instance = ScriptObject & Record<string, (...args: unknown[]) => unknown>;
export type TypedArray = ArrayBufferView & ArrayLike<number | bigint>;

/** A tensor of onnxruntime or transformers.js. */
type ForeignTensor = { readonly dims: readonly number[]; readonly type: string; readonly data: unknown };

/** What a `Tensor` parameter accepts. */
export type TensorInput = Tensor | Rows | TensorJson | ForeignTensor;

interface MethodTypes {
  args: unknown[];
  named: object;
  result: unknown;
}

/** One of a method's three types. It is `never` if the model lacks the method, so that a call does not compile. */
type Part<Methods, Name, Key extends keyof MethodTypes> = Extract<Methods[Name & keyof Methods], MethodTypes>[Key];

export interface TypedModel<Methods>
  extends Model<
    Part<Methods, 'forward', 'args'>,
    Part<Methods, 'forward', 'result'>,
    Part<Methods, 'forward', 'named'>
  > {
  method<Name extends keyof Methods & string>(
    name: Name,
    options?: MethodOptions,
  ): Method<Part<Methods, Name, 'args'>, Part<Methods, Name, 'result'>, Part<Methods, Name, 'named'>>;
  /** A submodule's method that has no generated types. */
  method<Args extends unknown[] = unknown[], Result = unknown, Named = Record<string, unknown>>(
    name: `${string}.${string}`,
    options?: MethodOptions,
  ): Method<Args, Result, Named>;
}

function verifyOrDispose<Methods>(contract: Contract, model: Model): TypedModel<Methods> {
  try {
    checkContract(contract, model);
    return model as TypedModel<Methods>;
  } catch (error) {
    model.dispose().catch(() => {});
    throw error;
  }
}

export async function loadTyped<Methods>(contract: Contract, source: ModelSource, options?: LoadOptions) {
  return verifyOrDispose<Methods>(contract, await load(source, options));
}

export function loadTypedSync<Methods>(contract: Contract, source: ModelSource, options?: LoadOptions) {
  return verifyOrDispose<Methods>(contract, loadSync(source, options));
}
