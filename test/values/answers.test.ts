import { describe, test } from 'vitest';
import { loadSync } from '../../dist/index.js';
import { exact, expectClose, modelPath, readAnswers } from '../helpers/index.js';

// These models only copy values, so their results must be exact.
const exactModels = ['values/scalars', 'values/containers', 'values/tensors', 'values/objects', 'values/splitter'];
const numericModels = ['values/recurrent', 'values/ranker', 'values/ranker_traced', 'values/detector'];
const newerModels = ['recurrent', 'ranker_traced', 'splitter'].map((name) => `values/2.16/${name}`);

describe.each([...exactModels, ...numericModels, ...newerModels])("%s gives PyTorch's answer", (name) => {
  const models = [loadSync(modelPath(name)), loadSync(modelPath(name), { optimize: false })];
  const tolerance = exactModels.includes(name) ? exact : {};

  test.each(Object.entries(readAnswers(name)))('%s', async (_title, { method: methodName, args, result }) => {
    for (const model of models) {
      const method = model.method(methodName);
      const byName = Object.fromEntries(args.map((arg, i) => [method.signature.parameters[i].name, arg]));
      expectClose(await method.call(...args), result, tolerance);
      expectClose(method.callSync(...args), result, tolerance);
      expectClose(await method.run(args), result, tolerance);
      expectClose(await method.run(byName), result, tolerance);
    }
  });
});
