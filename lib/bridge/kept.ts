import type { KeptTensor } from '../values/tensor/kept.js';
import type { Tensor } from '../values/tensor/tensor.js';
import type { Value } from '../values/tree/value.js';
import { addon, type Ticket } from './addon.js';
import { perform, performSync } from './operations.js';
import { writeValues } from './writer.js';

// native/engine/model/kept_tensors.h describes these operations.

function starting(operation: 'keep' | 'excerpt', device: string, lists: Tensor[][], ...more: Value[]) {
  return (ticket: Ticket) => {
    const { tape, attachments } = writeValues([...lists.map((items): Value => ({ kind: 'list', items })), ...more]);
    return addon()[operation](ticket, device, tape, attachments);
  };
}

export function keep(tensors: Tensor[], device: string): Promise<KeptTensor[]> {
  return perform(starting('keep', device, [tensors])) as Promise<KeptTensor[]>;
}

export function keepSync(tensors: Tensor[], device: string): KeptTensor[] {
  return performSync(starting('keep', device, [tensors])) as KeptTensor[];
}

export function excerpt(actual: KeptTensor[], expected: KeptTensor[], tolerance: number, device: string) {
  return perform(starting('excerpt', device, [actual, expected], tolerance)) as Promise<[Tensor, Tensor][]>;
}
