import type { KeptTensor } from '../values/tensor/kept.js';
import type { Tensor } from '../values/tensor/tensor.js';
import type { Assembly, Value } from '../values/tree/value.js';
import { addon, type Ticket } from './addon.js';
import { perform, performSync } from './operations.js';
import { writeValues } from './writer.js';

// native/engine/model/kept_tensors.h describes these operations.

function starting(operation: 'keep' | 'overwrite', device: string, lists: Value[][]) {
  return (ticket: Ticket) => {
    const { tape, attachments } = writeValues(lists.map((items): Value => ({ kind: 'list', items })));
    return addon()[operation](ticket, device, tape, attachments);
  };
}

export function keep(tensors: (Tensor | Assembly)[], device: string): Promise<KeptTensor[]> {
  return perform(starting('keep', device, [tensors])) as Promise<KeptTensor[]>;
}

export function keepSync(tensors: Tensor[], device: string): KeptTensor[] {
  return performSync(starting('keep', device, [tensors])) as KeptTensor[];
}

export async function overwrite(targets: KeptTensor[], sources: KeptTensor[], device: string): Promise<void> {
  await perform(starting('overwrite', device, [targets, sources]));
}
