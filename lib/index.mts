// One CommonJS copy serves both module systems, so classes and native handles are shared between them.
export type * from './index.js';
export {
  Batcher,
  configure,
  flatten,
  imageTensor,
  load,
  loadSync,
  Method,
  Model,
  memory,
  ops,
  releaseCachedMemory,
  runtime,
  ScriptObject,
  Sequence,
  Tensor,
  TorchError,
  tensor,
  unflatten,
} from './index.js';
