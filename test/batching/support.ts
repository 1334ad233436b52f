import { onTestFinished, vi } from 'vitest';
import { load, tensor } from '../../dist/index.js';
import { ArgumentChecker } from '../../dist/values/check/arguments.js';
import { Signature } from '../../dist/values/schema/signature.js';
import { snapshot } from '../../dist/values/tree/value.js';
import { expectClose, modelPath } from '../support/index.js';

/** A fresh load, so that no test sees another's plans. */
export async function open(name: string, method = 'forward', options = {}) {
  const model = await load(modelPath(`batching/${name}`), { device: 'cpu', ...options });
  onTestFinished(() => model.dispose());
  return model.method(method);
}

/** The messages of the TORCH_NOT_BATCHABLE warnings from now to the end of the test. */
export function collectWarnings(): string[] {
  const messages: string[] = [];
  const spy = vi.spyOn(process, 'emitWarning').mockImplementation((message, options) => {
    if (options?.code === 'TORCH_NOT_BATCHABLE') messages.push(String(message));
  });
  onTestFinished(() => spy.mockRestore());
  return messages;
}

/** Queues all the requests before any runs. */
export async function together(method, requests, options = {}) {
  const batcher = method.batcher({ maxDelayMs: 60_000, ...options });
  const calls = Promise.allSettled(requests.map((request) => batcher.run(request)));
  await batcher.close();
  const outcomes = await calls;
  return { outcomes, results: outcomes.map(({ value }) => value), stats: batcher.stats() };
}

/** Checks the law, and returns the batcher's stats. */
export async function expectLaw(method, requests, options = {}) {
  const { results, stats } = await together(method, requests, options);
  expectClose(results, await Promise.all(requests.map((request) => method.run(request))));
  return stats;
}

export const row = (...values: number[]) => [tensor([values])];
export const times = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, i) => make(i));

const TENSOR = { kind: 'tensor' };

/** A target whose model is a function of checked values. `calls` holds the arguments of every run. */
export function fakeTarget(model, { parameters = [{ name: 'x', type: TENSOR }], returns = TENSOR, ...rest } = {}) {
  const signature = new Signature({ name: 'forward', parameters, returns });
  const checker = new ArgumentChecker(signature, [], undefined);
  const target = {
    signature,
    concurrency: 1,
    stateful: false,
    calls: [],
    retained: 0,
    check: (request, style, sample) => checker.check(request, style, sample),
    async run(args) {
      const copies = args.map((value) => snapshot(value, []));
      target.calls.push(copies);
      await null;
      return model(...copies);
    },
    widen: () => undefined,
    retain: () => target.retained++,
    release: () => target.retained--,
    ...rest,
  };
  return target;
}

export const doubled = (x) =>
  tensor(
    x.data.map((value) => value * 2),
    x.shape,
  );
