import { beforeAll, test } from 'vitest';
import { configure } from '../../dist/index.js';
import { exportReal } from '../../scripts/real.js';
import { exact, expectClose } from '../helpers/index.js';
import { loadReal, pythonAnswers } from './support.js';

beforeAll(() => {
  exportReal('minilm');
  exportReal('resnet18');
  // The order of a sum can depend on the thread count, so both sides use one.
  configure({ threads: 1 });
});

test.each(['minilm.pt', 'resnet18.pt'])("with optimize: false, %s gives Python's very bits", async (file) => {
  const { args, result } = pythonAnswers('bit_for_bit')[file];
  const model = await loadReal(file, { optimize: false });
  for (let call = 0; call < 3; call++) expectClose(await model.forward(...args), result, exact);
});
