import { TorchError } from '../support/errors.js';

/** `use` is `require`, or `require.resolve` for the package's path. */
export function optionalPackage<Exports>(name: string, use: (name: string) => unknown = require): Exports {
  try {
    return use(name) as Exports;
  } catch (cause) {
    const message = `This needs the optional package ${name}. Run npm install ${name}.`;
    throw new TorchError('ERR_TORCH_RUNTIME', message, { cause });
  }
}
