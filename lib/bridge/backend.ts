// Importing this file connects lib/values, which cannot import the addon, to the addon's functions.

import type { Handle } from '../support/handles.js';
import { ArgumentChecker } from '../values/check/arguments.js';
import { oneOf, readOptions, text } from '../values/input/options.js';
import { Signature, type SignatureDescription } from '../values/schema/signature.js';
import { type Backend, backend, type ObjectMethod } from '../values/tensor/backend.js';
import { DTYPES } from '../values/tensor/dtypes.js';
import { Tensor } from '../values/tensor/tensor.js';
import { snapshot } from '../values/tree/value.js';
import { addon } from './addon.js';
import { resolveDevice, startDriver } from './devices.js';
import { perform, performSync } from './operations.js';
import { writeValues } from './writer.js';

async function convert(source: Tensor, options: unknown): Promise<Tensor> {
  Tensor.handleOf(source);
  const { device, dtype = source.dtype } = readOptions('options', options, { device: text, dtype: oneOf(DTYPES) });
  const starting = device === undefined ? undefined : startDriver([device]);
  // The caller may change a CPU tensor while the driver starts, so copy it first. A device tensor implies a running
  // driver.
  const elements = starting && source.device === 'cpu' ? snapshot(source, []) : source;
  if (elements !== source) await starting;
  const target = device === undefined ? source.device : resolveDevice(device);
  return perform((ticket) => {
    const { tape, attachments } = writeValues([elements]);
    return addon().convert(ticket, target, dtype, tape, attachments);
  }) as Promise<Tensor>;
}

function bindMethod(object: Handle<'object'>, name: string, owner: object | undefined): ObjectMethod {
  let checker: ArgumentChecker | undefined;
  return (args) => {
    if (!checker) {
      const description = performSync(() => addon().describeObjectMethod(object, name), { owner });
      checker = new ArgumentChecker(new Signature(description as SignatureDescription), [], owner);
    }
    const { tape, attachments } = writeValues(checker.check(args, 'call'));
    const call = () => addon().callObjectMethod(object, name, tape, attachments);
    return performSync(call, { owner }) as ReturnType<ObjectMethod>;
  };
}

Object.assign(backend, {
  share: (tensor) => addon().share(tensor),
  release: (owner) => addon().release(owner),
  convert,
  hasDevice: (type) => addon().devices(type).count > 0,
  bindMethod,
} satisfies Backend);
