import { expect, onTestFinished, vi } from 'vitest';
import { Failed } from '../../dist/batching/settings/target.js';
import { load, Tensor, tensor } from '../../dist/index.js';
import { ArgumentChecker } from '../../dist/values/check/arguments.js';
import { Signature } from '../../dist/values/schema/signature.js';
import { snapshot } from '../../dist/values/tree/value.js';
import { places, resultChildren } from '../../dist/values/tree/walk.js';
import { expectClose, modelPath } from '../helpers/index.js';

/** A fresh load, so that no test sees another's traffic. */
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
  return {
    outcomes,
    results: outcomes.map(({ value }) => value),
    stats: batcher.stats(),
    explained: batcher.explain(),
  };
}

export const outcomeOf = (call: Promise<unknown>) =>
  call.then(
    (value) => ({ value }),
    (reason) => ({ reason }),
  );

/** The same error, word for word, or the same result up to the rounding of its largest element. */
export function expectSameOutcome(actual, expected, what = 'result', rounding = 1e-5): void {
  const errorOf = ({ reason }) => reason && { code: reason.code, message: reason.message, trace: reason.scriptTrace };
  expect(errorOf(actual), what).toEqual(errorOf(expected));
  let largest = 1;
  for (const [, leaf] of places(expected.value, resultChildren)) {
    if (!Tensor.isTensor(leaf) || !/^float(32|64)/.test(leaf.dtype)) continue;
    for (const element of leaf.data) if (Number.isFinite(element)) largest = Math.max(largest, Math.abs(element));
  }
  expectClose(actual.value, expected.value, { atol: rounding * largest, rtol: 0 }, what);
}

/** Checks that each request gets what it gets alone, errors included. Returns the batcher's stats and explanation. */
export async function expectSameAsAlone(method, requests, options = {}, rounding = 1e-5) {
  const { outcomes, stats, explained } = await together(method, requests, options);
  for (const [index, request] of requests.entries()) {
    expectSameOutcome(outcomes[index], await outcomeOf(method.run(request)), `request ${index}`, rounding);
  }
  return { ...stats, explained };
}

/** From an explanation: how many runs of layers, or of other operators, were shared, and how many there were. */
export function sharedRuns(explained: string, what = 'Layers'): number[] {
  const [, shared = 0, all = 0] = new RegExp(`^${what}: (\\d+) of (\\d+)`, 'm').exec(explained) ?? [];
  return [Number(shared), Number(all)];
}

export function expectLayersShared(explained: string): void {
  const [shared, all] = sharedRuns(explained);
  expect([shared, all > 0], explained).toEqual([all, true]);
}

export const row = (...values: number[]) => [tensor([values])];
export const times = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, i) => make(i));

const TENSOR = { kind: 'tensor' };

/**
 * A target whose model is a function of checked values. `calls` holds the arguments of every plain run. `groups` holds
 * the arguments of each group's requests, and counts a plain run as a group of one.
 */
export function fakeTarget(model, { parameters = [{ name: 'x', type: TENSOR }], returns = TENSOR, ...rest } = {}) {
  const signature = new Signature({ name: 'forward', parameters, returns });
  const checker = new ArgumentChecker(signature, [], undefined);
  const target = {
    signature,
    concurrency: 1,
    stateful: false,
    hasGraph: true,
    device: 'cpu',
    maxRows: Infinity,
    calls: [],
    groups: [],
    retained: 0,
    check: (request, style, sample) => checker.check(request, style, sample),
    async run(args) {
      const copies = args.map((value) => snapshot(value, []));
      target.calls.push(copies);
      target.groups.push([copies]);
      await null;
      return model(...copies);
    },
    async runGroup(requests) {
      const copies = requests.map(({ args }) => args.map((value) => snapshot(value, [])));
      target.groups.push(copies);
      await null;
      const outcomes = await Promise.all(copies.map((args) => outcomeOf((async () => model(...args))())));
      const lost = outcomes.find(({ reason }) => reason?.code === 'ERR_TORCH_DEVICE_LOST');
      if (lost) throw lost.reason;
      return outcomes.map(({ value, reason }) => (reason ? new Failed(reason) : value));
    },
    describeState: () => [],
    lockstepReport: () => ({ sites: [], sideBySide: 0, obstacle: null }),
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

export const burst = (batcher, count) => times(count, (i) => batcher.call(...row(i + 1)));
export const doubles = (count) => times(count, (i) => 2 * (i + 1));
export const items = async (calls) => (await Promise.all(calls)).map((result) => result.data[0]);
