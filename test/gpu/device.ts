import { resolve } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { load, loadSync, memory, runtime, tensor } from '../../dist/index.js';
import { modelPath, readAnswers, root, runNode } from '../helpers/index.js';

/** The kind of device under test: `cuda`, or the stand-in of test/gpu/stand-in. */
export const kind = process.env.TEST_DEVICE ?? 'privateuseone';
export const device = `${kind}:0`;
export const isStandIn = kind === 'privateuseone';
/** The runtime of test/fake-cuda, whose kernels compute nothing. */
export const isFake = Boolean(process.env.FAKE_CUDA_DEVICES);
/** A test that needs the results of kernels. */
export const computing = test.skipIf(isFake);

const standIn = resolve(root, process.env.LIBTORCH_NODE_BUILD || 'build', 'Release', 'stand_in.test-library');
export const opLibraries = isStandIn ? [standIn] : [];
const counters = isStandIn ? loadSync(modelPath('gpu/counts'), { device: 'cpu', opLibraries }) : undefined;

if (!isStandIn && !runtime().cuda.available) throw new Error(`These tests need CUDA. ${runtime().cuda.reason}`);
export const deviceCount = isStandIn ? 2 : runtime().cuda.devices.length;

export const answers = { ...readAnswers('gpu/answers'), ...readAnswers('gpu/trap_answers') };
/** A GPU sums in another order than the CPU that gave the answers. */
export const rounding = { atol: 1e-5, rtol: 1e-4 };

/** Loads `models/gpu/NAME.pt`, or a file's bytes, onto the device, until the test ends. */
export async function loadOnDevice(name: string | Buffer, options = {}) {
  const source = typeof name === 'string' ? modelPath(name.includes('/') ? name : `gpu/${name}`) : name;
  const model = await load(source, { device, opLibraries, ...options });
  onTestFinished(() => model.dispose());
  return model;
}

/** Runs `action` and returns its result. The stand-in, which alone keeps counts, must have counted `expected`. */
export async function counting(expected: Record<string, unknown>, action) {
  const names = Object.keys(expected);
  counters?.forwardSync(names);
  const result = await action();
  if (counters) expect(counters.forwardSync(names)).toEqual(expected);
  return result;
}

/** The warnings that are emitted from now until the test ends, as `CODE: message`. */
export function watchWarnings(): () => string[] {
  const spy = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => spy.mockRestore());
  return () => spy.mock.calls.map(([message, options]) => `${options.code}: ${message}`);
}

export const toHost = (value) => value.to({ device: 'cpu' });

export const allocatorFigures = () => memory().devices.find((figures) => figures.device === device);

/** Each row as a tensor of one row. */
export const rowsOf = (matrix) => matrix.toArray().map((row) => tensor([row]));

/** Runs code in a new process, which has `open(name, options)`, `device` and `kind`. Returns what the code returns. */
export async function inChild(body: string, options = {}) {
  const source = `
    const [kind, device, opLibraries] = ${JSON.stringify([kind, device, opLibraries])};
    const open = (name, options) => torch.load(modelPath('gpu/' + name), { device, opLibraries, ...options });
    process.stdout.write('\\n' + JSON.stringify(await (async () => { ${body} })()) + '\\n');`;
  const { code, signal, stdout, stderr } = await runNode(source, options);
  expect({ code, signal }, stderr).toEqual({ code: 0, signal: null });
  return JSON.parse(stdout.trimEnd().split('\n').at(-1));
}
