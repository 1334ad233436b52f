import { onTestFinished } from 'vitest';
import { load, tensor } from '../../../dist/index.js';
import { modelPath, readAnswers } from '../../helpers/index.js';

export const answers = readAnswers('sequences/streams');

export async function open(name: string, options = {}) {
  const model = await load(modelPath(name.includes('/') ? name : `sequences/${name}`), { device: 'cpu', ...options });
  onTestFinished(() => model.dispose());
  return model;
}

/** An input that differs for each caller and step. */
export const chunk = (caller: number, step: number, rows = 1) =>
  tensor(
    Float32Array.from({ length: 4 * rows }, (_, at) => Math.sin(caller * 7 + step * 3 + at)),
    [rows, 4],
  );

export const zeros = (...shape: number[]) => tensor(new Float32Array(shape.reduce((a, b) => a * b)), shape);

export const lstmCarry = { hidden: { from: 'result[1]', initial: [zeros(1, 1, 3), zeros(1, 1, 3)] } };

export const decoderCarry = (memory = [[1, 2, 3, 4]]) => ({
  'inputs.keys': { from: 'result[0].keys', initial: zeros(1, 0, 4) },
  memory: { initial: memory },
  position: { from: 'result[1]', initial: 0 },
});
