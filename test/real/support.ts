import { onTestFinished } from 'vitest';
import { load } from '../../dist/index.js';
import { exportReal, realPath } from '../../scripts/real.js';
import { readAnswers } from '../support/index.js';

/** Exports models/real/NAME.py if need be, and gives the answers it recorded. */
export function pythonAnswers(name: string) {
  exportReal(name);
  return readAnswers(realPath(name));
}

/** Loads an exported file for the current test. */
export async function loadReal(file: string, options = {}) {
  const model = await load(realPath(file), options);
  onTestFinished(() => model.dispose());
  return model;
}

/** Sends all requests at once, twice, because the first round verifies the plan. Reports on the second. */
export async function callTogether(method, requests, options = {}) {
  const batcher = method.batcher({ maxDelayMs: 20, ...options });
  const round = () => Promise.all(requests.map((request) => batcher.run(request)));
  await round();
  const before = batcher.stats().modelCalls;
  const results = await round();
  await batcher.close();
  return { results, modelCalls: batcher.stats().modelCalls - before };
}
