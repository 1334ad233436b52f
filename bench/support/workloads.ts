/** Element `i` is `offset + scale * (37 i mod 101)`, which every side can compute for itself. */
export interface InputSpec {
  name: string;
  dtype: 'float32' | 'int64';
  shape: number[];
  offset: number;
  scale: number;
}

/** One call, repeated. A single input is the argument itself; several are one dict. */
export interface Workload {
  /** A turn lasts this long, and gives the mean time, in which rare stalls count. */
  sustainedSeconds?: number;
  inputs: InputSpec[];
  /** Makes the input tensor inside the timed call. */
  freshInput?: boolean;
  sync?: boolean;
  /** Callers that each await one call after another. Ours share a batcher. */
  callers?: number;
}

export type Network = 'add_one' | 'dict100' | 'mlp' | 'minilm' | 'resnet18';

export const floats = (name: string, shape: number[]): InputSpec => ({
  name,
  dtype: 'float32',
  shape,
  offset: -0.5,
  scale: 0.01,
});

export function inputsOf(network: Network, rows: number, tokens = 32): InputSpec[] {
  switch (network) {
    case 'add_one':
      return [floats('x', [4])];
    case 'dict100':
      return Array.from({ length: 100 }, (_, index) => floats(`feature${index}`, [rows, 4]));
    case 'mlp':
      return [floats('x', [rows, 256])];
    case 'resnet18':
      return [floats('x', [rows, 3, 224, 224])];
    case 'minilm':
      return [
        { name: 'input_ids', dtype: 'int64', shape: [rows, tokens], offset: 2000, scale: 7 },
        { name: 'attention_mask', dtype: 'int64', shape: [rows, tokens], offset: 1, scale: 0 },
      ];
  }
}

export function elementsOf({ dtype, shape, offset, scale }: InputSpec): Float32Array | BigInt64Array {
  const length = shape.reduce((product, size) => product * size, 1);
  const at = (index: number) => offset + scale * ((37 * index) % 101);
  return dtype === 'int64'
    ? BigInt64Array.from({ length }, (_, index) => BigInt(at(index)))
    : Float32Array.from({ length }, (_, index) => at(index));
}
