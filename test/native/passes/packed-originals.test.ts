// Packing a weight frees the original, which must be restored exactly for any later reader.
import { expect, test } from 'vitest';
import { loadSync, tensor } from '../../../dist/index.js';
import { noise } from '../../fuzz/programs.js';
import { exact, expectClose } from '../../helpers/index.js';
import { scriptFile } from '../../helpers/script-file.js';

const [outputs, inputs] = [300, 517];
const data = noise(outputs * inputs, 1);
const weight = tensor(data, [outputs, inputs]);
const x = tensor(noise(inputs, 2), [1, inputs]);
const rounding = { atol: 1e-4, rtol: 1e-5 };
const file = scriptFile(
  [
    'return [torch.linear(x, self.w)]',
    // A second method, which is compiled only when it is opened.
    '\n  def corner(self: __torch__.Program) -> Tensor:',
    'return torch.clone(torch.select(self.w, 0, -1))',
  ],
  { w: { shape: [outputs, inputs], data } },
);

function packed(options = {}) {
  const model = loadSync(file, { device: 'cpu', ...options });
  model.forwardSync(x);
  return model;
}

test('the attribute and another method still see every bit', () => {
  expectClose(packed().attribute('w'), weight, exact);
  expectClose(packed().method('corner').callSync(), weight.select(0, -1), exact);
  expectClose(packed().sequence().attribute('w'), weight, exact);
});

test('after quantize, they all see the same rounded weight', () => {
  const open = () => packed({ quantize: 'int8' });
  const rounded = open().attribute('w');
  // The weights reach 1, and a step is a 127th of that.
  expectClose(rounded, weight, { atol: 0.51 / 127, rtol: 0 });
  expect(rounded.data).not.toEqual(data);
  expectClose(open().method('corner').callSync(), rounded.select(0, -1), exact);
  expectClose(open().sequence().attribute('w'), rounded, exact);
});

test('an assigned weight takes the place of the packed one', () => {
  const model = packed();
  model.setAttribute('w', weight.mul(2));
  expectClose(model.forwardSync(x), [x.matmul(weight.mul(2).transpose(0, 1))], rounding);
});
