// The networks that bench/architectures.py writes, with their inputs.
import { readFileSync } from 'node:fs';
import { architectureFile } from './files.js';
import type { InputSpec } from './workloads.js';

export interface Architecture {
  name: string;
  title: string;
  group: 'twelve' | 'tuned' | 'aside' | 'int8 only';
  /** The floating-point operations of one call, as PyTorch counts them. */
  flops: number;
  hasInt8: boolean;
  input: InputSpec;
}

type Listed = Omit<Architecture, 'input'> & { shape: number[]; takesIds: boolean };

export function architectures(): Architecture[] {
  const listed: Listed[] = JSON.parse(readFileSync(architectureFile('networks.json'), 'utf8'));
  return listed.map(({ shape, takesIds, ...facts }) => ({
    ...facts,
    input: takesIds
      ? { name: 'x', shape, dtype: 'int64', offset: 2000, scale: 7 }
      : { name: 'x', shape, dtype: 'float32', offset: -0.5, scale: 0.01 },
  }));
}
