// A set of token ids, with a bit for each.

export const isSet = (mask: Int32Array, id: number): boolean => (((mask[id >> 5] as number) >>> id) & 1) === 1;

export function setBit(mask: Int32Array, id: number, value: boolean): void {
  if (isSet(mask, id) !== value) mask[id >> 5] = (mask[id >> 5] as number) ^ (1 << id);
}

export function bitmaskOf(ids: readonly number[]): Int32Array {
  const mask = new Int32Array((Math.max(0, ...ids) >> 5) + 1);
  for (const id of ids) setBit(mask, id, true);
  return mask;
}
