// One runtime generating greedily, in a process of its own. Each line of standard input asks for one turn.
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { createInterface } from 'node:readline';
import type * as Onnx from 'onnxruntime-node';
import type * as Generate from '../../dist/generate/index.js';
import type * as Torch from '../../dist/index.js';
import type { Turn } from '../support/side.js';

export interface Prompts {
  /** One for each user. */
  inputs: number[][];
  /** The length of each answer. */
  tokens: number;
}

type Answer = (prompt: number[], count: number) => Promise<number[]>;

const open = createRequire(__filename);

async function ours(file: string, quantize: 'int8' | undefined): Promise<Answer> {
  const { load }: typeof Torch = open('../../dist/index.js');
  const { generator }: typeof Generate = open('../../dist/generate/index.js');
  // Prompts repeat from turn to turn, but none holds an earlier one's answer, so no prefix is reused.
  const lm = generator(await load(file, { device: 'cpu', quantize }), { endTokens: [] });
  return async (prompt, maxTokens) => {
    const ids: number[] = [];
    for await (const { id } of lm.generate(prompt, { maxTokens })) ids.push(id);
    return ids;
  };
}

/** The graph picks the token, and each output of the cache is the next call's input. */
async function onnxruntime(file: string): Promise<Answer> {
  const { InferenceSession, Tensor }: typeof Onnx = open('onnxruntime-node');
  const session = await InferenceSession.create(file, { intraOpNumThreads: availableParallelism() });
  const emptyCache = (session.inputMetadata.slice(1) as Onnx.InferenceSession.TensorValueMetadata[]).map(
    ({ shape }) =>
      new Tensor(
        new Float32Array(0),
        shape.map((size) => (typeof size === 'number' ? size : 0)),
      ),
  );
  return async (prompt, count) => {
    const ids: number[] = [];
    let cache: Onnx.Tensor[] = emptyCache;
    for (let unread = prompt; ids.length < count; unread = ids.slice(-1)) {
      const values = [new Tensor(BigInt64Array.from(unread, BigInt), [1, unread.length]), ...cache];
      const result = await session.run(
        Object.fromEntries(session.inputNames.map((name, index) => [name, values[index] as Onnx.Tensor])),
      );
      const [token, ...next] = session.outputNames.map((name) => result[name] as Onnx.Tensor);
      ids.push(Number(token?.data[0]));
      cache = next;
    }
    return ids;
  };
}

async function main(file = '', quantize?: string): Promise<void> {
  const answer = await (file.endsWith('.onnx') ? onnxruntime(file) : ours(file, quantize as 'int8' | undefined));
  for await (const line of createInterface({ input: process.stdin })) {
    const { inputs, tokens } = JSON.parse(line).workload as Prompts;
    const start = performance.now();
    const sample = (await Promise.all(inputs.map((prompt) => answer(prompt, tokens)))).flat();
    const turn: Turn = { milliseconds: (performance.now() - start) / sample.length, sample };
    console.log(JSON.stringify(turn));
  }
}

void main(...process.argv.slice(2));
