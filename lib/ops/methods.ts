// Importing this file gives Tensor the methods that lib/values/tensor/methods.ts declares.
import { Tensor } from '../values/tensor/tensor.js';
import { METHOD_NAMES } from './names.js';
import { Operator } from './operator.js';

for (const name of METHOD_NAMES) {
  const operator = new Operator(name);
  const methods = {
    [name](this: Tensor, ...args: unknown[]): unknown {
      Tensor.handleOf(this);
      return operator.call(args, this);
    },
  };
  Object.defineProperty(Tensor.prototype, name, { value: methods[name], writable: true, configurable: true });
}
