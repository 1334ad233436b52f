import { expect } from 'vitest';
import { loadSync, ops } from '../../dist/index.js';
import { expectClose } from '../helpers/index.js';
import { scriptFile } from '../helpers/script-file.js';
import { computing, loadOnDevice, rounding } from './device.js';

computing.each([
  [1, [5]],
  [1, [2, 1, 1, 5]],
  [3, [3, 5]],
  [3, [2, 1, 3, 5]],
  [3, [1, 6, 1, 5]],
  [3, [2, 6, 3, 5]],
])('%i queries with shared key heads and a mask of %j are folded, with the same answer', async (queries, mask) => {
  const sizes = mask.length > 1 ? mask : [1, ...mask];
  const part = (start, shape) =>
    `torch.view(torch.narrow(x, 0, ${start}, ${shape.reduce((a, b) => a * b)}), [${shape}])`;
  const [query, key, value] = [part(0, [2, 6, queries, 4]), part(9, [2, 2, 5, 4]), part(50, [2, 2, 5, 4])];
  const attend = (given) => `torch.scaled_dot_product_attention(${query}, ${key}, ${value}, ${given}, enable_gqa=True)`;
  const file = scriptFile([`return [${attend(part(3, sizes))}, ${attend(`torch.gt(${part(3, sizes)}, -0.8)`)}]`], {});
  const x = ops.arange(200).mul(1.7).sin();
  const model = await loadOnDevice(file);
  expectClose(await model.forward(x), loadSync(file, { device: 'cpu', optimize: false }).forwardSync(x), rounding);
  expect(
    model
      .method('forward')
      .listing()
      .match(/libtorch_node::attention/g),
  ).toHaveLength(2);
});
