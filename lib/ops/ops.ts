import { addon } from '../bridge/addon.js';
import { TorchError } from '../support/errors.js';
import type { Ops } from './declarations.js';
import { OPERATOR_NAMES } from './names.js';
import { Operator } from './operator.js';

export type { Ops };

/** Names that `await`, serialisers and test runners look up on any object. Reading them must not load LibTorch. */
const PROBED = /^(then|to[A-Z].*|__\w+[^_])$/;

function refusal(name: string): TorchError {
  const plain = name.replace(/_$/, '');
  const reason = OPERATOR_NAMES.includes(plain)
    ? `it writes to its argument, which no operator here does. ops.${plain} returns a new tensor`
    : "it is one of LibTorch's inner operators, or can reach outside its tensors";
  return new TorchError('ERR_TORCH_OPERATOR', `ops.${name} is not offered: ${reason}.`);
}

/**
 * The prototype of `ops`. A PyTorch operator that is not offered throws with the reason. Any other name is undefined.
 */
const unofferedOperators = new Proxy(
  {},
  {
    get(target, name, receiver) {
      const isOrdinary = typeof name !== 'string' || name in target || !/^\w+$/.test(name) || PROBED.test(name);
      if (isOrdinary) return Reflect.get(target, name, receiver);
      if (!addon().operatorNames().includes(name)) return undefined;
      return () => {
        throw refusal(name);
      };
    },
  },
);

function offer(name: string): [string, PropertyDescriptor] {
  const operator = new Operator(name);
  return [name, { enumerable: true, value: (...args: unknown[]) => operator.call(args) }];
}

/** ATen's operators by their PyTorch names. They are synchronous, and a last object holds keyword arguments. */
export const ops: Ops = Object.create(unofferedOperators, Object.fromEntries(OPERATOR_NAMES.map(offer)));
