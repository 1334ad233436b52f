import type { ResidentTensor } from '../values/tensor/resident.js';
import type { Tensor } from '../values/tensor/tensor.js';
import type { Assembly, Value } from '../values/tree/value.js';
import { addon, type Ticket } from './addon.js';
import { perform, performSync } from './operations.js';
import { writeValues } from './writer.js';

// native/engine/model/resident_tensors.h describes these operations.

function starting(operation: 'makeResident' | 'overwrite', device: string, lists: Value[][]) {
  return (ticket: Ticket) => {
    const { tape, attachments } = writeValues(lists.map((items): Value => ({ kind: 'list', items })));
    return addon()[operation](ticket, device, tape, attachments);
  };
}

export function makeResident(tensors: (Tensor | Assembly)[], device: string): Promise<ResidentTensor[]> {
  return perform(starting('makeResident', device, [tensors])) as Promise<ResidentTensor[]>;
}

export function makeResidentSync(tensors: Tensor[], device: string): ResidentTensor[] {
  return performSync(starting('makeResident', device, [tensors])) as ResidentTensor[];
}

export async function overwrite(targets: ResidentTensor[], sources: ResidentTensor[], device: string): Promise<void> {
  await perform(starting('overwrite', device, [targets, sources]));
}
