import { expect, test } from 'vitest';
import { configure, ops, Tensor } from '../../dist/index.js';
import { METHOD_NAMES, OPERATOR_NAMES } from '../../dist/ops/names.js';
import { expectClose } from '../helpers/index.js';
import { pythonAnswers } from './support.js';

configure({ threads: 1 });

// Their results can agree twice by chance.
const RANDOM = /^(bernoulli|multinomial|normal|rand)|dropout|rrelu/;
const samples = Object.entries<{ args; keywords; result }[]>(pythonAnswers('op_db'));
const offered = samples.filter(([name]) => OPERATOR_NAMES.includes(name) && !RANDOM.test(name));

test('most operators have samples', () => {
  expect(offered.length).toBeGreaterThan(400);
});

test.each(offered)("%s gives PyTorch's answers", (name, calls) => {
  for (const [index, { args, keywords, result }] of calls.entries()) {
    const rounding = { atol: 1e-5, rtol: 1e-4 };
    expectClose(ops[name](...args, keywords), result, rounding, `sample ${index}`);
    // The method takes its condition second.
    if (!METHOD_NAMES.includes(name) || name === 'where' || !Tensor.isTensor(args[0])) continue;
    expectClose(args[0][name](...args.slice(1), keywords), result, rounding, `sample ${index} of the method`);
  }
});
