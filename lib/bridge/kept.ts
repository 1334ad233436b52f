import type { KeptTensor } from '../values/tensor/kept.js';
import type { Tensor } from '../values/tensor/tensor.js';
import type { Assembly, Value } from '../values/tree/value.js';
import { addon, type Ticket } from './addon.js';
import { perform, performSync } from './operations.js';
import { writeValues } from './writer.js';

// native/engine/model/kept_tensors.h and sample.h describe these operations.

function starting(operation: 'keep' | 'overwrite' | 'sample', device: string, lists: Value[][]) {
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

export async function overwrite(cleared: KeptTensor[], targets: KeptTensor[], sources: KeptTensor[], device: string) {
  await perform(starting('overwrite', device, [cleared, targets, sources]));
}

/** How to draw from one row of logits. The same `seed` and `turn` give the same random numbers. */
export interface Draw {
  readonly temperature: number;
  /** 0 for all. */
  readonly topK: number;
  readonly topP: number;
  readonly seed: bigint;
  readonly turn: number;
  readonly banned: readonly number[];
  /** Empty for all. */
  readonly allowed: readonly number[];
}

/** An index for each row, or -1 where its logits allow none. */
export async function sample(logits: KeptTensor, draws: readonly Draw[], device: string): Promise<number[]> {
  const ints = (items: readonly number[]): Value => ({ kind: 'list', items: items.map(BigInt) });
  const rows = draws.map(
    ({ temperature, topK, topP, seed, turn, banned, allowed }): Value => ({
      kind: 'tuple',
      items: [temperature, BigInt(topK), topP, BigInt.asIntN(64, seed), BigInt(turn), ints(banned), ints(allowed)],
    }),
  );
  return (await perform(starting('sample', device, [[logits], rows]))) as number[];
}
