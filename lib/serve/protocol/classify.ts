import { elementCount } from '../../values/tensor/dtypes.js';
import { elementReader } from '../../values/tensor/elements.js';
import { invalid, quote } from './errors.js';
import { MAX_SCORES } from './limits.js';
import { DTYPE_OF, type NamedTensor } from './messages.js';

/** Triton's classification extension: the best classes of each row, as `score:index` or `score:index:label`. */
export function classify(output: NamedTensor, count: number, batched: boolean, labels: readonly string[]): NamedTensor {
  const { name, datatype, shape } = output;
  if (datatype === 'BYTES' || datatype === 'BOOL') {
    throw invalid(`Output ${quote(name)} is ${datatype}, and classification needs scores.`);
  }
  if (output.data.length > MAX_SCORES) {
    throw invalid(`Output ${quote(name)} has more than the limit of ${MAX_SCORES} scores for classification.`);
  }
  const read = elementReader(DTYPE_OF[datatype], output.data) as (index: number) => number | bigint;
  const width = elementCount(batched ? shape.slice(1) : shape);
  const data: string[] = [];
  for (let start = 0; start < output.data.length; start += width) {
    const scores = Array.from({ length: width }, (_, index) => ({ index, score: read(start + index) }));
    for (const { index, score } of scores.sort((a, b) => descending(a.score, b.score)).slice(0, count)) {
      data.push(labels[index] ? `${score}:${index}:${labels[index]}` : `${score}:${index}`);
    }
  }
  return { name, datatype: 'BYTES', shape: [...(batched ? shape.slice(0, 1) : []), Math.min(count, width)], data };
}

/** NaN comes last. */
function descending(a: number | bigint, b: number | bigint): number {
  if (a > b) return -1;
  return a < b ? 1 : Number(Number.isNaN(a)) - Number(Number.isNaN(b));
}
