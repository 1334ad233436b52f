// Declares, for the compiler, what the manual's examples leave to the reader: model files, imports and variables.

/** The types of the model files that examples load, but that the repository does not hold. */
export const ABSENT_MODELS = {
  'ranker.pt2': 'torch.Model<[{ user: number[]; dense: number[][] }], { score: torch.Tensor }>',
};

const IMPORTS = `
  import { configure, imageTensor, load, type Model, ops, type Tensor, tensor } from 'libtorch-node';
  import type { TextGenerator } from 'libtorch-node/generate';
  import { createHandler } from 'libtorch-node/serve';`;

/** The variables that each page's fragments use without defining them. */
const VARIABLES: Record<string, string> = {
  'docs/exporting.md': `
    import sharp from 'sharp';
    type Detections = Record<string, Tensor>[];
    declare const model: { forward(images: Tensor[]): Promise<[object, Detections]> } & Model<[[{ image: Tensor }]], Detections>;
    declare const data: Buffer, info: { width: number; height: number; channels: number };`,
  'docs/generation.md': 'declare const model: Model, t5: TextGenerator, whisper: TextGenerator, samples: Float32Array;',
  'docs/sequences.md': 'declare const model: Model<[Tensor, Tensor], [Tensor, Tensor]>, x: Tensor, chunk: Tensor;',
  'docs/serving.md': `
    import http from 'node:http';
    import type { Express, RequestHandler } from 'express';
    import type { FastifyInstance } from 'fastify';
    declare const app: Express, authenticate: RequestHandler, fastify: FastifyInstance;`,
  'docs/serving-pipelines.md': `
    type Infer = (model: string, inputs: object) => Promise<Record<string, Tensor>>;
    type Step = (inputs: { words: string[] }, context: { infer: Infer; signal: AbortSignal; parameters: object }) => object;
    declare const vocabulary: Map<string, number>;`,
  'docs/tensors.md': 'declare const model: Model;',
};

/** A block with imports is a whole program, and stays as it is. Any other block is a fragment, and gets its context. */
export function withContext(page: string, source: string): string {
  if (/^import /m.test(source)) return source;
  // The braces let a fragment define a variable that another fragment of its page takes from the context.
  return `${IMPORTS}\n${VARIABLES[page] ?? ''}\n{\n${source.replace('export default', 'const step: Step =')}}\n`;
}
